import type { BatchText } from './text.ts'

/** A header of a record that was read. */
export interface Header {
  key: string
  value: Buffer | null
}

/** Whether the producer or the broker set the timestamp. */
export type TimestampType = 'CreateTime' | 'LogAppendTime' | 'NoTimestampType'

/** A record that was read. A `Buffer` in it shares memory with other records, so copy one that you keep. */
export interface ConsumerRecord<K = Buffer, V = Buffer> {
  topic: string
  partition: number
  offset: bigint
  /** Milliseconds since the epoch, or -1 if the record has none. */
  timestamp: number
  timestampType: TimestampType
  key: K | null
  value: V | null
  /** In the producer's order. A key may repeat. */
  headers: readonly Header[]
}

/** Deserializes `bytes[start..end)` in place, with no `Buffer` in between. `batch` is for `jsonSlicer`. */
export type Slicer = (bytes: Buffer, start: number, end: number, batch?: BatchText) => unknown

export type CodecName = 'gzip' | 'snappy' | 'lz4' | 'zstd'

/** Synchronous decompressors that replace the built-in ones. */
export type Codecs = Partial<Record<CodecName, (compressed: Buffer) => Uint8Array>>

export interface DecodeSettings {
  checkCrc: boolean
  codecs?: Codecs
  /** Defaults to `MAX_INFLATED_BYTES`. */
  maxInflatedBytes?: number
}

export interface AbortedTransaction {
  producerId: bigint
  firstOffset: bigint
}

export interface BatchSource {
  topic: string
  partition: number
  /** Records below this offset are skipped. */
  fromOffset: bigint
  /** The response's list under read_committed (null or empty if it has none); undefined under read_uncommitted. */
  aborted?: readonly AbortedTransaction[] | null
  /** The checksums of the batches in so many first bytes are known to match. */
  verifiedBytes?: number
  /** Ends the message about a bad batch, for a reader that cannot seek. */
  advice?: string
}
