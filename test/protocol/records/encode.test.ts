import fc from 'fast-check'
import Long from 'long'
import { expect, test } from 'vitest'
import { type ConsumerRecord, decodeBatches, encodeBatch, jsonSlicer } from '../../../src/protocol/records/index.ts'
import { batchAround, drain, entries, fixture, hasZstd, range, readerOf } from './support.ts'

const seeded = { seed: 20_270_102, numRuns: 300 }
const bytes = fc.option(fc.uint8Array({ maxLength: 200, size: 'max' }).map((array) => Buffer.from(array)))
const timestamps = fc.integer({ min: -(2 ** 51), max: 2 ** 51 })

/** A zigzag varint by way of `long`. */
function varlong(value: number): number[] {
  const long = Long.fromNumber(value)
  let rest = long.shiftLeft(1).xor(long.shiftRight(63)).toUnsigned()
  const out: number[] = []
  for (; rest.greaterThan(127); rest = rest.shiftRightUnsigned(7)) out.push((rest.low & 127) | 128)
  return [...out, rest.low]
}

test('writes the bytes that Java writes', () => {
  for (const entry of [entries(fixture('v2-none'))[0], ...entries(fixture('transactions'))]) {
    expect(encodeBatch(decodeBatches(entry)[0]).toString('hex')).toBe(entry.toString('hex'))
  }
})

test('timestamp deltas agree with long in both directions', () => {
  fc.assert(
    fc.property(timestamps, timestamps, (base, timestamp) => {
      const fields = [0, ...varlong(timestamp - base), 2, 1, 1, 0]
      const batch = encodeBatch({ records: [{ timestamp: base }, { timestamp }] })
      expect([...batch.subarray(27, 35)]).toEqual(Long.fromNumber(base).toBytesBE())
      expect([...batch.subarray(61 + 7)]).toEqual([...varlong(fields.length), ...fields])
      expect(drain(batch).records.map((record) => record.timestamp)).toEqual([base, timestamp])
    }),
    seeded,
  )
})

test('reads varints that are padded', () => {
  const { records } = drain(batchAround([0x94, 0x80, 0x80, 0x80, 0, 0, 0, 0, 1, 0x82, 0x80, 0, 42, 0x80, 0]))
  expect(records).toMatchObject([{ key: null, value: Buffer.of(42), headers: [] }])
})

test('any records come back as they went in', () => {
  const key = fc.oneof(fc.constantFrom('', '__proto__', 'constructor'), fc.string({ unit: 'grapheme', maxLength: 30 }))
  const headers = fc.array(fc.record({ key, value: bytes }), { maxLength: 3 })
  const records = fc.array(fc.record({ timestamp: timestamps, key: bytes, value: bytes, headers }))
  const compression = fc.constantFrom('none', 'gzip', 'snappy', 'lz4', hasZstd ? 'zstd' : 'none')
  fc.assert(
    fc.property(records, compression, (records, compression) => {
      expect(decodeBatches(encodeBatch({ records, compression }))).toMatchObject([{ records, compression }])
    }),
    { ...seeded, numRuns: 80 },
  )
})

test('header keys that differ in any one byte are told apart', () => {
  const keys = range(1, 70).flatMap((length) =>
    range(0, length).flatMap((at) => ['k'.repeat(length), `${'k'.repeat(at)}j${'k'.repeat(length - at - 1)}`]),
  )
  const batch = encodeBatch({ records: [{ headers: [...keys, ...keys].map((key) => ({ key, value: null })) }] })
  expect(drain(batch).records[0].headers.map(({ key }) => key)).toEqual([...keys, ...keys])
})

test('jsonSlicer is JSON.parse of the UTF-8 text', () => {
  const texts = fc.array(fc.oneof(fc.json({ stringUnit: 'grapheme' }), fc.json()), { minLength: 150, maxLength: 300 })
  fc.assert(
    fc.property(texts, (texts) => {
      const records = texts.map((text) => ({ key: Buffer.from(text), value: Buffer.from(`${' '.repeat(99)}${text}`) }))
      const out: ConsumerRecord<unknown, unknown>[] = []
      readerOf(encodeBatch({ records })).read(out, Infinity, Infinity, jsonSlicer, jsonSlicer)
      expect(out.map(({ key, value }) => [key, value])).toEqual(
        texts.map((text) => [JSON.parse(text), JSON.parse(text)]),
      )
    }),
    { ...seeded, numRuns: 10 },
  )
})

test('refuses what it cannot write', () => {
  expect(() => encodeBatch({ records: [{ timestamp: Number.NaN }] })).toThrow(
    expect.objectContaining({ code: 'INVALID_MESSAGE' }),
  )
})
