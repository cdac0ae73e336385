import { encodeBatch } from 'odradek/protocol'
import { describe, expect } from 'vitest'
import { alterFetches, batchOf, committedOf, KiB, MiB, numbered, range, recordFetches, test } from './harness.ts'

const T0 = { topic: 't', partition: 0 }
const ONE_BATCH = { fetch: { maxPartitionBytes: 1 } }

describe.concurrent('batches with nothing to deliver', () => {
  test('a tail that compaction removed is passed by its header', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.appendRaw('t', 0, Buffer.concat([batchOf(0, 3, { lastOffsetDelta: 9 }), batchOf(10, 12)]))
    const reading = await scope
      .read(cluster, { ...ONE_BATCH, partitions: [{ ...T0, offset: 5n }], until: 'end' })
      .finished()
    expect(reading.offsets()).toEqual([10, 11])
  })

  test('empty batches, control ones too, are passed a whole range at a time, and committed', async ({ scope }) => {
    const cluster = await scope.cluster()
    const calls = recordFetches(cluster)
    const empty = batchOf(0, 0, { lastOffsetDelta: 99_999 })
    const marker = batchOf(0, 0, { lastOffsetDelta: 0, control: true, transactional: true, producerId: 1n })
    cluster.appendRaw('t', 0, Buffer.concat([empty, empty, marker, batchOf(0, 1), empty, marker]))
    const reading = await scope.read(cluster, { ...ONE_BATCH, groupId: 'g', until: 'end' }).finished()
    expect([reading.offsets(), committedOf(cluster), calls.length]).toEqual([[200_001], [300_003], 6])
  })

  test('a response without a batch moves nothing', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 5))
    let blanks = 4
    alterFetches(cluster, (data) => blanks-- > 0 && (data.records = blanks % 2 ? null : Buffer.alloc(0)))
    expect((await scope.read(cluster).received(5)).numbers()).toEqual(range(0, 5))
  })

  test('an aborted list means nothing under read_uncommitted', async ({ scope }) => {
    const cluster = await scope.cluster()
    const aborted = { transactional: true, producerId: 7n }
    cluster.appendRaw('t', 0, batchOf(0, 5, aborted))
    alterFetches(cluster, (data) => (data.abortedTransactions = [{ producerId: 7n, firstOffset: 0n }]))
    const reading = await scope.read(cluster, { isolation: 'read_uncommitted', until: 'end' }).finished()
    expect(reading.numbers()).toEqual(range(0, 5))
  })
})

describe.concurrent('batches that are cut', () => {
  test("a cut at any byte is fetched again, and never reads into the next partition's bytes", async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 2 })
    const batch = (n) => encodeBatch({ records: [{ value: Buffer.from(String(n).padEnd(4)) }] })
    const size = batch(0).length
    for (const partition of [0, 1]) cluster.appendRaw('t', partition, Buffer.concat(range(0, size + 2).map(batch)))
    const cuts = [0, 0]
    alterFetches(cluster, (data) => {
      if (data.records?.length) data.records = data.records.subarray(0, size + (cuts[data.partitionIndex]++ % size))
    })
    const reading = await scope.read(cluster, { until: 'end' }).finished()
    expect([reading.numbers(0), reading.numbers(1)]).toEqual([range(0, size + 2), range(0, size + 2)])
    expect(cuts).toEqual([size + 2, size + 2])
  })

  test.for([1, 2])(
    'a broker that sends only fragments, of %i partitions, is an error and no loop',
    async (partitions, { scope }) => {
      const cluster = await scope.cluster({ partitions })
      const calls = recordFetches(cluster)
      for (const partition of range(0, partitions)) cluster.produce('t', numbered(0, 1, { partition, bytes: 5000 }))
      alterFetches(cluster, (data) => (data.records = data.records?.subarray(0, 1000)))
      const reading = scope.read(cluster)
      await reading.until(() => calls.length > 10 || reading.consumer.isClosed).catch(() => {})
      expect(calls.length).toBeLessThan(4)
      expect(await reading.failure()).toMatchObject({ code: 'BATCH_TOO_LARGE', topic: 't', offset: 0n })
    },
  )
})

