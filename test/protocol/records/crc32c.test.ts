import { randomBytes } from 'node:crypto'
import oracle from 'crc-32/crc32c.js'
import { describe, expect, test } from 'vitest'
import { runEnd, verifyRun } from '../../../src/protocol/records/crc32c.ts'
import { crc32c, encodeBatch } from '../../../src/protocol/records/index.ts'
import { Region } from '../../../src/protocol/records/region.ts'
import { drain, fixture, offsets, range, reseal } from './support.ts'

test('gives the standard check value', () => {
  expect(crc32c(Buffer.from('123456789'))).toBe(0xe3069283)
  expect(crc32c(new Uint8Array())).toBe(0)
})

test('agrees with crc-32 at every alignment, on both sides of each change of method', () => {
  const bytes = randomBytes(1_100_000)
  const chunkEdges = [8, 9, 10].flatMap((steps) => range(-33, 34).map((by) => steps * 16_384 + by))
  for (const length of [...range(0, 3500), ...chunkEdges, 1_000_003]) {
    const start = length % 11
    expect(crc32c(bytes, start, start + length), `${length} bytes`).toBe(
      oracle.buf(bytes.subarray(start, start + length)) >>> 0,
    )
  }
})

test.each([0x00, 0xff])('agrees with crc-32 on a long run of %i', (byte) => {
  const bytes = Buffer.alloc(50_000, byte)
  expect(crc32c(bytes)).toBe(oracle.buf(bytes) >>> 0)
})

describe('a run of batches', () => {
  /** One record each, sealed by crc-32. */
  const batchesOf = (sizes: number[]) =>
    sizes.map((size, n) =>
      reseal(encodeBatch({ baseOffset: BigInt(n), records: [{ value: Buffer.alloc(size, `${n}`) }] })),
    )

  // A failed run falls back on single checks, which would hide a fault here from any test that only reads.
  test('passes as a whole, at every length and alignment', () => {
    for (const size of [...range(0, 70), 5000, 60_000]) {
      const log = Buffer.concat([Buffer.alloc(size % 9), ...batchesOf([size, 3000, size, 1])])
      const region = new Region(log)
      expect([runEnd(region, size % 9), verifyRun(region, size % 9, log.length)]).toEqual([log.length, true])
    }
  })

  test('ends before a legacy message, a cut batch, or one that does not fit', () => {
    const [first, large] = batchesOf([4000, 130_000])
    for (const next of [fixture('v1-none'), first.subarray(0, -1), large]) {
      expect(runEnd(new Region(Buffer.concat([first, next])), 0)).toBe(first.length)
    }
  })

  test('with any bit flipped, gives the batches before the damaged one and then its error', () => {
    const batches = batchesOf([3, 1500, 40, 1500, 0])
    batches.forEach((batch, n) => {
      for (const at of range(17, batch.length)) {
        batch[at] ^= 1 << (at % 8)
        const { records, error } = drain(Buffer.concat(batches))
        batch[at] ^= 1 << (at % 8)
        expect([offsets(records), error?.code, error?.offset]).toEqual([range(0, n), 'CORRUPT_BATCH', BigInt(n)])
      }
    })
  })

  test('fails when every batch has the same damage', () => {
    const batches = batchesOf([2000, 2000, 2000, 2000])
    for (const batch of batches) batch[500] ^= 1
    expect(drain(Buffer.concat(batches))).toMatchObject({ records: [], error: { code: 'CORRUPT_BATCH' } })
  })

  test.each([0, 125, 126, 127, 299])('is followed by runs that are checked too (damage in batch %i)', (n) => {
    const batches = batchesOf(Array(300).fill(964))
    batches[n][500] ^= 1
    const { records, error } = drain(Buffer.concat(batches))
    expect([records.length, error?.code]).toEqual([n, 'CORRUPT_BATCH'])
  })
})
