import { markAsUntransferable } from 'node:worker_threads'

type BufferView = new (memory: ArrayBufferLike, byteOffset: number, length: number) => Buffer

// The class that `subarray` instantiates. Calling it directly skips the argument checks, a third of a record's cost.
export const BufferView = (Buffer as unknown as { [Symbol.species]: BufferView })[Symbol.species]

/** Bytes, with the views of them that are too costly to make for each batch. */
export class Region {
  readonly bytes: Buffer
  readonly view: DataView
  readonly memory: ArrayBufferLike
  readonly byteOffset: number

  constructor(bytes: Uint8Array) {
    this.memory = bytes.buffer
    this.byteOffset = bytes.byteOffset
    this.bytes = Buffer.isBuffer(bytes) ? bytes : this.slice(0, bytes.length)
    this.view = new DataView(this.memory, this.byteOffset, bytes.length)
  }

  /** A view, not a copy. The caller has checked the bounds. */
  slice(start: number, end: number): Buffer {
    return new BufferView(this.memory, this.byteOffset + start, end - start)
  }
}

export interface Span {
  region: Region
  start: number
  end: number
}

/** For memory that records will share. Transferring it to a worker would empty all of them, so Node must refuse. */
export function keepInThread(bytes: Buffer): Buffer {
  markAsUntransferable(bytes.buffer)
  return bytes
}

export function spanOf(bytes: Buffer): Span {
  return { region: new Region(keepInThread(bytes)), start: 0, end: bytes.length }
}
