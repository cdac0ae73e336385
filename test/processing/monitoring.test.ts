import { AsyncLocalStorage } from 'node:async_hooks'
import { channel, subscribe, unsubscribe } from 'node:diagnostics_channel'
import { type ConsumerEvents, type Delivery, groupLag } from 'odradek'
import { describe, expect, expectTypeOf, onTestFinished, test } from 'vitest'
import {
  coded,
  collect,
  deferred,
  fail,
  offsetsOf,
  P0,
  PROTOCOLS,
  setUp,
  take,
  turn,
  waitFor,
} from '../consumer/support.ts'

const silent = { warn() {}, error() {} }
const idle = { live: true, ready: true, reason: 'idle' }

function listen(name: string, listener: (message: never) => void) {
  subscribe(name, listener as () => void)
  onTestFinished(() => void unsubscribe(name, listener as () => void))
}

describe('health()', () => {
  test.each(PROTOCOLS)('tells idle from working from stuck, and recovers (%s)', async (groupProtocol) => {
    const { member, add } = await setUp()
    const consumer = member({ groupProtocol, maxProcessingMs: 300 })
    expect(consumer.health()).toEqual({ live: true, ready: false, reason: 'not connected yet' })
    const mayReturn = deferred()
    const inHandler: unknown[] = []
    const running = consumer.run({ eachRecord: () => (inHandler.push(consumer.health()), mayReturn.promise) })
    // Each empty fetch takes 20 ms, so this is idleness for longer than maxProcessingMs.
    await waitFor(() => consumer.stats().fetches > 25, 'empty fetches')
    expect([consumer.health(), consumer.warnings]).toEqual([idle, []])

    add(1)
    await expect
      .poll(() => consumer.health())
      .toEqual({ live: false, ready: false, reason: expect.stringMatching(/^stuck/) })
    expect(inHandler).toEqual([{ ...idle, reason: 'working' }])
    mayReturn.resolve()
    await expect.poll(() => consumer.health()).toEqual(idle)

    consumer.stop()
    expect(consumer.health()).toEqual({ live: true, ready: false, reason: 'stopping' })
    await running
    expect(consumer.health()).toEqual({ live: false, ready: false, reason: 'closed' })
  })

  test('stays live while a broker is down or silent, and is not ready until it is back', async () => {
    const { cluster, member, reader } = await setUp()
    const other = await setUp()
    const consumers = [member(), reader(), other.reader({ requestTimeoutMs: 1000 })]
    const reads = consumers.map(collect)
    const health = () => consumers.map((consumer) => consumer.health())
    await expect.poll(health).toEqual([idle, idle, idle])
    await cluster.stopBroker(1)
    const answerAgain = other.cluster.intercept('*', (call) => call.drop())
    const outage = { live: true, ready: false, reason: expect.stringMatching(/^cannot fetch orders/) }
    await expect.poll(health).toEqual([outage, outage, outage])
    await cluster.startBroker(1)
    answerAgain()
    await expect.poll(health).toEqual([idle, idle, idle])
    for (const consumer of consumers) consumer.stop()
    await Promise.all(reads)
  })

  test('a spare member and a paused one are ready', async () => {
    const { member } = await setUp()
    const consumers = [member(), member()]
    consumers[0]?.pause()
    const reads = consumers.map(collect)
    await expect
      .poll(() => consumers.map((each) => [each.stats().rebalances > 0, each.health()]))
      .toEqual([0, 1].map(() => [true, idle]))
    for (const consumer of consumers) consumer.stop()
    await Promise.all(reads)
  })

  test('names a missing topic, and a fatal error', async () => {
    const { cluster, member } = await setUp()
    const consumer = member({ topics: 'refunds' })
    const ended = consumer.run({ retry: { attempts: 1 }, eachRecord: () => fail() }).catch(() => {})
    await expect
      .poll(() => consumer.health())
      .toEqual({ live: true, ready: false, reason: 'waiting for topic refunds' })
    cluster.createTopic('refunds')
    cluster.produce('refunds', ['one'])
    await ended
    expect(consumer.health()).toEqual({
      live: false,
      ready: false,
      reason: expect.stringMatching(/^HANDLER_FAILED: .*boom/),
    })
  })
})

