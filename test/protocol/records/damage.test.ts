import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { OdradekError } from '../../../src/errors.ts'
import { decodeBatches, encodeBatch, MAX_BATCH_ITEMS, scanBatches } from '../../../src/protocol/records/index.ts'
import { batchAround, drain, entries, fixture, javaLogs, range, reseal, uvarint } from './support.ts'

const seeded = { seed: 20_270_102, numRuns: 400 }
const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 0x7f, 0x80, 0xff))
const aborted = [{ producerId: 1n, firstOffset: 0n }]

/** Whatever the bytes: records in order and within the position, or a coded error. */
function expectSane(log: Buffer, checkCrc: boolean) {
  const { records, reader, error } = drain(log, { aborted }, { checkCrc })
  const positions = [-1n, ...records.map(({ offset }) => offset), reader.nextOffset]
  expect(positions.every((offset, i) => i === 0 || offset > positions[i - 1])).toBe(true)
  expect([undefined, 'CORRUPT_BATCH', 'BATCH_TOO_LARGE', 'UNSUPPORTED_CODEC']).toContain(error?.code)
  const scan = scanBatches(log)
  if (error === undefined) expect(scan).toMatchObject({ wholeBytes: reader.bytesRead, corrupt: false })
  try {
    decodeBatches(log, { checkCrc })
  } catch (thrown) {
    expect(thrown).toBeInstanceOf(OdradekError)
  }
}

describe.each([...javaLogs.map(({ name }) => name), 'transactions', 'compacted'])('%s', (name) => {
  const log = fixture(name)

  test('a flipped bit under the checksum is always caught', () => {
    const [entry] = entries(log)
    for (const at of range(17, entry.length)) {
      const flipped = Buffer.from(entry)
      flipped[at] ^= 1 << (at % 8)
      expect(drain(flipped)).toMatchObject({ records: [], error: { code: 'CORRUPT_BATCH' } })
    }
  })

  test('changed bytes, with the checksum repaired or ignored, do no harm', () => {
    const position = fc.oneof(fc.nat(log.length - 1), fc.nat(80))
    fc.assert(
      fc.property(fc.array(fc.tuple(position, byte), { minLength: 1, maxLength: 4 }), (changes) => {
        const changed = Buffer.from(log)
        const parts = entries(changed)
        for (const [at, value] of changes) changed[at] = value
        expectSane(changed, false)
        parts.forEach(reseal)
        expectSane(changed, true)
      }),
      seeded,
    )
  })

  test('an entry that is shortened and resealed is refused', () => {
    const [entry] = entries(log)
    for (const length of range(21, entry.length)) {
      expect(drain(reseal(Buffer.from(entry.subarray(0, length)))), `${length}`).toMatchObject({
        records: [],
        error: { code: 'CORRUPT_BATCH' },
      })
    }
  })
})

test('random bytes do no harm, as a log or as the body of a batch', () => {
  fc.assert(
    fc.property(
      fc.array(fc.oneof(byte, fc.nat(12)), { maxLength: 90, size: 'max' }),
      fc.nat(4),
      fc.nat(3),
      (bytes, codec, count) => {
        expectSane(Buffer.from(bytes), false)
        expectSane(batchAround(bytes, { codec, count }), true)
      },
    ),
    { ...seeded, numRuns: 3000 },
  )
})

describe('counts and lengths', () => {
  const HUGE = uvarint(2 * (2 ** 31 - 1))
  const record = (...fields: number[]) => [...uvarint(2 * fields.length), ...fields]
  const empty = (delta: number) => record(0, 0, 2 * delta, 1, 1, 0)

  test('the well-formed case passes', () => {
    expect(drain(batchAround([...empty(0), ...empty(1)], { count: 2 })).records).toHaveLength(2)
  })

  test.each([
    ['a negative count', empty(0), -1],
    ['a huge count', empty(0), 2 ** 31 - 1],
    ['more records than the count', [...empty(0), ...empty(1)], 1],
    ['fewer records than the count', record(0, 0, 0, 1, 16, ...range(0, 8), 0), 2],
    ['a repeated offset', [...empty(0), ...empty(0)], 2],
    ['an offset past the header’s last', empty(1), 1],
    ['a negative record length', [1, 0, 0, 0, 1, 1, 0], 1],
    ['a record longer than its fields', record(0, 0, 0, 1, 1, 0, 0), 1],
    ['a huge key', record(0, 0, 0, ...HUGE, 1, 0), 1],
    ['a huge header count', record(0, 0, 0, 1, 1, ...HUGE), 1],
    ['a negative header count', record(0, 0, 0, 1, 1, 1), 1],
    ['a null header key', record(0, 0, 0, 1, 1, 2, 1, 1), 1],
    ['a huge header value', record(0, 0, 0, 1, 1, 2, 0, ...HUGE), 1],
    ['a varint without end', record(0, ...Array(11).fill(0x80), 0, 0, 1, 1, 0), 1],
  ])('%s is corrupt', (_, body, count) => {
    // The batch after it must not be read into.
    const log = Buffer.concat([batchAround(body, { count }), batchAround(empty(0), { baseOffset: 9n })])
    expect(drain(log)).toMatchObject({ records: [], error: { code: 'CORRUPT_BATCH' } })
  })

  test.each([-1n, 2n ** 63n - 1n])('base offset %d is corrupt', (baseOffset) => {
    expect(drain(encodeBatch({ baseOffset, records: [{}] })).error?.code).toBe('CORRUPT_BATCH')
  })

  test('a small batch cannot ask for millions of objects', () => {
    const fields = Buffer.concat([
      Buffer.from([0, 0, 0, 1, 1, ...uvarint(2 * MAX_BATCH_ITEMS)]),
      Buffer.alloc(2 * MAX_BATCH_ITEMS),
    ])
    const body = gzipSync(Buffer.concat([Buffer.from(uvarint(2 * fields.length)), fields]))
    expect(drain(batchAround(body, { codec: 1 })).error?.code).toBe('BATCH_TOO_LARGE')
  })
})

test('a legacy wrapper may not hold a wrapper', () => {
  const [inner] = entries(fixture('v1-gzip'))
  const value = gzipSync(inner)
  const outer = Buffer.concat([inner.subarray(0, 34), value])
  outer.writeInt32BE(value.length, 30)
  expect(drain(reseal(outer)).error?.message).toContain('nested')
})
