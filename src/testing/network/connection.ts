import type { Duplex } from 'node:stream'

/** Kafka's `socket.request.max.bytes`. */
const MAX_REQUEST_BYTES = 100 * 1024 * 1024

/** What to do about a request: send these bytes, go on without an answer, stop serving, or close the connection. */
export type Reply = Buffer | 'nothing' | 'hang' | 'disconnect'

/** A client's connection. Like Kafka, it takes up a request only when the one before has been answered. */
export class Connection {
  /** The broker has hung up, so requests still on their way have no effect. */
  severed = false
  /** From the latest request. */
  clientId: string | undefined
  readonly #stream: Duplex
  readonly #respond: (frame: Buffer) => Promise<Reply>
  #chunks: Buffer[] = []
  #size = 0
  #busy = false

  constructor(stream: Duplex, respond: (frame: Buffer) => Promise<Reply>) {
    this.#stream = stream
    this.#respond = respond
    // A client that vanishes is routine, and 'close' follows.
    stream.on('error', () => {})
    stream.on('data', (chunk: Buffer) => {
      this.#chunks.push(chunk)
      this.#size += chunk.length
      if (!this.#busy) void this.#serve()
    })
  }

  get open(): boolean {
    return !this.#stream.destroyed
  }

  sever(): void {
    this.severed = true
    this.#stream.destroy()
  }

  async #serve(): Promise<void> {
    this.#busy = true
    for (let frame = this.#nextFrame(); frame && !this.severed; frame = this.#nextFrame()) {
      const reply = await this.#respond(frame)
      if (reply === 'hang') return
      if (reply === 'disconnect') this.sever()
      else if (reply !== 'nothing' && this.#stream.writable) this.#stream.write(reply)
    }
    this.#busy = false
  }

  #nextFrame(): Buffer | undefined {
    if (this.#size < 4) return undefined
    const length = Buffer.concat(this.#chunks.slice(0, 4), 4).readUInt32BE()
    if (length > MAX_REQUEST_BYTES) this.sever()
    if (this.#size < 4 + length) return undefined
    const bytes = this.#chunks.length === 1 ? this.#chunks[0]! : Buffer.concat(this.#chunks)
    this.#size -= 4 + length
    this.#chunks = this.#size > 0 ? [bytes.subarray(4 + length)] : []
    return bytes.subarray(4, 4 + length)
  }
}
