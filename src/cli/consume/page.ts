import type { ConsumerRecord } from '../../protocol/records/index.ts'
import type { Format } from '../reading/formats.ts'

const NEWLINE = 10
/** Handing a write to another thread costs as much as printing a few hundred kilobytes, so writes should be large. */
const PAGE_BYTES = 2 * 2 ** 20

/** Lines that are waiting to be written, in a buffer that is used again. */
export class Page {
  records = 0
  readonly #format: Format
  #buffer = Buffer.allocUnsafeSlow(2 * PAGE_BYTES)
  #end = 0

  constructor(format: Format) {
    this.#format = format
  }

  /** A slow reader gets smaller pages, so that little is left to write after Ctrl-C. */
  isFull(pieceBytes: number): boolean {
    return this.#end >= Math.min(PAGE_BYTES, pieceBytes)
  }

  add(records: readonly ConsumerRecord[]): void {
    let buffer = this.#buffer
    let end = this.#end
    for (const record of records) {
      const line = this.#format(record)
      const needed = end + (typeof line === 'string' ? Buffer.byteLength(line) : line.length) + 1
      if (needed > buffer.length) {
        this.#buffer = Buffer.allocUnsafeSlow(Math.max(needed, 2 * buffer.length))
        buffer.copy(this.#buffer, 0, 0, end)
        buffer = this.#buffer
      }
      if (typeof line === 'string') buffer.write(line, end)
      else buffer.set(line, end)
      buffer[needed - 1] = NEWLINE
      end = needed
    }
    this.#end = end
    this.records += records.length
  }

  /** Empties the page. The next `add` overwrites these bytes. */
  take(): Buffer {
    const bytes = this.#buffer.subarray(0, this.#end)
    this.#end = this.records = 0
    return bytes
  }
}
