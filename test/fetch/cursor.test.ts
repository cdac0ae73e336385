import { expect, onTestFinished, vi } from 'vitest'
import { type Cursor, Fetcher } from '../../src/fetch/index.ts'
import { type ConsumerRecord, jsonSlicer } from '../../src/protocol/records/index.ts'
import { observed } from '../cluster/helpers.ts'
import { waitFor } from '../support/index.ts'
import { MiB, numbered, range, test } from './harness.ts'

const T0 = { topic: 't', partition: 0 }

async function open({ brokers }: { brokers: string }, offset = 0n, rack?: string) {
  const { cluster } = observed({ brokers })
  cluster.metadata.watch({}, ['t'])
  await cluster.connect()
  await cluster.metadata.refresh()
  const limits = { maxPartitionBytes: undefined, maxBufferedBytes: 32 * MiB, maxFetchBytes: MiB }
  const settings = { readCommitted: true, rack, minBytes: 1, maxWaitMs: 20, checkCrc: true, ...limits }
  const fetcher = new Fetcher(cluster, settings, { fatal: expect.unreachable, exhausted() {} })
  onTestFinished(() => fetcher.close())
  const outOfRange = vi.fn()
  const cursor = fetcher.open(T0, { readable() {}, outOfRange })
  cursor.seekTo({ offset, leaderEpoch: -1 })
  return { fetcher, cursor, outOfRange }
}

async function readable(cursor: Cursor): Promise<ConsumerRecord[]> {
  await waitFor(() => cursor.prepareRead())
  return []
}

test.for(['none', 'lz4'] as const)(
  'original() gives each read again, as bytes (%s)',
  async (compression, { scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 25), { compression })
    cluster.produce('t', numbered(100, 110), { compression, transaction: 'abort' })
    cluster.produce('t', numbered(25, 60), { compression, batchRecords: 4 })
    const { cursor } = await open(cluster, 3n)
    cursor.endAt(65n)
    const reads: [unknown[], () => ConsumerRecord[]][] = []
    while (cursor.position.offset < 65n) {
      const out = await readable(cursor)
      cursor.read(out, 10, MiB, undefined, jsonSlicer)
      reads.push([out.map(({ value }) => value), cursor.original()])
    }
    cursor.close()
    expect(reads.flatMap(([values]) => values)).toEqual(range(3, 54))
    for (const [values, original] of reads)
      expect(original().map(({ value }) => Number(value.toString()))).toEqual(values)
  },
)

test('original() refuses bytes that the application has written to, and reading goes on', async ({ scope }) => {
  const cluster = await scope.cluster()
  cluster.produce('t', numbered(0, 20))
  const { cursor } = await open(cluster)
  const out = await readable(cursor)
  cursor.read(out, 10, MiB)
  const original = cursor.original()
  out[3].value.fill(0)
  expect(original).toThrow(/has written to the bytes of a record/)
  cursor.read(out, 20, MiB)
  expect(out).toHaveLength(20)
})

test('the log end is the last stable offset, and a quiet log keeps it fresh', async ({ scope }) => {
  const cluster = await scope.cluster()
  cluster.produce('t', numbered(0, 5))
  cluster.beginTransaction().produce('t', numbered(5, 8))
  const { cursor } = await open(cluster)
  await waitFor(() => cursor.logEnd !== undefined)
  const { logEnd, highWatermark, logEndAt } = cursor
  expect([logEnd, highWatermark]).toEqual([5n, 8n])
  await waitFor(() => cursor.logEndAt > logEndAt)
})

test('offsets that are looked up come with the epoch that shows a later cut', async ({ scope }) => {
  const cluster = await scope.cluster({ brokers: 2 })
  cluster.moveLeader('t', 0)
  cluster.produce('t', numbered(0, 10))
  const { finder } = (await open(cluster)).fetcher
  const { leaderEpoch } = cluster.describeTopic('t').partitions[0]
  expect(
    await Promise.all([finder.findPosition(T0, 'latest'), finder.positionAt(T0, 7n), finder.positionAt(T0, 11n)]),
  ).toEqual([
    { offset: 10n, leaderEpoch },
    { offset: 7n, leaderEpoch },
    { offset: 11n, leaderEpoch: -1 },
  ])
})

test('a log that keeps no epochs, as in an old message format, is not taken for a replaced one', async ({ scope }) => {
  const cluster = await scope.cluster({ brokers: 2 })
  cluster.produce('t', numbered(0, 10))
  const { cursor, outOfRange } = await open(cluster, 10n)
  await waitFor(() => cursor.position.leaderEpoch >= 0)
  let asked = false
  cluster.intercept('OffsetForLeaderEpoch', async (call) => {
    const response = await call.next()
    Object.assign(response.topics[0].partitions[0], { leaderEpoch: -1, endOffset: -1n })
    asked = true
    return response
  })
  cluster.moveLeader('t', 0)
  cluster.produce('t', numbered(10, 11))
  await waitFor(() => cursor.hasChunks || outOfRange.mock.calls.length > 0)
  expect([asked, outOfRange.mock.calls]).toEqual([true, []])
})

test('a follower that has gone quiet is left after half a minute, with no word from metadata', async ({ scope }) => {
  const cluster = await scope.cluster({ brokers: 3, racks: ['a', 'b', 'c'] })
  cluster.produce('t', numbered(0, 5))
  const { cursor } = await open(cluster, 0n, 'c')
  cursor.read(await readable(cursor), 10, MiB)
  cluster.setInSync('t', 0, 3, false)
  cluster.produce('t', numbered(5, 10))
  const now = performance.now.bind(performance)
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 31_000)
  onTestFinished(() => clock.mockRestore())
  cursor.read(await readable(cursor), 10, MiB)
  expect(cursor.position.offset).toBe(10n)
})
