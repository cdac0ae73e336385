import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { compressSync } from '../../../src/protocol/records/compression/compress.ts'
import { decodeBatches, encodeBatch } from '../../../src/protocol/records/index.ts'
import { writtenRecords } from '../../../src/protocol/records/record-encoder.ts'
import { numbers, randomFrom } from '../numbers.ts'

// That other clients read these too is shown in ../basics.ts.
const seeded = { seed: 20_270_102, numRuns: 150 }

/** Stretches of noise, and copies of earlier bytes at every kind of distance and length. */
function compressible(seed: number, length: number): Buffer {
  const random = randomFrom(seed)
  const upTo = (bits: number) => 1 + Math.floor(2 ** (random() * bits))
  const bytes = Buffer.alloc(length)
  for (let at = 0; at < length; ) {
    const distance = random() < 0.5 ? upTo(17) - 1 : Infinity
    for (const end = Math.min(length, at + upTo(11)); at < end; at++) bytes[at] = bytes[at - distance] ?? random() * 256
  }
  return bytes
}

describe.each(['snappy', 'lz4'] as const)('%s', (compression) => {
  const survives = (value: Buffer) =>
    decodeBatches(encodeBatch({ compression, records: [{ value }] }))[0].records[0].value!.equals(value)
  const sizeOf = (bytes: Buffer) => Buffer.concat(compressSync(compression, bytes)).length

  test('any bytes come back', () => {
    const lengths = fc.oneof(fc.nat(300), fc.integer({ min: 65_500, max: 65_560 }), fc.nat(200_000))
    fc.assert(
      fc.property(fc.nat(), lengths, (seed, length) => survives(compressible(seed, length))),
      seeded,
    )
  })

  test('runs of every length come back', () => {
    expect([...numbers(600), ...numbers(40, 65_505)].filter((length) => !survives(Buffer.alloc(length, 'a')))).toEqual(
      [],
    )
  })

  test('JSON shrinks to under a third, and noise grows by next to nothing', () => {
    const random = randomFrom(1)
    const json = Buffer.from(JSON.stringify(numbers(5000).map((id) => ({ id, status: 'shipped', total: id % 97 }))))
    expect(sizeOf(json)).toBeLessThan(json.length / 3)
    expect(sizeOf(Buffer.from(numbers(200_000).map(() => random() * 256)))).toBeLessThan(200_100)
  })
})

test('written records are taken apart with their timestamps', () => {
  const timestamps = fc.array(fc.integer({ min: 0, max: 2 ** 51 }), { minLength: 1, maxLength: 200, size: 'max' })
  fc.assert(
    fc.property(timestamps, (timestamps) => {
      const batch = encodeBatch({ records: timestamps.map((timestamp) => ({ timestamp, value: Buffer.of(7) })) })
      expect(
        Array.from(writtenRecords(batch.subarray(61)), ({ timestampDelta, body }) => [timestampDelta, ...body]),
      ).toEqual(timestamps.map((timestamp) => [timestamp - timestamps[0], 1, 2, 7, 0]))
    }),
    { ...seeded, numRuns: 30 },
  )
})
