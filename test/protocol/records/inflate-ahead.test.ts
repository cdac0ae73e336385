import zlib from 'node:zlib'
import { beforeEach, expect, test, vi } from 'vitest'
import { type ConsumerRecord, type DecodeSettings, encodeBatch } from '../../../src/protocol/records/index.ts'
import { batchAround, drain, offsets, range, readerOf, reseal } from './support.ts'

const { gunzip, gunzipSync } = vi.hoisted(() => ({ gunzip: vi.fn(), gunzipSync: vi.fn() }))
vi.mock('node:zlib', async (original) => {
  const real = await original<typeof zlib>()
  return {
    ...real,
    gunzip: gunzip.mockImplementation(real.gunzip),
    gunzipSync: gunzipSync.mockImplementation(real.gunzipSync),
  }
})
beforeEach(() => void vi.clearAllMocks())

const KIB = 1024
const batch = (n: number, compression: 'gzip' | 'none' = 'gzip', size = 20 * KIB) =>
  encodeBatch({ baseOffset: BigInt(n), compression, records: [{ timestamp: n, value: Buffer.alloc(size, `${n},`) }] })

async function readAhead(log: Buffer, settings?: Partial<DecodeSettings>) {
  const reader = readerOf(log, {}, settings)
  const records: ConsumerRecord[] = []
  try {
    while (!reader.done) {
      await reader.inflateAhead(600 * KIB)
      reader.read(records, Infinity, 100 * KIB)
    }
  } catch (error) {
    return { records, error }
  }
  return { records, error: undefined }
}

const summary = ({ records, error }: { records: ConsumerRecord[]; error: unknown }) => [
  records.map(({ offset, value }) => [offset, zlib.crc32(value!)]),
  error,
]

test('inflates runs of batches off the main thread, around batches of other kinds', async () => {
  const log = Buffer.concat(range(0, 100).map((n) => batch(n, n % 7 === 3 ? 'none' : 'gzip')))
  const result = await readAhead(log)
  expect(gunzipSync).not.toHaveBeenCalled()
  expect(gunzip.mock.calls.length).toBeLessThan(12)
  expect(summary(result)).toEqual(summary(drain(log)))
})

test('holds no more than it is allowed', async () => {
  const reader = readerOf(Buffer.concat(range(0, 100).map((n) => batch(n))))
  for (const _ of range(0, 3)) await reader.inflateAhead(600 * KIB)
  const held = gunzip.mock.calls.reduce((sum, [, options]) => sum + options.maxOutputLength, 0)
  expect(held).toBeGreaterThan(300 * KIB)
  expect(held).toBeLessThanOrEqual(600 * KIB)
})

test('reading need not wait for it', async () => {
  const reader = readerOf(Buffer.concat(range(0, 30).map((n) => batch(n))))
  const records: ConsumerRecord[] = []
  const jobs = []
  while (!reader.done) {
    jobs.push(Promise.resolve(reader.inflateAhead(600 * KIB)))
    reader.read(records, Infinity, Infinity)
  }
  await Promise.all(jobs)
  expect(offsets(records)).toEqual(range(0, 30))
})

test.each([
  ['a trickle', batch(0, 'gzip', 100), {}],
  ['a batch above the allowance', batch(0, 'gzip', 700 * KIB), {}],
  ['a batch above the size limit', batch(0), { maxInflatedBytes: KIB }],
  ['another codec', batch(0, 'none'), {}],
  ['the user’s decoder', batch(0), { codecs: { gzip: zlib.gunzipSync } }],
])('leaves %s to read', async (_, log, settings) => {
  expect(summary(await readAhead(log, settings))).toEqual(summary(drain(log, {}, settings)))
  expect(gunzip).not.toHaveBeenCalled()
})

const body = batch(5, 'none').subarray(61)
const around = (...parts: Buffer[]) => batchAround(Buffer.concat(parts), { codec: 1, baseOffset: 5n })
test.each([
  ['a damaged stream', reseal(batch(5).fill(0xff, 75, 80)), 5],
  ['a damaged checksum', batch(5).fill(0, 17, 21), 5],
  ['two members', around(zlib.gzipSync(body.subarray(0, 99)), zlib.gzipSync(body.subarray(99))), 10],
  ['padding', around(zlib.gzipSync(body), Buffer.alloc(9)), 10],
])('a batch with %s reads as it does without it', async (_, odd, count) => {
  const log = Buffer.concat(range(0, 10).map((n) => (n === 5 ? odd : batch(n))))
  const result = await readAhead(log)
  expect(result.records).toHaveLength(count)
  expect(summary(result)).toEqual(summary(drain(log)))
})

test('a batch cannot swallow the next', async () => {
  // A second member begins, whose extra field takes in the whole next batch. The batch after that completes it.
  const [victim, last] = [batch(6), batch(7)]
  const forged = zlib.gzipSync(Buffer.from(batch(6, 'none').subarray(61)).fill('x', 50, 60))
  const opening = Buffer.concat([forged.subarray(0, 12), zlib.gzipSync(body).subarray(-8)]).fill(4, 3, 4)
  opening.writeUInt16LE(8 + (victim.length - 61) + (last.length - 61), 10)
  const closing = batchAround(Buffer.concat([last.subarray(61), forged.subarray(10), last.subarray(61)]), {
    codec: 1,
    baseOffset: 7n,
  })
  const log = Buffer.concat([around(zlib.gzipSync(body), opening), victim, closing])
  expect(summary(await readAhead(log))).toEqual(summary(drain(log)))
})

test('one batch cannot supply the records of the next', async () => {
  // zlib stops at the padding, and the false size after it makes the total come out right.
  const forged = Buffer.from(batch(6, 'none').subarray(61)).fill('x', 50, 60)
  const trailer = zlib.gzipSync(body).subarray(-8)
  const first = around(zlib.gzipSync(Buffer.concat([body, forged])), Buffer.alloc(4), trailer)
  const result = await readAhead(Buffer.concat([first, batch(6)]))
  expect(result).toMatchObject({ records: [], error: { code: 'CORRUPT_BATCH' } })
})
