import { BatchReader, type BatchSource, type DecodeSettings } from '../protocol/records/index.ts'
import type { Frame, FramedChunk } from './budget.ts'

/** What one response holds for one partition, still as bytes: records are made only when they are about to be taken. */
export class Chunk implements FramedChunk {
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

  detach(): void {
    // Batches already read are copied too: their markers say which aborted transactions have ended.
    this.bytes = Buffer.from(this.bytes)
    this.reader = new BatchReader(this.bytes, { ...this.#source, fromOffset: this.reader.nextOffset }, this.#settings)
  }
}
