import { hash } from 'node:crypto'
import zlib from 'node:zlib'
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { Budget } from '../../src/fetch/budget.ts'
import { Chunk } from '../../src/fetch/chunk.ts'
import { Inflater } from '../../src/fetch/inflater.ts'
import { inflateRun } from '../../src/protocol/records/compression/runs.ts'
import { type ConsumerRecord, type DecodeSettings, encodeBatch, scanBatches } from '../../src/protocol/records/index.ts'
import { batchAround, drain, fixture, javaLogs, range, reseal } from '../protocol/records/support.ts'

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
/** Compresses to about a tenth. */
const text = (n: number, size: number) =>
  Buffer.alloc(
    size,
    range(0, size / 320)
      .map((i) => hash('sha256', `${n} ${i}`))
      .join(),
  )
const batch = (n: number, compression: 'gzip' | 'lz4' | 'none' = 'gzip', size = 20 * KIB) =>
  encodeBatch({ baseOffset: BigInt(n), compression, records: [{ timestamp: n, value: text(n, size) }] })
const onThreads = vi.fn(async (run: Buffer, maxBytes: number) => inflateRun(run, maxBytes))

function open(log: Buffer, given?: Partial<DecodeSettings>, job?: typeof onThreads) {
  const settings = { checkCrc: true, ...given }
  const budget = new Budget(6000 * KIB, vi.fn(), vi.fn())
  const inflater = new Inflater(budget, settings.codecs)
  inflater.onThreads = job
  onTestFinished(() => inflater.close())
  const owner = { readable() {} }
  const source = { topic: 'orders', partition: 3, fromOffset: 0n }
  const chunk = new Chunk({ chunks: [], size: 0 }, log, source, settings, scanBatches(log).compression, owner)
  inflater.add(chunk)
  const ready = async () => {
    while (!inflater.mayRead(chunk)) await new Promise<void>((resolve) => (owner.readable = resolve))
  }
  return { budget, inflater, chunk, ready }
}

async function readAhead(...args: Parameters<typeof open>) {
  const { budget, inflater, chunk, ready } = open(...args)
  const records: ConsumerRecord[] = []
  try {
    while (!chunk.reader.done) {
      await ready()
      chunk.reader.read(records, Infinity, 100 * KIB)
      inflater.update(chunk)
      expect(budget.inflatedBytes).toBeLessThanOrEqual(budget.maxInflatedBytes)
    }
  } catch (error) {
    if (error.name === 'AssertionError') throw error
    return { records, error }
  }
  expect(budget.inflatedBytes).toBe(0)
  return { records, error: undefined }
}

const summary = ({ records, error }: { records: ConsumerRecord[]; error: unknown }) => [
  records.map(({ offset, value }) => [offset, value && zlib.crc32(value)]),
  error,
]

test('inflates runs of batches off the main thread, around batches of other kinds', async () => {
  const log = Buffer.concat(range(0, 100).map((n) => batch(n, n % 7 === 3 ? 'none' : 'gzip')))
  const result = await readAhead(log)
  expect(gunzipSync).not.toHaveBeenCalled()
  expect(gunzip.mock.calls.length).toBeLessThan(12)
  expect(summary(result)).toEqual(summary(drain(log)))
})

test('holds no more than its share of the budget', async () => {
  const { budget, ready } = open(Buffer.concat(range(0, 300).map((n) => batch(n))))
  await ready()
  expect(budget.inflatedBytes).toBeGreaterThan(300 * KIB)
  expect(budget.inflatedBytes).toBeLessThanOrEqual(2000 * KIB)
})

describe('with a job that takes any codec', () => {
  test.each(javaLogs)('$name, written by Java, reads as it does without it', async ({ name }) => {
    // A last batch that compresses badly makes the log worth a job.
    const log = Buffer.concat([fixture(name), batch(40, 'lz4', 60 * KIB)])
    expect(summary(await readAhead(log, {}, onThreads))).toEqual(summary(drain(log)))
    expect(onThreads).toHaveBeenCalled()
  })

  test('batches that inflate more than the first still come out whole', async () => {
    const log = Buffer.concat(range(0, 60).map((n) => batch(n, 'lz4', (1 + (n % 20) ** 2) * KIB)))
    expect(summary(await readAhead(log, {}, onThreads))).toEqual(summary(drain(log)))
  })

  test('a damaged batch comes after the good ones before it', async () => {
    const log = Buffer.concat(
      range(0, 10).map((n) => (n === 5 ? reseal(batch(5, 'lz4').fill(0xff, 61, 80)) : batch(n, 'lz4'))),
    )
    const result = await readAhead(log, {}, onThreads)
    expect(result).toMatchObject({ records: { length: 5 }, error: { code: 'CORRUPT_BATCH', offset: 5n } })
  })

  test('a job that brings nothing back costs no record', async () => {
    const log = Buffer.concat(range(0, 100).map((n) => batch(n, 'lz4')))
    expect(
      summary(
        await readAhead(
          log,
          {},
          vi.fn(async () => undefined),
        ),
      ),
    ).toEqual(summary(drain(log)))
  })
})

test.each([
  ['a trickle', batch(0, 'gzip', 100), {}],
  ['a batch above the allowance', batch(0, 'gzip', 3000 * KIB), {}],
  ['another codec', batch(0, 'none'), {}],
  ['the user’s decoder', batch(0, 'gzip', 200 * KIB), { codecs: { gzip: zlib.gunzipSync } }],
])('leaves %s to read', async (_, log, settings) => {
  expect(summary(await readAhead(log, settings))).toEqual(summary(drain(log, {}, settings)))
  expect(gunzip).not.toHaveBeenCalled()
})

test('the limit on a batch holds for one that was inflated ahead', async () => {
  const result = await readAhead(batch(0, 'gzip', 100 * KIB), { maxInflatedBytes: KIB })
  expect(result).toMatchObject({ records: [], error: { code: 'BATCH_TOO_LARGE' } })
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
  expect(gunzip).toHaveBeenCalled()
  expect(result).toMatchObject({ records: [], error: { code: 'CORRUPT_BATCH' } })
})
