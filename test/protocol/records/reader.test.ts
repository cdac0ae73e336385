import { deepStrictEqual } from 'node:assert'
import { describe, expect, test } from 'vitest'
import {
  type ConsumerRecord,
  decodeBatches,
  encodeBatch,
  scanBatches,
  utf8Slicer,
} from '../../../src/protocol/records/index.ts'
import {
  batchAround,
  drain,
  entries,
  fixture,
  javaLogs,
  offsets,
  range,
  readerOf,
  reseal,
  sample,
  TIME,
} from './support.ts'

const batch = (from: number, count: number, fields = {}) =>
  encodeBatch({
    baseOffset: BigInt(from),
    records: range(from, from + count).map((n) => ({ value: Buffer.from(`v${n}`) })),
    ...fields,
  })

describe.each(javaLogs)('$name, written by Java', ({ name, magic, count }) => {
  const log = fixture(name)

  test('reads every field', () => {
    const { records, reader, error } = drain(log)
    expect(error).toBeUndefined()
    expect(records).toStrictEqual(range(0, count).map((n) => sample(n, magic)))
    const position = { nextOffset: BigInt(count), leaderEpoch: magic === 2 ? 7 : -1 }
    expect(reader).toMatchObject({ ...position, bytesRead: log.length, sawTransactional: false })
    expect(scanBatches(log)).toEqual({
      ...position,
      wholeBytes: log.length,
      corrupt: false,
      compression: name.slice(3),
    })
    expect(
      decodeBatches(log).flatMap((decoded) => decoded.records.map((r) => decoded.baseOffset + BigInt(r.offsetDelta))),
    ).toEqual(range(0, count).map(BigInt))
  })

  test('resumes at any offset, and never moves backwards', () => {
    for (const from of range(0, count + 3)) {
      const { records, reader } = drain(log, { fromOffset: BigInt(from) })
      expect(offsets(records)).toEqual(range(Math.min(from, count), count))
      expect(reader.nextOffset).toBe(BigInt(Math.max(from, count)))
    }
  })

  test('takes a cut at any byte for the end of the fetch', () => {
    const ends = new Map<number, number>()
    let end = 0
    for (const entry of entries(log)) ends.set((end += entry.length), Number(scanBatches(entry).nextOffset))
    let whole = 0
    for (const length of range(0, log.length)) {
      if (ends.has(length)) whole = length
      const cut = log.subarray(0, length)
      const { records, reader, error } = drain(cut)
      const scan = scanBatches(cut)
      expect([error, records.length, reader.bytesRead, scan.wholeBytes, scan.nextOffset, scan.corrupt]).toEqual([
        undefined,
        ends.get(whole) ?? 0,
        whole,
        whole,
        BigInt(ends.get(whole) ?? -1),
        false,
      ])
    }
  })

  test.each([
    [1, Infinity],
    [7, Infinity],
    [Infinity, 1],
    [Infinity, 100],
  ])('splits batches at %d records or %d bytes, and can go on or go back from any split', (maxRecords, maxBytes) => {
    const records: ConsumerRecord[] = []
    for (let reader = readerOf(log), turn = 0; !reader.done; turn++) {
      const reopen = reader.bookmark()
      const [out, again] = [[], []] as ConsumerRecord[][]
      reader.read(out, maxRecords, maxBytes)
      expect(out.length).toBeLessThanOrEqual(maxRecords === Infinity ? 9 : maxRecords)
      expect(reader.nextOffset).toBe(out.at(-1).offset + 1n)
      for (const other = reopen(); again.length < out.length; ) other.read(again, out.length, Infinity)
      deepStrictEqual(again, out)
      records.push(...out)
      if (turn % 3 > 0) reader = reader.resumeOn(Buffer.from(log), turn % 3 === 1)
    }
    deepStrictEqual(
      records,
      range(0, count).map((n) => sample(n, magic)),
    )
  })

  test('gives slicers the fields that are not null', () => {
    const out: ConsumerRecord<unknown, unknown>[] = []
    readerOf(log).read(out, Infinity, Infinity, utf8Slicer, utf8Slicer)
    const text = (n: number) => [sample(n).key?.toString() ?? null, sample(n).value?.toString() ?? null]
    expect(out.map(({ key, value }) => [key, value])).toEqual(range(0, count).map(text))
  })
})