describe.concurrent('damage', () => {
  const thirdAt = batchOf(0, 10).length + batchOf(10, 20).length
  const damages: [string, (log: Buffer, at: number) => unknown][] = [
    ['a record', (log, at) => (log[at + 70] ^= 1)],
    ['the length', (log, at) => log.writeInt32BE(3, at + 8)],
    ['the magic', (log, at) => (log[at + 16] = 9)],
    ['a last offset that is too high', (log, at) => log.writeInt32BE(1000, at + 23)],
    ['a last offset that is too low', (log, at) => log.writeInt32BE(-1000, at + 23)],
    // No checksum covers these two.
    ['a base offset that is too high', (log, at) => log.writeBigInt64BE(36n, at)],
    ['a base offset that is too low', (log, at) => log.writeBigInt64BE(4n, at)],
  ]

  test.for(damages)(
    'to %s stops the read after the good records, with no commit past them',
    async ([, damage], { scope }) => {
      const cluster = await scope.cluster()
      cluster.appendRaw('t', 0, Buffer.concat(range(0, 6).map((n) => batchOf(n * 10, n * 10 + 10))))
      alterFetches(cluster, ({ records }) => {
        if (records?.length && records.readBigInt64BE() === 0n) damage(records, thirdAt)
      })
      const reading = scope.read(cluster, { groupId: 'g', until: 'end' })
      expect(await reading.failure()).toMatchObject({ code: 'CORRUPT_BATCH', ...T0, offset: 20n })
      expect([reading.offsets(), committedOf(cluster)]).toEqual([range(0, 20), [20]])
    },
  )

  test('to the last header of a response does not hide the good records before it', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.appendRaw('t', 0, Buffer.concat([batchOf(0, 10), batchOf(10, 20), batchOf(20, 30)]))
    alterFetches(cluster, ({ records }) => records?.length && records.writeInt32BE(-1000, thirdAt + 23))
    const reading = scope.read(cluster)
    expect(await reading.failure()).toMatchObject({ code: 'CORRUPT_BATCH', ...T0, offset: 20n })
    expect(reading.offsets()).toEqual(range(0, 20))
  })

  test('that the broker itself finds says how to go on', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.intercept('Fetch', (call) => call.fail('CORRUPT_MESSAGE'))
    const error = await scope.read(cluster).failure()
    expect(error).toMatchObject({ code: 'CORRUPT_BATCH', kafkaCode: 'CORRUPT_MESSAGE', ...T0, offset: 0n })
    expect(error.message).toContain('seek()')
  })

  test('a broker that keeps answering with earlier batches is an error and no loop', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 20))
    alterFetches(cluster, (data) => (data.records = batchOf(0, 10)))
    const reading = scope.read(cluster)
    expect(await reading.failure()).toMatchObject({ code: 'CORRUPT_BATCH', ...T0, offset: 10n })
    expect(reading.offsets()).toEqual(range(0, 10))
  })
})

describe.concurrent('caps', () => {
  const frame = (size: number, correlationId: number, body: Buffer) => {
    const head = Buffer.alloc(8)
    head.writeUInt32BE(size)
    head.writeInt32BE(correlationId, 4)
    return Buffer.concat([head, body])
  }
  const whole = (correlationId: number, body: Buffer) => frame(body.length + 4, correlationId, body)

  test.for([
    ['claims 2 GB', 'RESPONSE_TOO_LARGE', (id) => frame(2 ** 31 - 1, id, Buffer.alloc(10))],
    ['ends early', 'MALFORMED_MESSAGE', (id) => whole(id, Buffer.alloc(5))],
    [
      'claims a billion topics',
      'MALFORMED_MESSAGE',
      (id) => whole(id, Buffer.from(`${'00'.repeat(11)}ffffffff03`, 'hex')),
    ],
    ['is noise', 'MALFORMED_MESSAGE', (id) => whole(id, Buffer.alloc(500, 0xff))],
  ] as const)('a response that %s is %s', async ([, code, bytes], { scope }) => {
    const cluster = await scope.cluster()
    cluster.intercept('Fetch', (call) => call.raw(bytes(call.correlationId)))
    expect(await scope.read(cluster).failure()).toMatchObject({ code, broker: cluster.brokers })
  })

  test('fetches stay under a lowered maxResponseBytes, so only a batch past it is refused', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 1000, { bytes: KiB }))
    const reading = await scope.read(cluster, { maxResponseBytes: 100 * KiB }).received(1000)
    cluster.produce('t', numbered(0, 1, { bytes: 200 * KiB }))
    const { code, message } = await reading.failure()
    expect([code, message]).toEqual(['RESPONSE_TOO_LARGE', expect.stringContaining('maxResponseBytes')])
  })

  test('a batch that inflates past maxInflatedBytes is named, after the records before it', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 5), { compression: 'gzip' })
    cluster.produce('t', numbered(5, 6, { bytes: 2 * MiB }), { compression: 'gzip' })
    const reading = scope.read(cluster, { groupId: 'g', maxInflatedBytes: MiB })
    expect(await reading.failure()).toMatchObject({ code: 'BATCH_TOO_LARGE', ...T0, offset: 5n })
    expect([reading.numbers(), committedOf(cluster)]).toEqual([range(0, 5), [5]])
  })
})
