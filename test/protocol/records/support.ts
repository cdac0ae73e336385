import { readFileSync } from 'node:fs'
import zlib from 'node:zlib'
import crc32c from 'crc-32/crc32c.js'
import { OdradekError } from '../../../src/errors.ts'
import {
  BatchReader,
  type BatchSource,
  type ConsumerRecord,
  type DecodeSettings,
  encodeBatch,
} from '../../../src/protocol/records/index.ts'

export const TIME = 1_700_000_000_000
export const CODEC_IDS = { none: 0, gzip: 1, snappy: 2, lz4: 3, zstd: 4 }
export const hasZstd = 'zstdCompressSync' in zlib

export const fixture = (name: string) => readFileSync(new URL(`fixtures/${name}.bin`, import.meta.url))
export const range = (from: number, to: number) => Array.from({ length: to - from }, (_, i) => from + i)
export const offsets = (records: ConsumerRecord<unknown, unknown>[]) => records.map(({ offset }) => Number(offset))

/** The logs that Fixtures.java wrote in each format and codec, as far as this Node can read them. */
export const javaLogs = [0, 1, 2].flatMap((magic) =>
  Object.keys(CODEC_IDS)
    .filter((codec) => codec !== 'zstd' || (magic === 2 && hasZstd))
    .map((codec) => ({ name: `v${magic}-${codec}`, magic, count: codec === 'none' ? 30 : 40 })),
)

/** Record n of Fixtures.java. The first nine hold each pairing of a null, empty and filled key and value. */
export function sample(n: number, magic = 2): ConsumerRecord {
  const part = (kind: number, text: string) => (kind === 0 ? null : Buffer.from(kind === 1 ? '' : text))
  const appendTime = n >= 20 && n < 30
  return {
    topic: 'orders',
    partition: 3,
    offset: BigInt(n),
    timestamp: magic === 0 ? -1 : appendTime ? TIME + 777 : TIME + (n % 2 === 0 ? n : -n) * 1000,
    timestampType: magic === 0 ? 'NoTimestampType' : appendTime ? 'LogAppendTime' : 'CreateTime',
    key: part(n % 3, `key-${n}`),
    value: part(Math.floor(n / 3) % 3, `{"n":${n},"text":"naïve"}`.repeat(n === 35 ? 3000 : 1)),
    headers:
      magic < 2 || n % 4 !== 3
        ? []
        : [
            { key: 'a', value: part(2, `h${n}`) },
            { key: 'é', value: null },
            { key: 'a', value: part(1, '') },
          ],
  }
}

/** What generate.ts gives the command-line compressors: noise, then runs of every short period, over several blocks. */
export function payload(): Buffer {
  const noise = Buffer.from(range(0, 700).map((i) => Math.imul(i * i + 1, 0x9e3779b1) >>> 24))
  const runs = range(1, 41).map((period) => Buffer.alloc(period * period * 7, noise.subarray(period * 9, period * 10)))
  return Buffer.concat([noise, ...runs, noise])
}

export function readerOf(bytes: Buffer, source: Partial<BatchSource> = {}, settings: Partial<DecodeSettings> = {}) {
  return new BatchReader(
    bytes,
    { topic: 'orders', partition: 3, fromOffset: 0n, ...source },
    { checkCrc: true, ...settings },
  )
}

/** Reads to the end or the first coded error. Any other error fails the test. */
export function drain(...args: Parameters<typeof readerOf>) {
  const reader = readerOf(...args)
  const records: ConsumerRecord[] = []
  try {
    while (!reader.done) reader.read(records, Infinity, Infinity)
    return { reader, records, error: undefined }
  } catch (error) {
    if (!(error instanceof OdradekError)) throw error
    return { reader, records, error }
  }
}

/** Views of the entries of a sound log. */
export function entries(log: Buffer): Buffer[] {
  if (log.length === 0) return []
  const size = 12 + log.readInt32BE(8)
  return [log.subarray(0, size), ...entries(log.subarray(size))]
}

/** Makes an entry's length and checksum fit its bytes, in place. */
export function reseal(entry: Buffer): Buffer {
  entry.writeInt32BE(entry.length - 12, 8)
  if (entry[16] === 2) entry.writeInt32BE(crc32c.buf(entry.subarray(21)), 17)
  else entry.writeUInt32BE(zlib.crc32(entry.subarray(16)), 12)
  return entry
}

/** A sealed batch around any bytes. */
export function batchAround(body: Uint8Array | number[], { count = 1, codec = 0, baseOffset = 0n } = {}): Buffer {
  const header = encodeBatch({ baseOffset, lastOffsetDelta: Math.max(count - 1, 0), records: [] })
  header.writeInt16BE(codec, 21)
  header.writeInt32BE(count, 57)
  return reseal(Buffer.concat([header, Buffer.from(body)]))
}

export function uint32LE(value: number): Buffer {
  return Buffer.from(new Uint8Array([value, value >>> 8, value >>> 16, value >>> 24]))
}

export function uvarint(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) | 128, ...uvarint(Math.floor(value / 128))]
}
