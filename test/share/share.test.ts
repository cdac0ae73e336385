import { Readable, Writable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { ShareConsumer } from 'odradek'
import { describe, expect, onTestFinished, test } from 'vitest'
import { encodeBatch } from '../../src/protocol/records/index.ts'
import { Acquisition } from '../../src/share/acquisition.ts'
import { Prefetch } from '../../src/share/prefetch.ts'
import { ACCEPT, type AcknowledgementBatch, GAP, RELEASE } from '../../src/share/range.ts'
import { startCluster } from '../../src/testing/index.ts'

const base = { brokers: 'localhost:9092', groupId: 'shipping', topics: 'orders', logger: { warn() {}, error() {} } }

describe('options', () => {
  test.each([
    [{ from: 'earliest' }, '--entity-name shipping --add-config share.auto.offset.reset=earliest'],
    [{ from: 'latest', groupId: "it's $(mine)" }, `--entity-name 'it'\\''s $(mine)' --add-config`],
    [{ fromBeginning: true }, 'share.auto.offset.reset=earliest'],
    [{ groupId: undefined }, 'Option "groupId" must be'],
    [{ isolation: 'read_uncommitted' }, "'read_committed' or 'group'"],
    [{ autoCommit: false }, 'release() or reject()'],
    [{ topics: ['orders', 'dead'], deadLetterTopic: 'dead' }, '"deadLetterTopic" is also read'],
    [{ retry: { attempts: 9 } }, 'share.delivery.count.limit'],
    [{ fetch: { maxWaitMs: 5 } }, 'sizes its fetches'],
  ])('%j is refused', (options, message) => {
    expect(() => new ShareConsumer({ ...base, ...options } as never)).toThrow(message)
  })

  test('run needs eachRecord', async () => {
    const consumer = new ShareConsumer(base)
    await expect(consumer.run({} as never)).rejects.toThrow('"eachRecord" must be a function')
    await expect(consumer.run({ eachBatch() {} } as never)).rejects.toThrow('Use "eachRecord"')
    await consumer.close()
  })
})

test('a broker without share groups is named as the cause', async () => {
  const cluster = await startCluster({ maxVersions: { ShareGroupHeartbeat: -1 } })
  onTestFinished(() => cluster.close())
  await expect(new ShareConsumer({ ...base, brokers: cluster.brokers }).connect()).rejects.toMatchObject({
    code: 'UNSUPPORTED_VERSION',
    message: expect.stringContaining('does not run share groups'),
  })
})

test('a stream is refused, as it would accept records that its sink never wrote', async () => {
  const consumer = new ShareConsumer(base)
  const sink = new Writable({ objectMode: true, write() {} })
  await expect(pipeline(consumer, sink)).rejects.toThrow('Use run()')
  expect(() => Readable.from(consumer)).toThrow('Use run()')
  await consumer.close()
})

test('an aborted signal ends a read before it connects', async () => {
  const consumer = new ShareConsumer({ ...base, signal: AbortSignal.abort() })
  await consumer.closed
  expect(await consumer[Symbol.asyncIterator]().next()).toEqual({ value: undefined, done: true })
  expect(consumer.health()).toEqual({ live: false, ready: false, reason: 'closed' })
})

describe('an acquisition', () => {
  const acquire = (offsets: number[], ranges: [number, number][]) => {
    const records = encodeBatch({ lastOffsetDelta: 9, records: offsets.map((offsetDelta) => ({ offsetDelta })) })
    const acquiredRecords = ranges.map(([first, last]) => {
      return { firstOffset: BigInt(first), lastOffset: BigInt(last), deliveryCount: 1 }
    })
    const source = { topic: 'orders', partition: 0, topicId: 'id' }
    return new Acquisition(source, { records, acquiredRecords }, { checkCrc: true }, () => {})
  }

  test('gives only locked records, calls compacted offsets gaps, and releases those that no batch covers', () => {
    const acquisition = acquire(
      [0, 1, 2, 4, 5, 7],
      [
        [1, 3],
        [5, 11],
      ],
    )
    while (acquisition.advance()) acquisition.take(0).acknowledge(ACCEPT)
    const batches: AcknowledgementBatch[] = []
    for (const range of acquisition.ranges) range.takeOutcomes(batches)
    expect(batches.map((each) => [each.firstOffset, each.lastOffset, ...each.acknowledgeTypes])).toEqual([
      [1n, 2n, ACCEPT],
      [3n, 3n, GAP],
      [5n, 5n, ACCEPT],
      [6n, 6n, GAP],
      [7n, 7n, ACCEPT],
      [8n, 9n, GAP],
      [10n, 11n, RELEASE],
    ])
    expect([acquisition.waiting, acquisition.unfinished]).toEqual([0, 0])
  })

  test('refuses impossible ranges', () => {
    expect(() => acquire([0], [[5, 4]])).toThrow('impossible offsets')
    expect(() => acquire([0], [[0, 2 ** 40]])).toThrow('impossible offsets')
  })
})

test('the prefetch follows the speed of the handler', () => {
  const prefetch = new Prefetch()
  let now = 0
  const handle = (count: number, eachMs: number) => {
    prefetch.observe(now, true)
    for (let n = 0; n < count; n++) {
      prefetch.observe((now += eachMs), true)
      prefetch.finishedOne()
    }
    prefetch.observe(now, false)
  }
  expect(prefetch.room(1, 0)).toBe(1)
  handle(1, 0.001)
  expect(prefetch.room(1, 0)).toBeLessThan(10)
  handle(5000, 0.001)
  now += 60_000
  handle(1, 0.001)
  expect(prefetch.inBulk).toBe(true)
  handle(10, 1000)
  expect([prefetch.room(1, 0), prefetch.room(1, 1)]).toEqual([1, 0])
  handle(500, 10)
  expect(prefetch.ahead).toBeCloseTo(20, -1)
})
