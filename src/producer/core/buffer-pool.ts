const MIN_BITS = 10
const MAX_BITS = 20
const MAX_POOLED_BYTES = 32 * 1024 * 1024

/** Keeps the memory of written batches for the next ones: fresh pages cost more than filling them does. */
export class BufferPool {
  /** By the power of two that is their size. */
  #free: Buffer[][] = []
  #freeBytes = 0

  get isEmpty(): boolean {
    return this.#freeBytes === 0
  }

  /** At least `size` bytes, with anything in them. */
  take(size: number): Buffer {
    const bits = Math.max(MIN_BITS, 32 - Math.clz32(size - 1))
    if (bits > MAX_BITS) return Buffer.allocUnsafeSlow(size)
    const buffer = this.#free[bits]?.pop()
    if (!buffer) return Buffer.allocUnsafeSlow(1 << bits)
    this.#freeBytes -= buffer.length
    return buffer
  }

  /** Nothing may still refer to `buffer`. */
  give(buffer: Buffer): void {
    if (buffer.length > 1 << MAX_BITS || this.#freeBytes + buffer.length > MAX_POOLED_BYTES) return
    this.#freeBytes += buffer.length
    ;(this.#free[31 - Math.clz32(buffer.length)] ??= []).push(buffer)
  }

  clear(): void {
    this.#free = []
    this.#freeBytes = 0
  }
}
