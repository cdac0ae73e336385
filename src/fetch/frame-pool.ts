/** Smaller responses come too slowly for their memory to matter. */
const MIN_POOLED_BYTES = 256 * 1024
const MAX_SPARES = 4
/** Responses vary in size, and the next should still fit. */
const HEADROOM = 1.25

/**
 * Reads responses into the memory of earlier ones, which saves the page faults and collections that fresh memory costs.
 * Only for a reader that keeps no bytes of a record that is done, so an application's consumer never has one.
 * Memory that is not given back, as after a seek, is left to the garbage collector.
 */
export class FramePool {
  readonly #spares: ArrayBufferLike[] = []
  readonly #borrowers = new WeakMap<ArrayBufferLike, number>()

  /** Undefined for a response that is too small to pool. */
  readonly allocate = (size: number): Buffer | undefined => {
    if (size < MIN_POOLED_BYTES) return undefined
    const fit = this.#spares.findLastIndex(({ byteLength }) => byteLength >= size && byteLength <= 2 * size)
    const spare = fit < 0 ? undefined : this.#spares.splice(fit, 1)[0]
    const memory = spare ?? Buffer.allocUnsafeSlow(Math.ceil(size * HEADROOM)).buffer
    this.#borrowers.set(memory, 0)
    return Buffer.from(memory, 0, size)
  }

  /** Every part of a response must be borrowed before any is given back. */
  borrow({ buffer }: Buffer): void {
    const count = this.#borrowers.get(buffer)
    if (count !== undefined) this.#borrowers.set(buffer, count + 1)
  }

  giveBack({ buffer }: Buffer): void {
    const count = this.#borrowers.get(buffer)
    if (count === undefined) return
    this.#borrowers.set(buffer, count - 1)
    if (count === 1 && this.#spares.push(buffer) > MAX_SPARES) this.#spares.shift()
  }
}
