import { setTimeout as delay } from 'node:timers/promises'
import { MessageChannel } from 'node:worker_threads'
import { encodeBatch } from 'odradek/protocol'
import { expect } from 'vitest'
import { KiB, MiB, numbered, range, test } from './harness.ts'

test.for(['none', 'gzip', 'lz4'] as const)(
  'the memory of %s records cannot be transferred away from the others',
  async (compression, { scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 3000, { bytes: 100 }), { compression, batchRecords: 500 })
    const { port1 } = new MessageChannel()
    scope.defer(() => port1.close())
    const reading = scope.read(cluster, { until: 'end' }, ({ value, offset }) => {
      // Node 20 copies instead, and later versions throw.
      if (offset % 100n === 0n)
        try {
          port1.postMessage(value, [value.buffer])
        } catch {}
    })
    expect((await reading.finished()).numbers()).toEqual(range(0, 3000))
  },
)

test('a huge batch is decoded a slice at a time', async ({ scope }) => {
  const cluster = await scope.cluster()
  const records = range(0, 200_000).map(() => ({ value: Buffer.of(1), timestamp: 0 }))
  cluster.appendRaw('t', 0, encodeBatch({ compression: 'gzip', records }))
  let decoded = 0
  const { consumer } = scope.open(cluster, { until: 'end', deserializers: { value: () => ++decoded } })
  let seen = 0
  let furthestAhead = 0
  for await (const { offset } of consumer) {
    if (offset !== BigInt(seen++)) throw new Error(`Offset ${offset} is out of turn`)
    furthestAhead = Math.max(furthestAhead, decoded - seen)
  }
  expect(seen).toBe(200_000)
  expect(furthestAhead).toBeLessThan(5000)
})

test('inflated batches stay within the budget under a slow loop, and every partition gets its turn', async ({
  scope,
}) => {
  const cluster = await scope.cluster({ partitions: 24 })
  const records = range(0, 1000).map((n) => ({ value: Buffer.from(String(n).padEnd(KiB)), timestamp: 0 }))
  const batch = encodeBatch({ compression: 'gzip', records })
  for (const partition of range(0, 24)) cluster.appendRaw('t', partition, batch)
  const begun = new Set<number>()
  let peak = 0
  const reading = scope.read(cluster, { maxBufferedBytes: 12 * MiB, until: 'end' }, async ({ partition }) => {
    if (begun.add(partition).size === 24) return
    peak = Math.max(peak, reading.consumer.stats().bufferedBytes)
    await delay(20)
  })
  await reading.finished()
  for (const partition of range(0, 24)) expect(reading.numbers(partition)).toEqual(range(0, 1000))
  expect(peak).toBeLessThan(13 * MiB)
})

test('compressed data flows through a small budget of any size', async ({ scope }) => {
  const cluster = await scope.cluster({ partitions: 4 })
  for (const partition of range(0, 4)) {
    cluster.produce('t', numbered(0, 3000, { partition, bytes: 20 }), { compression: 'gzip', batchRecords: 100 })
  }
  const reading = await scope.read(cluster, { maxBufferedBytes: 20_000, until: 'end' }).finished()
  for (const partition of range(0, 4)) expect(reading.numbers(partition)).toEqual(range(0, 3000))
})

test('any number of blocked partitions hold up only themselves', async ({ scope }) => {
  const cluster = await scope.cluster({ partitions: 41 })
  for (const partition of range(0, 40)) cluster.produce('t', numbered(0, 200, { partition, bytes: KiB }))
  const blocked = scope.gate()
  const handle = ({ partition }) => (partition < 40 ? blocked.passed : undefined)
  const reading = await scope.read(cluster, { maxBufferedBytes: MiB }, handle, { concurrency: 41 }).received(40)
  cluster.produce('t', numbered(0, 2000, { partition: 40, bytes: KiB }))
  expect((await reading.received(2040)).numbers(40)).toEqual(range(0, 2000))
  blocked.open()
  await reading.received(10_000)
  for (const partition of range(0, 40)) expect(reading.numbers(partition)).toEqual(range(0, 200))
})
