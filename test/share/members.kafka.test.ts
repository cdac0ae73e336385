import { once } from 'node:events'
import { expect, onTestFinished, test } from 'vitest'
import { deferred } from '../../src/async.ts'
import { describeJvm, describeShareGroups, spawnNode, waitFor, watch } from '../support/index.ts'
import { spawnJava, startKafka } from '../support/kafka/index.ts'
import { startProxy } from '../support/proxy.ts'
import { createQueue, sorted, upTo, work } from './queue.ts'

describeShareGroups('members of a share group', (kafka) => {
  test("ten work one partition together with Apache's consumer", async () => {
    const queue = await createQueue(kafka, 1)
    const java = watch(
      await spawnJava(new URL('Worker.java', import.meta.url), [kafka.brokers, queue.name, queue.name]),
    )
    await java.waitForLine(/^0$/)
    const members = upTo(10).map(() => queue.member())
    for (const { run } of members) void run(() => work(20))
    await waitFor(() => members.every(({ consumer }) => consumer.health().ready))
    await kafka.fill(queue.name, { count: 1099, first: 1 })
    const shares = () => [java.lines.map(Number), ...members.map(({ offsets }) => offsets())]
    await waitFor(() => shares().flat().length >= 1100)
    expect(sorted(shares().flat())).toEqual(upTo(1100))
    for (const share of shares()) expect(share.length).toBeGreaterThan(1)
    for (const { seen } of members) expect(seen.length).toBeLessThan(400)
    await expect.poll(queue.lag).toBe(0)
  })

  test("a killed member's records come back with a higher deliveryCount", async () => {
    const queue = await createQueue(kafka, 5, { 'share.record.lock.duration.ms': 5000 })
    const holder = spawnNode(new URL('holder.ts', import.meta.url), [kafka.brokers, queue.name])
    await holder.waitForLine('holding 2')
    holder.child.kill('SIGKILL')
    const { seen, run, confirmed } = queue.member()
    void run()
    await confirmed(5)
    expect(seen.map(String).sort()).toEqual(['0,2', '1,2', '2,2', '3,1', '4,1'])
  })

  test('a handler slower than the lock keeps its record, and so do the records behind it', async () => {
    const queue = await createQueue(kafka, 40, { 'share.record.lock.duration.ms': 3000 })
    const { consumer, seen, warnings, run, confirmed } = queue.member()
    const slow = deferred()
    void run(({ offset }) => offset === 20n && (slow.resolve(), work(5000)))
    await slow.promise
    const other = queue.member()
    void other.run()
    await waitFor(() => seen.length + other.seen.length >= 40)
    await confirmed(seen.length)
    expect([...seen, ...other.seen].sort(([a], [b]) => a - b)).toEqual(upTo(40).map((n) => [n, 1]))
    expect(seen.length).toBeGreaterThan(21)
    expect(consumer.stats().renewed).toBeGreaterThan(1)
    expect(warnings).toEqual([])
  })

  test('where the group forbids renewal, a lock that runs out aborts its handler and says why', async () => {
    const config = { 'share.record.lock.duration.ms': 2000, 'share.renew.acknowledge.enable': false }
    const { seen, warnings, run, confirmed } = (await createQueue(kafka, 1, config)).member()
    void run((_, { signal, attempt }) => attempt === 1 && once(signal, 'abort'))
    await confirmed(1)
    expect(seen.map(String)).toEqual(['0,1', '0,2'])
    expect(warnings).toMatchObject([
      { code: 'ACKNOWLEDGE_FAILED', message: expect.stringContaining('share.renew.acknowledge.enable is false') },
    ])
  })

  test('a lock that runs out on the last delivery is reported, and its record is still handled', async () => {
    const { warnings, run } = (
      await createQueue(kafka, 1, {
        'share.record.lock.duration.ms': 1000,
        'share.renew.acknowledge.enable': false,
        'share.delivery.count.limit': 2,
      })
    ).member()
    const reported = () => warnings.find(({ code }) => code === 'DELIVERY_LIMIT_REACHED')
    const aborted = deferred<boolean>()
    void run(async (_, { signal, attempt }) => {
      if (attempt === 1) return once(signal, 'abort')
      await waitFor(reported)
      return aborted.resolve(signal.aborted)
    })
    expect(await waitFor(reported)).toMatchObject({ offset: 0n })
    expect(await aborted.promise).toBe(false)
  })

  test('a stuck handler gives its record to another member, and its own member recovers', async () => {
    const queue = await createQueue(kafka, 1)
    const stuck = queue.member({ maxProcessingMs: 500 })
    const hang = deferred()
    void stuck.run(({ offset }) => offset === 0n && hang.promise)
    await waitFor(() => !stuck.consumer.health().live)
    expect(stuck.warnings).toMatchObject([{ code: 'MAX_PROCESSING_EXCEEDED', offset: 0n }])
    const other = queue.member()
    void other.run()
    await other.confirmed(1)
    await other.consumer.close()
    expect(other.seen).toEqual([[0, 2]])
    hang.resolve()
    await kafka.produce(queue.name, [{ value: 'next' }])
    await stuck.confirmed(1)
    await waitFor(() => stuck.consumer.health().live)
  })

  test('close() aborts a handler at its deadline, and releases its record', async () => {
    const { consumer, seen, run } = (await createQueue(kafka, 1)).member({ closeTimeoutMs: 2000 })
    const aborted = deferred()
    const running = run((_, { signal }) => once(signal, 'abort').then(() => aborted.resolve()))
    await waitFor(() => seen.length === 1)
    await Promise.all([consumer.close(), running, aborted.promise])
    expect(consumer.stats()).toMatchObject({ accepted: 0, released: 1 })
  })

  test('after a lost connection, the records in hand are aborted and come again', async () => {
    const queue = await createQueue(kafka, 10, { 'share.record.lock.duration.ms': 5000 })
    const proxy = await startProxy(kafka.brokers.split(',')[0]!)
    onTestFinished(() => proxy.close())
    const { seen, warnings, offsets, run, confirmed } = queue.member({ socketFactory: (to) => proxy.socketFactory(to) })
    void run(({ offset }, { signal, attempt }) => offset === 0n && attempt === 1 && once(signal, 'abort'), 2)
    await confirmed(9)
    proxy.cut()
    await confirmed(10)
    expect(sorted(offsets())).toEqual([0, ...upTo(10)])
    expect(seen.at(-1)?.[0]).toBe(0)
    expect(warnings.map(({ code }) => code)).toContain('ACKNOWLEDGE_FAILED')
  })

  test('a record of a revoked partition is still accepted, and that partition is no longer read', async () => {
    const [before, after] = await Promise.all([createQueue(kafka, 1), createQueue(kafka, 1)])
    const { consumer, seen, warnings, run, confirmed } = before.member()
    const revoked = deferred<unknown>()
    consumer.on('revoked', revoked.resolve)
    const topics: string[] = []
    void run(({ topic }) => {
      if (topics.push(topic) > 1) return undefined
      consumer.subscribe(after.name)
      return revoked.promise
    })
    await confirmed(2)
    await kafka.produce(before.name, [{ value: 'unread' }])
    await kafka.produce(after.name, [{ value: 'read' }])
    await confirmed(3)
    expect(await revoked.promise).toEqual({ partitions: [{ topic: before.name, partition: 0 }] })
    expect(consumer.assignment()).toEqual([{ topic: after.name, partition: 0 }])
    expect([topics, warnings]).toEqual([[before.name, after.name, after.name], []])
    expect(seen.map(String)).toEqual(['0,1', '0,1', '1,1'])
  })
})

describeJvm('a share group on two brokers', () => {
  test('follows a leader there and back, misses nothing, and knows the brokers’ delivery limit', {
    timeout: 120_000,
  }, async () => {
    const kafka = await startKafka({ nodes: 2, properties: { 'group.share.delivery.count.limit': '7' } })
    onTestFinished(() => kafka.stop())
    const ids = kafka.nodes.map(({ id }) => id)
    const queue = await createQueue(kafka, 600, {}, { replicaAssignment: [ids] })
    const { consumer, warnings, offsets, run } = queue.member()
    const moves = new Map([
      [200n, ids[1]!],
      [400n, ids[0]!],
    ])
    const running = run(async ({ offset, deliveryCount }) => {
      if (offset === 0n && deliveryCount === 1) throw new Error('no stock')
      const leader = moves.get(offset)
      if (moves.delete(offset)) await kafka.moveLeader(queue.name, 0, leader!)
    })
    await waitFor(() => new Set(offsets()).size === 600)
    await expect.poll(queue.lag).toBe(0)
    consumer.stop()
    await running
    expect(consumer.stats().lost).toBeGreaterThan(0)
    expect(warnings.find(({ code }) => code === 'HANDLER_FAILED')?.message).toContain('delivery 1 of 7')
  })
})