test('follows a log that changes format and codec, and leaves earlier records as they were', () => {
  const log = Buffer.concat([
    entries(fixture('v0-lz4'))[0],
    entries(fixture('v1-snappy'))[1],
    entries(fixture('v2-lz4'))[2],
  ])
  const { records } = drain(log)
  for (const { name } of javaLogs) drain(fixture(name))
  expect(records).toStrictEqual(range(0, 40).map((n) => sample(n, n < 20 ? 0 : n < 30 ? 1 : 2)))
})

test('keeps inner offsets when a magic 1 wrapper has offset 0', () => {
  const [wrapper] = entries(fixture('v1-gzip'))
  wrapper.writeBigInt64BE(0n)
  const { records, reader } = drain(wrapper)
  expect([offsets(records), reader.nextOffset]).toEqual([range(0, 20), 20n])
})

describe('compaction', () => {
  test('holes, a removed tail, a delete horizon and an empty batch, as the log cleaner leaves them', () => {
    const log = fixture('compacted')
    expect(log.readInt16BE(21) & 0x40).toBe(0x40)
    const { records, reader } = drain(log)
    expect(records).toStrictEqual([1, 2, 5].map((n) => sample(n)))
    expect(reader.nextOffset).toBe(20n)
    expect(drain(entries(log)[0], { fromOffset: 7n })).toMatchObject({ records: [], reader: { nextOffset: 10n } })
  })

  test('passes a row of empty batches, control and compressed ones too', () => {
    const log = Buffer.concat([
      batch(0, 0, { lastOffsetDelta: 99_999 }),
      batch(100_000, 0, { control: true, transactional: true, producerId: 1n }),
      batchAround([], { count: 0, codec: 3, baseOffset: 100_001n }),
    ])
    const aborted = [{ producerId: 1n, firstOffset: 0n }]
    expect(drain(log, { aborted })).toMatchObject({ error: undefined, records: [], reader: { nextOffset: 100_002n } })
  })
})

describe('transactions', () => {
  const log = fixture('transactions')
  const aborted = [
    { producerId: 2n, firstOffset: 11n },
    { producerId: 1n, firstOffset: 0n },
  ]

  test('read_committed drops aborted records, and keeps the same producer’s committed ones', () => {
    for (const from of range(0, 7)) {
      const { records, reader } = drain(log, { aborted, fromOffset: BigInt(from) })
      expect(offsets(records)).toEqual([2, 3, 4, 7, 8].filter((offset) => offset >= from))
      expect(reader).toMatchObject({ nextOffset: 14n, sawTransactional: true })
    }
  })

  test('a reader that is made anew still knows which transactions are aborted', () => {
    const records: ConsumerRecord[] = []
    for (let reader = readerOf(log, { aborted }); !reader.done; reader = reader.bookmark()()) {
      reader.read(records, records.length + 1, 1)
    }
    expect(offsets(records)).toEqual([2, 3, 4, 7, 8])
  })

  test('drops the rest of a transaction that began before the response', () => {
    expect(offsets(drain(Buffer.concat(entries(log).slice(3)), { aborted, fromOffset: 5n }).records)).toEqual([7, 8])
  })

  test('drops two aborted transactions of one producer', () => {
    const [, , , data, marker] = entries(log)
    const at = (entry: Buffer, offset: number) => Buffer.from(entry).fill(offset, 7, 8)
    const twice = Buffer.concat([at(data, 0), at(marker, 1), at(data, 2), at(marker, 3), at(data, 4)])
    expect(
      offsets(drain(twice, { aborted: [0n, 2n].map((firstOffset) => ({ producerId: 1n, firstOffset })) }).records),
    ).toEqual([4])
  })

  test.each([undefined, null, []])('hides only the markers when the aborted list is %j', (list) => {
    expect(offsets(drain(log, { aborted: list }).records)).toEqual([0, 1, 2, 3, 4, 5, 7, 8, 11, 12])
  })

  test('decodeBatches shows the markers', () => {
    const markers = decodeBatches(log).filter(({ control }) => control)
    expect(markers.map(({ producerId, records }) => [producerId, records[0].key?.readInt16BE(2)])).toEqual([
      [1n, 0],
      [2n, 1],
      [1n, 1],
      [2n, 0],
    ])
  })
})

