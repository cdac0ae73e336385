import type { Region } from './region.ts'

/** Decodes UTF-8 straight from the batch. Invalid sequences become U+FFFD, as in Java. */
export function utf8Slicer(bytes: Buffer, start: number, end: number): string {
  // With no encoding named, `toString` skips looking one up.
  return bytes.toString(undefined, start, end)
}

/** The same as `JSON.parse` of `utf8Slicer`, and faster on small values. */
export function jsonSlicer(bytes: Buffer, start: number, end: number, batch?: BatchText): unknown {
  return JSON.parse(batch?.ascii(start, end) ?? utf8Slicer(bytes, start, end))
}

const WINDOW_BYTES = 16 * 1024
const MAX_SHARED_BYTES = 256

/** Makes one string of many small values, since each call into the runtime costs more than its bytes do. */
export class BatchText {
  readonly #region: Region
  readonly #batchEnd: number
  #window = ''
  #windowAt = 0

  constructor(region: Region, batchEnd: number) {
    this.#region = region
    this.#batchEnd = batchEnd
  }

  /** The text of a short ASCII field. It pins the window, so it is for parsing and not for keeping. */
  ascii(start: number, end: number): string | undefined {
    if (end - start < 4 || end - start > MAX_SHARED_BYTES) return undefined
    const { bytes, view } = this.#region
    let bits = view.getInt32(end - 4, true)
    for (let at = start; at < end - 4; at += 4) bits |= view.getInt32(at, true)
    if (bits & 0x80808080) return undefined
    if (start < this.#windowAt || end > this.#windowAt + this.#window.length) {
      this.#window = bytes.toString('latin1', start, Math.min(start + WINDOW_BYTES, this.#batchEnd))
      this.#windowAt = start
    }
    return this.#window.slice(start - this.#windowAt, end - this.#windowAt)
  }
}
