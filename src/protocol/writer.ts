const FIRST_BYTES = 4096
const MAX_KEPT_BYTES = 1024 * 1024
/** From this size on, a byte field is cheaper to refer to than to copy. */
const MIN_REFERRED_BYTES = 4096

let spare: Writer | undefined

/** Runs `write` on a reused scratch buffer. The first part is the caller's; later ones may be the byte fields that were written. */
export function writtenParts(write: (writer: Writer) => void): [Buffer, ...Uint8Array[]] {
  const writer = spare ?? new Writer()
  spare = undefined
  write(writer)
  const parts = writer.take()
  if (writer.capacity <= MAX_KEPT_BYTES) spare = writer
  return parts
}

export function joined(parts: readonly [Buffer, ...Uint8Array[]]): Buffer {
  return parts.length === 1 ? parts[0] : Buffer.concat(parts)
}

/** Runs `write`, and returns bytes that belong to the caller. */
export function written(write: (writer: Writer) => void): Buffer {
  return joined(writtenParts(write))
}

/** Appends Kafka's big-endian primitives. It trusts its values: the codecs check them. */
export class Writer {
  #bytes = Buffer.allocUnsafeSlow(FIRST_BYTES)
  #view = new DataView(this.#bytes.buffer)
  #length = 0
  #parts: Uint8Array[] = []

  get capacity(): number {
    return this.#bytes.length
  }

  int8(value: number): void {
    const at = this.#claim(1)
    this.#view.setInt8(at, value)
  }

  int16(value: number): void {
    const at = this.#claim(2)
    this.#view.setInt16(at, value)
  }

  int32(value: number): void {
    const at = this.#claim(4)
    this.#view.setInt32(at, value)
  }

  int64(value: bigint): void {
    const at = this.#claim(8)
    this.#view.setBigInt64(at, value)
  }

  unsignedVarint(value: number): void {
    let rest = value
    for (; rest > 0x7f; rest >>>= 7) this.int8(rest | 0x80)
    this.int8(rest)
  }

  /** `length` is the size of the encoded text in bytes. */
  text(value: string, length: number, encoding: 'utf8' | 'base64url'): void {
    const at = this.#claim(length)
    this.#bytes.write(value, at, length, encoding)
  }

  bytes(value: Uint8Array): void {
    if (value.length >= MIN_REFERRED_BYTES) return void this.#parts.push(this.#cut(), value)
    const at = this.#claim(value.length)
    this.#bytes.set(value, at)
  }

  /** All that was written. The writer starts again. */
  take(): [Buffer, ...Uint8Array[]] {
    const parts = [...this.#parts, this.#cut()]
    this.#parts = []
    return parts as [Buffer, ...Uint8Array[]]
  }

  #cut(): Buffer {
    const bytes = Buffer.from(this.#bytes.subarray(0, this.#length))
    this.#length = 0
    return bytes
  }

  #claim(length: number): number {
    const at = this.#length
    if (at + length > this.#bytes.length) this.#grow(at + length)
    this.#length = at + length
    return at
  }

  #grow(needed: number): void {
    const larger = Buffer.allocUnsafeSlow(Math.max(needed + FIRST_BYTES, this.#bytes.length * 2))
    this.#bytes.copy(larger, 0, 0, this.#length)
    this.#bytes = larger
    this.#view = new DataView(larger.buffer)
  }
}
