import { setTimeout as delay } from 'node:timers/promises'
import { describe, expect } from 'vitest'
import { KiB, MiB, numbered, type Reading, range, refuseSessions, test } from './harness.ts'

/** Resolves once fetching has stopped. On a slow machine that may seem so too soon, which can only hide a fault. */
async function stoppedFetching({ consumer }: Reading) {
  for (let fetchedBytes = -1; fetchedBytes !== consumer.stats().fetchedBytes; await delay(400)) {
    fetchedBytes = consumer.stats().fetchedBytes
  }
  return consumer.stats()
}

describe('with a stalled handler', () => {
  test.for([
    { brokers: 1, partitions: 1 },
    { brokers: 3, partitions: 1000 },
  ])('fetching stops at the budget, and all arrives afterwards: %o', async (shape, { scope }) => {
    const cluster = await scope.cluster(shape)
    const each = 20_000 / shape.partitions
    for (const partition of range(0, shape.partitions))
      cluster.produce('t', numbered(0, each, { partition, bytes: KiB }))
    const handler = scope.gate()
    const reading = await scope
      .read(cluster, { maxBufferedBytes: 2 * MiB, until: 'end' }, () => handler.passed)
      .received(1)
    const { bufferedBytes, fetchedBytes } = await stoppedFetching(reading)
    // Beyond the budget there may be one slice in hand, and cut batches that were dropped.
    expect(bufferedBytes).toBeLessThan(2.5 * MiB)
    expect(fetchedBytes).toBeLessThan(5 * MiB)
    handler.open()
    await reading.finished()
    expect(reading.consumer.stats()).toMatchObject({ records: 20_000, bufferedBytes: 0 })
    expect(reading.numbers(shape.partitions - 1)).toEqual(range(0, each))
  })

  test('highly compressible data is not inflated ahead', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 8 })
    for (const partition of range(0, 8)) {
      cluster.produce('t', numbered(0, 12, { partition, bytes: 512 * KiB }), { compression: 'gzip' })
    }
    const handler = scope.gate()
    const reading = await scope
      .read(cluster, { maxBufferedBytes: 4 * MiB, until: 'end' }, () => handler.passed)
      .received(1)
    expect((await stoppedFetching(reading)).bufferedBytes).toBeLessThan(4 * MiB)
    handler.open()
    expect((await reading.finished()).records).toHaveLength(96)
  })

  test('a trickle is counted by the responses that it keeps, not by its few record bytes', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 200 })
    refuseSessions(cluster)
    let sent = 0
    cluster.intercept('Fetch', () => {
      if (sent < 400) cluster.produce('t', numbered(sent, ++sent))
    })
    const handler = scope.gate()
    const reading = await scope.read(cluster, {}, () => handler.passed).received(1)
    await reading.fetches(100)
    // Each response lists all 200 partitions, in over 30 bytes each.
    expect(reading.consumer.stats().bufferedBytes).toBeGreaterThan(100 * 200 * 30)
  })
})

describe('partitions that are not read', () => {
  test.for([
    { maxBufferedBytes: MiB, roundTripMs: 0 },
    { maxBufferedBytes: 8 * MiB, roundTripMs: 10 },
  ])('because their handlers are blocked starve no other: %o', async ({ maxBufferedBytes, roundTripMs }, { scope }) => {
    const cluster = await scope.cluster({ partitions: 4 })
    cluster.intercept('Fetch', () => delay(roundTripMs))
    const count = (maxBufferedBytes * 1.5) / KiB
    const blocked = scope.gate()
    const handle = ({ partition }) => (partition < 3 ? blocked.passed : undefined)
    const reading = scope.read(cluster, { maxBufferedBytes }, handle, { concurrency: 4 })
    // One after the other, so that each takes all that it may.
    for (const partition of range(0, 3)) {
      cluster.produce('t', numbered(0, count, { partition, bytes: KiB }))
      await reading.received(partition + 1)
      await stoppedFetching(reading)
    }
    cluster.produce('t', numbered(0, count, { partition: 3, bytes: KiB }))
    expect((await reading.received(count + 3)).numbers(3)).toEqual(range(0, count))
    blocked.open()
    await reading.received(count * 4)
    for (const partition of range(0, 3)) expect(reading.numbers(partition)).toEqual(range(0, count))
  })

  test('because they are paused give their share back', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 8 })
    for (const partition of range(0, 8)) cluster.produce('t', numbered(0, 1000, { partition, bytes: KiB }))
    const reading = scope.read(cluster, { maxBufferedBytes: 512 * KiB }, ({ topic, partition, offset }) => {
      if (partition < 7 && offset === 0n) reading.consumer.pause([{ topic, partition }])
    })
    await reading.received(1007)
    await reading.until(() => reading.consumer.stats().bufferedBytes === 0)
    reading.consumer.resume()
    await reading.received(8000)
    for (const partition of range(0, 8)) expect(reading.numbers(partition)).toEqual(range(0, 1000))
  })
})

describe('fairness', () => {
  /** How much of everything had been read when the last partition got its first record. */
  function latestStart({ records }: Reading): number {
    const firsts = new Map(
      records.map(({ topic, partition }, index) => [`${topic}-${partition}`, index] as const).reverse(),
    )
    return Math.max(...firsts.values()) / records.length
  }

  test.for([
    { brokers: 1, maxBufferedBytes: MiB },
    { brokers: 3, maxBufferedBytes: MiB },
    { brokers: 2, maxBufferedBytes: KiB },
    { brokers: 3, maxBufferedBytes: KiB },
    { brokers: 4, maxBufferedBytes: 40 * KiB },
  ])('every partition of a backlog is begun early: %o', async ({ brokers, maxBufferedBytes }, { scope }) => {
    const cluster = await scope.cluster({ brokers, partitions: 12 })
    for (const partition of range(0, 12)) cluster.produce('t', numbered(0, 1000, { partition, bytes: KiB }))
    const reading = await scope.read(cluster, { maxBufferedBytes, until: 'end' }).finished()
    expect(reading.records).toHaveLength(12_000)
    expect(latestStart(reading)).toBeLessThan(0.3)
  })

  test.for(['with', 'without'])('a batch past the limits gets its turn, %s a session', async (session, { scope }) => {
    const cluster = await scope.cluster({ partitions: 2 })
    if (session === 'without') refuseSessions(cluster)
    cluster.createTopic('u')
    // Partition 0 stays idle, and so first in line.
    cluster.produce('t', numbered(0, 500, { partition: 1, bytes: KiB }), { batchRecords: 1 })
    cluster.produce('u', numbered(0, 1, { bytes: 100 * KiB }))
    const partitions = [
      { topic: 't', partition: 0, offset: 0n },
      { topic: 't', partition: 1, offset: 0n },
      { topic: 'u', partition: 0, offset: 0n },
    ]
    const reading = await scope.read(cluster, { partitions, fetch: { maxPartitionBytes: 4 * KiB } }).received(501)
    expect(latestStart(reading)).toBeLessThan(0.3)
  })

  test('a broker that never answers does not hold up the others', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 3, partitions: 3 })
    cluster.intercept('Fetch', (call) => (call.nodeId < 3 ? call.drop() : undefined))
    cluster.produce('t', numbered(0, 3000, { partition: 2, bytes: KiB }))
    const reading = await scope.read(cluster, { maxBufferedBytes: 256 * KiB, requestTimeoutMs: 600_000 }).received(3000)
    expect(reading.numbers()).toEqual(range(0, 3000))
  })
})