describe('how much one call reads', () => {
  const log = Buffer.concat([
    batch(0, 3, { leaderEpoch: 1 }),
    batch(3, 3, { leaderEpoch: 1 }),
    batch(6, 3, { leaderEpoch: 2 }),
  ])

  test.each([
    [3, Infinity, 3],
    [5, Infinity, 3],
    [6, Infinity, 6],
    [Infinity, 50, 3],
    [Infinity, Infinity, 6],
  ])('maxRecords %d and maxBytes %d give %d records, all of one leader epoch', (maxRecords, maxBytes, count) => {
    const reader = readerOf(log)
    const out: ConsumerRecord[] = []
    expect(reader.read(out, maxRecords, maxBytes)).toBe(reader.bytesRead)
    expect([out.length, reader.nextOffset, reader.leaderEpoch, reader.done]).toEqual([count, BigInt(count), 1, false])
  })

  test('counts inflated bytes', () => {
    const zeros = encodeBatch({ compression: 'gzip', records: [{ value: Buffer.alloc(100_000) }] })
    expect(readerOf(zeros).read([], 1, 1)).toBeGreaterThan(100_000)
  })
})

describe('a bad batch', () => {
  const flipped = batch(2, 2)
  flipped[flipped.length - 2] ^= 1
  const log = Buffer.concat([batch(0, 2), flipped, batch(4, 2)])

  test('comes after the good records before it, is never passed, and says how to step over it', () => {
    const reader = readerOf(log)
    const out: ConsumerRecord[] = []
    reader.read(out, Infinity, Infinity)
    for (const _ of range(0, 2)) {
      expect(() => reader.read(out, Infinity, Infinity)).toThrow(
        expect.objectContaining({
          code: 'CORRUPT_BATCH',
          topic: 'orders',
          partition: 3,
          offset: 2n,
          message: expect.stringMatching(/checksum.*seek.*offset 4/),
        }),
      )
    }
    expect([offsets(out), reader.nextOffset, reader.done]).toEqual([[0, 1], 2n, false])
  })

  test('goes unnoticed only with checkCrc off', () => {
    expect(drain(log, {}, { checkCrc: false }).records).toHaveLength(6)
  })

  test.each([
    ['a negative length', 8, 0xff],
    ['a length below any header', 11, 20],
    ['an unknown magic', 16, 3],
  ])('with %s stops the scan and the reader', (_, at, byte) => {
    const first = batch(0, 2)
    const bytes = Buffer.concat([first, batch(2, 2).fill(byte, at, at + 1)])
    expect(scanBatches(bytes)).toMatchObject({ corrupt: true, wholeBytes: first.length, nextOffset: 2n })
    expect(drain(bytes)).toMatchObject({ records: { length: 2 }, error: { code: 'CORRUPT_BATCH', offset: 2n } })
  })

  test('leaves none of its records behind when only its end is wrong', () => {
    const { records, error } = drain(Buffer.concat([batch(0, 2), reseal(Buffer.concat([batch(2, 5), Buffer.of(0)]))]))
    expect([offsets(records), error?.code]).toEqual([[0, 1], 'CORRUPT_BATCH'])
  })
})

describe('slicers', () => {
  const log = Buffer.concat([batch(0, 2), batch(2, 2)])

  test('one that throws leaves the reader in front of its batch, to be read another way', () => {
    const failure = new RangeError('not my format')
    const slicer = (bytes: Buffer, start: number, end: number) => {
      if (utf8Slicer(bytes, start, end) === 'v3') throw failure
    }
    const reader = readerOf(log)
    const out: ConsumerRecord[] = []
    reader.read(out, Infinity, Infinity, undefined, slicer)
    expect(() => reader.read(out, Infinity, Infinity, undefined, slicer)).toThrow(failure)
    expect(offsets(out)).toEqual([0, 1])
    reader.read(out, Infinity, Infinity)
    expect(offsets(out)).toEqual([0, 1, 2, 3])
  })

  test('one may itself decode batches', () => {
    const out: ConsumerRecord[] = []
    readerOf(fixture('v2-snappy')).read(out, Infinity, Infinity, undefined, (bytes, start, end) => {
      drain(fixture('v2-lz4'))
      return bytes.subarray(start, end)
    })
    expect(out).toStrictEqual(range(0, 40).map((n) => sample(n)))
  })
})

test.each([2n ** 31n - 2n, 2n ** 32n - 2n, 2n ** 53n - 1n, 2n ** 63n - 6n])('offsets from %d are exact', (base) => {
  const log = encodeBatch({ baseOffset: base, records: range(0, 5).map(() => ({ timestamp: TIME })) })
  const { records, reader } = drain(log, { fromOffset: base + 3n })
  expect(records.map(({ offset }) => offset)).toEqual([base + 3n, base + 4n])
  expect([reader.nextOffset, scanBatches(log).nextOffset]).toEqual([base + 5n, base + 5n])
  expect(drain(log).records).toHaveLength(5)
})
