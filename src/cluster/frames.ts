const SCRATCH_BYTES = 32 * 1024
const SIZE_BYTES = 4
/** The size and the correlation id. */
const HEAD_BYTES = 8

export interface FrameListener {
  /** Sees the size, and then the correlation id too, before anything is allocated. False stops the reader for good. */
  accept(size: number, correlationId: number | undefined, firstByteMs?: number): boolean
  /** Memory for the frame that was just accepted. By default it is fresh, and the whole of its `ArrayBuffer`. */
  allocate?: ((size: number) => Buffer | undefined) | undefined
  /** `frame` excludes the size. The reader never writes to it again. A thread may have `verified` its checksums. */
  frame(frame: Buffer, verified?: boolean): void
}

/** Cuts a byte stream into frames. A socket can read most of a large frame straight into its final place. */
export class FrameReader {
  bytesRead = 0
  readonly #listener: FrameListener
  readonly #head = Buffer.alloc(HEAD_BYTES)
  #scratch: Buffer | undefined
  #frame: Buffer | undefined
  /** Of the frame once there is one, else of the head. */
  #filled = 0
  #stopped = false

  constructor(listener: FrameListener) {
    this.#listener = listener
  }

  /** Where the next read should go. Report it with `received`. */
  target(): Buffer {
    if (this.#frame) return this.#frame.subarray(this.#filled)
    this.#scratch ??= Buffer.allocUnsafeSlow(SCRATCH_BYTES)
    return this.#scratch
  }

  received(count: number): void {
    if (this.#frame) {
      this.bytesRead += count
      this.#advance(this.#frame, count)
    } else {
      this.push(this.target(), count)
    }
  }

  /** Copies from a buffer that stays the caller's. */
  push(chunk: Buffer, end = chunk.length): void {
    this.bytesRead += end
    for (let at = 0; at < end && !this.#stopped; ) {
      const frame = this.#frame
      const count = chunk.copy(frame ?? this.#head, this.#filled, at, end)
      at += count
      if (frame) this.#advance(frame, count)
      else this.#advanceHead(count)
    }
  }

  #advanceHead(count: number): void {
    this.#filled += count
    if (this.#filled < SIZE_BYTES) return
    const size = this.#head.readUInt32BE(0)
    const correlationId = this.#filled === HEAD_BYTES ? this.#head.readInt32BE(SIZE_BYTES) : undefined
    this.#stopped = !this.#listener.accept(size, correlationId)
    if (this.#stopped || correlationId === undefined) return
    // Not from the shared pool, which a kept record would pin.
    this.#frame = this.#listener.allocate?.(size) ?? Buffer.allocUnsafeSlow(size)
    this.#filled = 0
    this.#advance(this.#frame, this.#head.copy(this.#frame, 0, SIZE_BYTES))
  }

  #advance(frame: Buffer, count: number): void {
    this.#filled += count
    if (this.#filled < frame.length) return
    this.#frame = undefined
    this.#filled = 0
    this.#listener.frame(frame)
  }
}
