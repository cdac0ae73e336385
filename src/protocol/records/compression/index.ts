import { messageOf } from '../../../errors.ts'
import { BadBatch, corrupt, inflatesPast, MAX_INFLATED_BYTES } from '../bad-batch.ts'
import { COMPRESSIONS } from '../layout.ts'
import { type Region, type Span, spanOf } from '../region.ts'
import type { DecodeSettings } from '../types.ts'
import { inflateGzip } from './gzip.ts'
import { inflateLz4 } from './lz4.ts'
import { inflateSnappy } from './snappy.ts'
import { lasting } from './workspace.ts'
import { inflateZstd } from './zstd.ts'

/** In the order of `COMPRESSIONS`. */
const BUILT_IN = [undefined, inflateGzip, inflateSnappy, inflateLz4, inflateZstd]

/** With the built-in decoder. The result is valid only until the next call. */
export function inflateBriefly(codec: number, source: Region, start: number, end: number, maxBytes: number): Buffer {
  return BUILT_IN[codec]!(source, start, end, maxBytes)
}

/** Inflates `source[start..end)` into memory that is never written again. Throws only `BadBatch`. */
export function inflate(codec: number, source: Region, start: number, end: number, settings: DecodeSettings): Span {
  const name = COMPRESSIONS[codec]
  if (name === undefined || name === 'none') {
    throw new BadBatch('UNSUPPORTED_CODEC', `uses compression type ${codec}, which is not gzip, snappy, LZ4 or zstd`)
  }
  const maxBytes = settings.maxInflatedBytes ?? MAX_INFLATED_BYTES
  const custom = settings.codecs?.[name]
  try {
    if (custom === undefined) return spanOf(lasting(inflateBriefly(codec, source, start, end, maxBytes)))
    const bytes = custom(source.slice(start, end))
    if (!ArrayBuffer.isView(bytes)) {
      throw new BadBatch('UNSUPPORTED_CODEC', `needs codecs.${name}, which must return a Uint8Array, synchronously`)
    }
    if (bytes.length > maxBytes) throw inflatesPast(maxBytes)
    // A copy, since a WebAssembly decoder may give a view of memory that its next call reuses.
    return spanOf(Buffer.from(bytes))
  } catch (cause) {
    if (cause instanceof BadBatch) throw cause
    if ((cause as NodeJS.ErrnoException | null)?.code === 'ERR_BUFFER_TOO_LARGE') throw inflatesPast(maxBytes)
    throw corrupt(`its ${name} data does not inflate (${messageOf(cause)})`, { cause })
  }
}