describe('lag', () => {
  test.each(PROTOCOLS)('groupLag() only reads (%s)', async (groupProtocol) => {
    const { cluster, member } = await setUp({ records: 3 })
    await take(member({ groupProtocol }), 1)
    const apis = new Set<string>()
    cluster.intercept('*', ({ api, clientId }) => {
      if (clientId === 'scaler') apis.add(api)
    })
    expect(await groupLag({ brokers: cluster.brokers, groupId: 'billing', clientId: 'scaler' })).toMatchObject([
      { ...P0, lag: 3, owner: { clientId: 'odradek' } },
    ])
    expect(apis).toContain('OffsetFetch')
    expect([...apis].filter((api) => /Join|Sync|Heartbeat|Commit|^Fetch/.test(api))).toEqual([])
  })

  test('a partition without a leader gives an error, never a figure that leaves it out', async () => {
    const { cluster, member } = await setUp({ partitions: 2, records: 1 })
    const consumer = member({ requestTimeoutMs: 1500 })
    await consumer.commit(await take(consumer, 2))
    cluster.moveLeader('orders', 1, -1)
    const group = { brokers: cluster.brokers, groupId: 'billing', requestTimeoutMs: 1500, logger: silent }
    const errors = await Promise.all([consumer.lag(), groupLag(group)].map((lag) => lag.catch((error) => error)))
    expect(errors).toMatchObject([coded('REQUEST_TIMED_OUT'), coded('REQUEST_TIMED_OUT')])
  })

  test('groupLag() can be aborted, and refuses wrong options by name', async () => {
    const { cluster } = await setUp()
    const group = { brokers: cluster.brokers, groupId: 'billing' }
    const controller = new AbortController()
    cluster.intercept('OffsetFetch', (call) => (controller.abort(), call.drop()))
    await expect(groupLag({ ...group, signal: controller.signal })).rejects.toMatchObject({ name: 'AbortError' })
    await expect(groupLag({ ...group, groupId: undefined as never })).rejects.toThrow('"groupId" must be')
    await expect(groupLag({ ...group, topics: /orders/ as never })).rejects.toThrow('"topics" must be names')
  })
})

test('stats() counts what happened', async () => {
  const { cluster, member } = await setUp({ records: 10 })
  cluster.createTopic('orders.dead')
  const onFailure = ({ offset }: { offset?: bigint }) => (offset === 3n ? 'skip' : 'deadLetter')
  const consumer = member({ until: 'end', deadLetterTopic: 'orders.dead', onFailure })
  expect(new Set(Object.values(consumer.stats()))).toEqual(new Set([0]))
  const seen = { fetches: 0, fetchedBytes: 0, commits: 0 }
  consumer.on('fetch', ({ bytes }) => (seen.fetches++, (seen.fetchedBytes += bytes)))
  consumer.on('commit', () => seen.commits++)
  await consumer.run({
    retry: { attempts: 2, backoffMs: 1 },
    eachRecord({ offset }) {
      if (offset === 0n) expect(consumer.stats()).toSatisfy((now) => now.partitions === 1 && now.bufferedBytes > 0)
      if (offset % 3n === 0n && offset > 0n) fail()
    },
  })
  const counts = {
    records: 10,
    rebalances: 1,
    retries: 3,
    skipped: 1,
    outages: 0,
    sentToRetryTopic: 0,
    lag: 0,
    lagAgeMs: 0,
    deadLettered: 2,
    gaps: 0,
  }
  expect(JSON.parse(JSON.stringify(consumer.stats()))).toEqual({ ...seen, ...counts, bufferedBytes: 0, partitions: 0 })
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(0)
})

