import { BatchReader, type BatchSource, type DecodeSettings } from '../protocol/records/index.ts'

/** The bytes of one fetch response. They stay in memory until the last of its chunks has been read. */
export interface Frame {
  readonly chunks: Chunk[]
  readonly size: number
}

/** What one response holds for one partition, still as bytes: records are made only when they are about to be taken. */
export class Chunk {
  frame: Frame
  bytes: Buffer
  reader: BatchReader
  readonly #source: BatchSource
  readonly #settings: DecodeSettings

  constructor(frame: Frame, bytes: Buffer, source: BatchSource, settings: DecodeSettings) {
    this.frame = frame
    this.bytes = bytes
    this.reader = new BatchReader(bytes, source, settings)
    this.#source = source
    this.#settings = settings
  }

  /** Moves to a copy of its bytes. */
  detach(): void {
    // Batches already read are copied too: their markers say which aborted transactions have ended.
    this.bytes = Buffer.from(this.bytes)
    this.frame = { chunks: [], size: this.bytes.length }
    this.reader = new BatchReader(this.bytes, { ...this.#source, fromOffset: this.reader.nextOffset }, this.#settings)
  }
}
