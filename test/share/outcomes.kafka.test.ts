import { connect } from 'node:net'
import { Duplex, Transform } from 'node:stream'
import { header, json, type ShareRecord } from 'odradek'
import { expect, test } from 'vitest'
import { describeShareGroups, spawnNode, unique, waitFor } from '../support/index.ts'
import { createQueue, sorted, upTo } from './queue.ts'

const fail = () => Promise.reject(new Error('no stock'))

describeShareGroups('what becomes of the records of a share group', (kafka) => {
  test('a loop gets plain records, in large fetches when it is fast, and all are accepted by the close', async () => {
    const queue = await createQueue(kafka, 20_000, {}, { partitions: 3 })
    const { consumer, warnings } = queue.member()
    const records: ShareRecord[] = []
    for await (const record of consumer) if (records.push(record) === 20_000) consumer.stop()
    expect(sorted(records.map(({ value }) => Number(String(value))))).toEqual(upTo(20_000))
    const [first] = await kafka.readWithJava(queue.name)
    expect(records.find(({ partition }) => partition === 0)).toStrictEqual({ ...first, deliveryCount: 1 })
    expect(consumer.stats()).toMatchObject({ records: 20_000, accepted: 20_000, lost: 0, bufferedBytes: 0 })
    expect(consumer.stats().fetches).toBeLessThan(1000)
    expect(warnings).toEqual([])
    expect(await queue.lag()).toBe(0)
  })

  test('a throw or release() brings a record back, and accept() and reject() do not', async () => {
    const { consumer, seen, run, confirmed } = (await createQueue(kafka, 5)).member()
    let kept: ShareRecord | undefined
    const running = run((record) => {
      kept = record
      if (record.deliveryCount > 1) return
      if (record.offset === 1n) consumer.release(record)
      if (record.offset === 2n) consumer.reject(record)
      if (record.offset === 3n) consumer.accept(record)
      if (record.offset === 0n || record.offset === 3n) throw new Error('no stock')
    })
    await confirmed(5)
    expect(() => consumer.accept(kept!)).toThrow('before that ends')
    await expect(run()).rejects.toThrow('already being read')
    consumer.stop()
    await running
    expect(seen.map(String).sort()).toEqual(['0,1', '0,2', '1,1', '1,2', '2,1', '3,1', '4,1'])
    expect(consumer.stats()).toMatchObject({ accepted: 4, released: 2, rejected: 1 })
  })

  test('leaving a loop releases the record in hand and those that wait', async () => {
    const queue = await createQueue(kafka, 100)
    const first = queue.member()
    for await (const { offset } of first.consumer) if (offset === 30n) break
    const second = queue.member()
    void second.run()
    await second.confirmed(70)
    expect(sorted(second.offsets())).toEqual(upTo(100).slice(30))
    expect(second.seen).toContainEqual([30, 2])
    expect(first.consumer.stats().released).toBe(second.seen.filter(([, count]) => count === 2).length)
  })

  test("a failure on the group's last delivery is reported, and the queue goes on", async () => {
    const queue = await createQueue(kafka, 3, { 'share.delivery.count.limit': 3 })
    const { consumer, seen, warnings, run, confirmed } = queue.member()
    const failures: unknown[] = []
    consumer.on('failure', (event) => failures.push(event))
    void run(({ offset }) => offset === 1n && fail())
    await confirmed(3)
    expect(seen.filter(([offset]) => offset === 1).map(([, count]) => count)).toEqual([1, 2, 3])
    expect(failures).toMatchObject([{ outcome: 'skip', error: { code: 'HANDLER_FAILED', offset: 1n } }])
    expect(warnings.at(-1)?.message).toMatch(/last delivery \(3\): no stock.*deadLetterTopic/)
  })

  test('release() on the last delivery is reported', async () => {
    const { consumer, warnings, run } = (await createQueue(kafka, 1, { 'share.delivery.count.limit': 2 })).member()
    void run((record) => consumer.release(record))
    await waitFor(() => consumer.stats().released === 2)
    expect(warnings).toMatchObject([{ code: 'DELIVERY_LIMIT_REACHED', offset: 0n }])
  })

  test('stop() still handles the records that have no other delivery', async () => {
    const queue = await createQueue(kafka, 300, { 'share.delivery.count.limit': 2 })
    const [first, second] = [queue.member(), queue.member()]
    const done: number[] = []
    await queue.deliverOnce(300)
    const handle = (record: ShareRecord) => done.push(Number(record.offset))
    for await (const record of first.consumer) {
      handle(record)
      if (done.length === 50) first.consumer.stop()
    }
    expect(done.length).toBeGreaterThan(50)
    void second.run(handle)
    await second.confirmed(300 - done.length)
    expect([sorted(done), first.warnings]).toEqual([upTo(300), []])
  })

  test('dead letters: at once if unreadable, and on the last delivery if the handler throws', async () => {
    const queue = await createQueue(kafka, 0)
    const deadLetterTopic = unique('dead')
    await kafka.createTopic(deadLetterTopic)
    await kafka.produce(queue.name, [{ value: '{' }, { value: '"bad"' }, { value: '"good"' }])
    const { seen, run, confirmed } = queue.member({
      deadLetterTopic,
      retry: { backoffMs: 10 },
      deserializers: { value: json<string>() },
    })
    void run(({ value }) => value === 'bad' && fail())
    await confirmed(3)
    const letters = await kafka.readWithJava(deadLetterTopic)
    expect(letters.map((each) => `${String(each.value)} ${String(header(each, 'odradek.error.code'))}`)).toEqual([
      '{ DESERIALIZATION_FAILED',
      '"bad" HANDLER_FAILED',
    ])
    expect(seen.map(String).sort()).toEqual(['1,1', '1,2', '1,3', '1,4', '1,5', '2,1'])
  })

  test.each(['release()', 'break', 'a stuck handler'])('%s on the last delivery writes a dead letter', async (how) => {
    const queue = await createQueue(kafka, 1, { 'share.delivery.count.limit': 2 })
    const deadLetterTopic = unique('dead')
    await kafka.createTopic(deadLetterTopic)
    for await (const _ of queue.member().consumer) break
    const { consumer } = queue.member({ deadLetterTopic, maxProcessingMs: 1000 })
    for await (const record of consumer) {
      if (how === 'release()') consumer.release(record)
      if (how !== 'break') await waitFor(() => consumer.stats().deadLettered > 0)
      break
    }
    const letters = await kafka.readWithJava(deadLetterTopic)
    expect(letters.map((each) => `${String(each.value)} ${String(header(each, 'odradek.error.code'))}`)).toEqual([
      '0 DELIVERY_LIMIT_REACHED',
    ])
    expect(consumer.stats()).toMatchObject({ accepted: 1, released: 0 })
  })

  test('a fatal error writes the waiting records that have no other delivery as dead letters', async () => {
    const queue = await createQueue(kafka, 20, { 'share.delivery.count.limit': 2 })
    const deadLetterTopic = unique('dead')
    await kafka.createTopic(deadLetterTopic)
    await queue.deliverOnce(20)
    const second = queue.member({ deadLetterTopic, onFailure: () => 'stop' })
    await expect(second.run(({ offset }) => offset === 7n && fail())).rejects.toMatchObject({ offset: 7n })
    const third = queue.member()
    void third.run()
    const letters = (await kafka.readWithJava(deadLetterTopic)).map(({ value }) => Number(String(value)))
    expect(letters.length).toBeGreaterThan(1)
    await third.confirmed(13 - letters.length)
    expect(sorted([...second.offsets().slice(0, -1), ...letters, ...third.offsets()])).toEqual(upTo(20))
  })

  test('handlers that all throw for 2 s cost no record', async () => {
    const { consumer, run, confirmed } = (await createQueue(kafka, 500)).member()
    let downUntil: number | undefined
    void run(({ offset }) => {
      if (offset >= 100n) downUntil ??= Date.now() + 2000
      return Date.now() < downUntil! && fail()
    }, 8)
    await confirmed(500)
    expect(consumer.stats()).toMatchObject({ accepted: 500, rejected: 0 })
  })

  test('a handler that edits its record moves no acknowledgement', async () => {
    const { consumer, seen, run, confirmed } = (await createQueue(kafka, 6)).member()
    void run((record) => {
      const { offset, deliveryCount } = record
      Object.assign(record, { topic: 'other', partition: 9, offset: offset + 1n, deliveryCount: 99 })
      if (offset === 2n) consumer.reject(record)
      return offset === 4n && deliveryCount === 1 && fail()
    })
    await confirmed(6)
    expect(seen.map(String).sort()).toEqual(['0,1', '1,1', '2,1', '3,1', '4,1', '4,2', '5,1'])
  })

  test('a fetch asks for no more than maxResponseBytes allows', async () => {
    const queue = await createQueue(kafka, 0)
    await kafka.fill(queue.name, { count: 8000, valueBytes: 1000 })
    const { consumer, run } = queue.member({ maxResponseBytes: 256 * 1024 })
    await run(({ offset }) => offset === 7999n && consumer.stop())
    expect(consumer.stats()).toMatchObject({ accepted: 8000 })
  })

  test('an unreadable record stops the consumer and stays in the queue, until onFailure skips it', async () => {
    const queue = await createQueue(kafka, 0)
    await kafka.produce(queue.name, [{ value: '{' }])
    const deserializers = { value: async (bytes: Buffer) => JSON.parse(String(bytes)) as number }
    const retry = { backoffMs: 10 }
    await expect(queue.member({ deserializers, retry }).run()).rejects.toMatchObject({ code: 'DESERIALIZATION_FAILED' })
    await kafka.produce(queue.name, [{ value: '1' }])
    const { consumer, offsets, run, confirmed } = queue.member({ deserializers, retry, onFailure: () => 'skip' })
    void run()
    await confirmed(2)
    expect(offsets()).toEqual([1])
    expect(consumer.stats()).toMatchObject({ accepted: 1, rejected: 1, skipped: 1 })
  })

  test('a batch damaged on its way stops the consumer, and is not lost', async () => {
    const queue = await createQueue(kafka, 0)
    await kafka.produce(queue.name, [{ value: '<intact>' }])
    const socketFactory = (address: { host: string; port: number }) => {
      const socket = connect(address.port, address.host)
      const damage = new Transform({
        transform(chunk: Buffer, _encoding, done) {
          const at = chunk.indexOf('<intact>')
          done(null, at < 0 ? chunk : chunk.fill(0, at, at + 1))
        },
      })
      return Duplex.from({ readable: socket.pipe(damage), writable: socket }).on('close', () => socket.destroy())
    }
    const damaged = queue.member({ socketFactory })
    await expect(damaged.run()).rejects.toMatchObject({
      code: 'CORRUPT_BATCH',
      message: expect.stringContaining('Its records are released'),
    })
    const sound = queue.member()
    void sound.run()
    await sound.confirmed(1)
    expect([damaged.seen, sound.seen]).toEqual([[], [[0, 2]]])
  })

  async function transactions(config = {}) {
    const queue = await createQueue(kafka, 0, config)
    await kafka.produce(queue.name, [{ value: 'aborted' }], { transaction: 'abort' })
    await kafka.produce(queue.name, [{ value: 'committed' }], { transaction: 'commit' })
    await kafka.produce(queue.name, [{ value: 'plain' }])
    return queue
  }

  test("transactions stop a group that reads uncommitted records, unless given isolation: 'group'", async () => {
    const queue = await transactions()
    const careful = queue.member()
    await expect(careful.run()).rejects.toMatchObject({
      code: 'SHARE_ISOLATION',
      message: expect.stringContaining(`${queue.name} --add-config share.isolation.level=read_committed`),
    })
    expect(careful.seen).toEqual([])
    const { offsets, run, confirmed } = queue.member({ isolation: 'group' })
    void run()
    await confirmed(3)
    expect(sorted(offsets())).toEqual([0, 2, 4])
  })

  test('a read_committed group gets committed records, and markers are acknowledged as gaps', async () => {
    const queue = await transactions({ 'share.isolation.level': 'read_committed' })
    const { offsets, warnings, run, confirmed } = queue.member()
    void run()
    await confirmed(2)
    expect([offsets(), warnings]).toEqual([[2, 4], []])
    expect(await queue.lag()).toBe(0)
  })

  test('a new group that skipped the backlog says so, and gets what comes next', async () => {
    const queue = await createQueue(kafka, 3)
    const { consumer, warnings, offsets, run, confirmed } = queue.member({ groupId: unique('unset') })
    void run()
    await waitFor(() => warnings.length > 0)
    expect(warnings).toMatchObject([
      { code: 'SHARE_STARTS_AT_LATEST', message: expect.stringContaining('--to-earliest') },
    ])
    expect(consumer.health()).toMatchObject({ ready: true, reason: expect.stringContaining('since it first started') })
    await kafka.produce(queue.name, [{ value: 'new' }])
    await confirmed(1)
    expect(offsets()).toEqual([3])
  })

  test('the example ships orders and ends on SIGTERM', async () => {
    const { name } = await createQueue(kafka, 0)
    await kafka.produce(name, [{ value: '{}' }, { value: '{"id":7}' }])
    const env = { KAFKA_BROKERS: kafka.brokers, GROUP_ID: name, TOPIC: name }
    const worker = spawnNode(new URL('../../examples/queue-worker.ts', import.meta.url), [], env)
    await worker.waitForLine('shipped')
    worker.child.kill('SIGTERM')
    expect(await worker.exited).toEqual({ code: 0, signal: null })
    expect(worker.lines).toEqual(['shipped order 7 (delivery 1)'])
  })
})