describe('events', () => {
  test('each reaches its listeners and its channel, and survives JSON.stringify', async () => {
    const { cluster, member, members } = await setUp({ records: 5 })
    cluster.deleteRecords('orders', 0, 2n)
    const consumer = member({
      onAssigned: () => consumer.stats().gaps === 0 && consumer.seek({ ...P0, offset: 0n }),
      onFailure: () => 'skip',
    })
    const names = 'assigned revoked lost rebalancing heartbeat commit gap fetch failure request warning close'.split(
      ' ',
    )
    const heard: Record<string, unknown[]> = {}
    const published: Record<string, unknown[]> = {}
    for (const name of names) {
      consumer.on(name as keyof ConsumerEvents, (event) => (heard[name] ??= []).push(event))
      listen(`odradek:${name}`, (message: { consumer: object; event: unknown }) => {
        if (message.consumer === consumer) (published[name] ??= []).push(message.event)
      })
    }
    const running = consumer.run({ retry: { attempts: 1 }, eachRecord: ({ offset }) => offset === 4n && fail() })
    await waitFor(() => heard.failure && heard.heartbeat, 'a failure and a heartbeat')
    cluster.expireMember('billing', members()[0]?.memberId ?? '')
    await waitFor(() => heard.lost && consumer.stats().skipped === 2, 'the partition to be read again')
    await consumer.close()
    await running

    expect(Object.keys(heard).sort()).toEqual(names.sort())
    expect(published).toEqual(heard)
    expect(heard.gap).toEqual([{ ...P0, from: 0n, to: 2n, reason: 'deleted' }])
    const logged = JSON.parse(JSON.stringify(heard))
    expect(logged.gap).toEqual([{ ...P0, from: '0', to: '2', reason: 'deleted' }])
    expect(logged.commit.at(-1)).toMatchObject({ offsets: [{ ...P0, nextOffset: '5' }] })
    expect(logged.failure[0]).toMatchObject({
      outcome: 'skip',
      error: { code: 'HANDLER_FAILED', offset: '4', cause: 'boom' },
    })
    expect(logged.warning[0]).toMatchObject({ code: 'OFFSET_OUT_OF_RANGE', message: expect.stringContaining('orders') })
  })

  test('a listener that fails is logged, one that is removed is not called, and a wrong name is refused', async () => {
    const { member, committed } = await setUp({ records: 2 })
    const lines: string[] = []
    const consumer = member({ until: 'end', logger: { warn() {}, error: (line) => lines.push(line) } })
    consumer.on('assigned', () => fail('at once'))
    consumer.on('assigned', () => Promise.reject(new Error('later')))
    consumer.on('assigned', () => fail('removed'))()
    consumer.on('gap', (gap) => expectTypeOf(gap.from).toBeBigInt())
    expect(() => consumer.on('error' as never, () => {})).toThrow("'warning' or 'close'")
    await collect(consumer)
    expect(lines).toEqual(
      ['at once', 'later'].map((text) => `odradek: A listener for "assigned" threw: ${text} (group "billing")`),
    )
    expect(committed()).toEqual([2])
  })

  test('deliveries are published, and a store that is bound to their channel reaches the handler', async () => {
    const { reader } = await setUp({ records: 2 })
    const log: string[] = []
    for (const edge of ['start', 'end']) {
      listen(`odradek:process:${edge}`, ({ records, attempt, outcome }: Delivery) => {
        log.push(`${outcome ?? edge} ${offsetsOf(records).join()} #${attempt}`)
      })
    }
    await collect(reader({ until: 'end' }).batches())
    expect(log.splice(0)).toEqual(['start 0,1 #1', 'done 0,1 #1'])

    const store = new AsyncLocalStorage<Delivery>()
    const start = channel('odradek:process:start')
    start.bindStore(store)
    onTestFinished(() => void start.unbindStore(store))
    await reader({ until: 'end' }).run({
      retry: { backoffMs: 1 },
      async eachRecord(record, { attempt }) {
        await turn()
        if (store.getStore()?.records[0] !== record || (record.offset === 1n && attempt === 1)) fail()
      },
    })
    expect(log).toEqual(['start 0 #1', 'done 0 #1', 'start 1 #1', 'failed 1 #1', 'start 1 #2', 'done 1 #2'])
  })
})
