import { promisify } from 'node:util'
import zlib from 'node:zlib'
import { OdradekError } from '../../../errors.ts'
import type { CodecName } from '../types.ts'
import { compressLz4 } from './lz4-encode.ts'
import { compressSnappy } from './snappy-encode.ts'

/** Node has these from 22.15. */
interface Zstd {
  zstdCompress(bytes: Uint8Array, options: object, done: (error: Error | null, result: Buffer) => void): void
  zstdCompressSync(bytes: Uint8Array): Buffer
}

const zstd = 'zstdCompress' in zlib ? (zlib as unknown as Zstd) : undefined

/** For less than this, the thread pool only adds latency. */
const MIN_POOL_BYTES = 16 * 1024

export function canCompress(codec: CodecName): boolean {
  return codec !== 'zstd' || zstd !== undefined
}

export function lacksZstd(): OdradekError {
  const message = 'This Node.js cannot write zstd: use Node.js 22.15 or later, or pass an encoder as codecs.zstd'
  return new OdradekError('UNSUPPORTED_CODEC', message)
}

/** The compressed bytes, in pieces. */
export function compressSync(codec: CodecName, bytes: Uint8Array): Uint8Array[] {
  if (codec === 'lz4') return compressLz4(bytes)
  if (codec === 'snappy') return compressSnappy(bytes)
  if (codec === 'gzip') return [zlib.gzipSync(bytes)]
  if (!zstd) throw lacksZstd()
  return [zstd.zstdCompressSync(bytes)]
}

/** As `compressSync`, but gzip and zstd work on Node's thread pool where that pays. */
export async function compress(codec: CodecName, bytes: Uint8Array): Promise<Uint8Array[]> {
  const inPool = codec === 'gzip' ? zlib.gzip : codec === 'zstd' ? zstd?.zstdCompress : undefined
  if (!inPool || bytes.length < MIN_POOL_BYTES) return compressSync(codec, bytes)
  // Each chunk of output is a trip to the pool and back.
  return [await promisify(inPool as Zstd['zstdCompress'])(bytes, { chunkSize: bytes.length >> 1 })]
}
