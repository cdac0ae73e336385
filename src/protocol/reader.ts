import { OdradekError } from '../errors.ts'

export const NO_BYTES: Buffer = Buffer.alloc(0)

/** Reads Kafka's big-endian primitives. Running past the end throws MALFORMED_MESSAGE. */
export class Reader {
  readonly #bytes: Buffer
  readonly #view: DataView
  readonly #what: string
  #position = 0
  #end: number

  /** `what` names the message in errors. */
  constructor(bytes: Buffer, what: string) {
    this.#bytes = bytes
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
    this.#what = what
    this.#end = bytes.length
  }

  get remaining(): number {
    return this.#end - this.#position
  }

  malformed(problem: string): OdradekError {
    return new OdradekError('MALFORMED_MESSAGE', `Malformed ${this.#what} at byte ${this.#position}: ${problem}`)
  }

  /** Steps over `length` bytes and returns where they start. */
  skip(length: number): number {
    const start = this.#position
    if (length > this.#end - start) throw this.#tooShort(length)
    this.#position = start + length
    return start
  }

  /** Runs `read` on the next `length` bytes alone, then steps past them. */
  within<T>(length: number, read: (reader: Reader) => T): T {
    const outerEnd = this.#end
    const start = this.skip(length)
    this.#position = start
    this.#end = start + length
    const value = read(this)
    this.#position = this.#end
    this.#end = outerEnd
    return value
  }

  int8(): number {
    return this.#view.getInt8(this.skip(1))
  }

  int16(): number {
    return this.#view.getInt16(this.skip(2))
  }

  int32(): number {
    return this.#view.getInt32(this.skip(4))
  }

  int64(): bigint {
    return this.#view.getBigInt64(this.skip(8))
  }

  unsignedVarint(): number {
    let byte = this.int8()
    if (byte >= 0) return byte
    let value = byte & 0x7f
    for (let shift = 7; byte < 0; shift += 7) {
      byte = this.int8()
      if (shift === 28 && (byte & 0xf0) !== 0) throw this.malformed('a varint is longer than 32 bits')
      value |= (byte & 0x7f) << shift
    }
    return value >>> 0
  }

  text(length: number, encoding: 'utf8' | 'base64url'): string {
    const start = this.skip(length)
    return this.#bytes.toString(encoding, start, start + length)
  }

  /** A view, not a copy. */
  bytes(length: number): Buffer {
    if (length === 0) return NO_BYTES
    const start = this.skip(length)
    return this.#bytes.subarray(start, start + length)
  }

  #tooShort(length: number): OdradekError {
    return this.malformed(`${length} bytes are needed, but ${this.remaining} are left`)
  }
}
