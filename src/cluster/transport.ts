import { connect } from 'node:net'
import type { Duplex } from 'node:stream'
import type { ConnectionOptions as TlsOptions } from 'node:tls'
import { type FrameListener, FrameReader } from './frames.ts'

const KEEPALIVE_MS = 60_000
/** For each address of a host but the last. Node's 250 ms would abandon a working address on another continent. */
const ADDRESS_MS = 1000

export interface Endpoint {
  host: string
  port: number
  tls: TlsOptions | undefined
}

export interface TransportListener extends FrameListener {
  reached(stage: 'handshaking' | 'greeting'): void
  /** May be called more than once. */
  lost(cause?: unknown): void
}

/** Carries requests to a broker, and brings its responses back as frames. */
export interface Transport {
  readonly bytesRead: number
  /** `written` is called once the system has taken the request, and says whether it had to wait for that. */
  write(parts: readonly Uint8Array[], written?: (waited: boolean) => void): void
  close(): void
}

/** Connects in another way than from this thread. The listener is not called before this returns. */
export type Dial = (endpoint: Endpoint, listener: TransportListener, maxResponseBytes: number) => Transport

/** A socket in this thread. Requests wait here while it connects, and while it is backed up. */
export class SocketTransport implements Transport {
  readonly #socket: Duplex
  readonly #frames: FrameReader
  readonly #unsent: Parameters<Transport['write']>[] = []
  #writable = false

  constructor(endpoint: Endpoint, listener: TransportListener, factory?: (endpoint: Endpoint) => Duplex) {
    const frames = new FrameReader(listener)
    this.#frames = frames
    if (factory) {
      this.#socket = factory(endpoint).on('data', (chunk: Buffer) => frames.push(chunk))
      this.#writable = true
    } else this.#socket = this.#connect(endpoint, listener)
    this.#socket.on('drain', () => this.#flush(true))
    this.#socket.on('error', (cause) => listener.lost(cause))
    this.#socket.on('end', () => listener.lost())
    this.#socket.on('close', () => listener.lost())
  }

  get bytesRead(): number {
    return this.#frames.bytesRead
  }

  write(...request: Parameters<Transport['write']>): void {
    this.#unsent.push(request)
    if (this.#writable) this.#flush(false)
  }

  close(): void {
    this.#socket.destroy()
  }

  #flush(waited: boolean): void {
    const socket = this.#socket
    this.#writable = true
    while (this.#writable && this.#unsent.length > 0) {
      const [parts, written] = this.#unsent.shift() as Parameters<Transport['write']>
      const done = written && ((error: unknown): unknown => error || written(waited))
      socket.cork()
      for (const [index, part] of parts.entries()) {
        this.#writable = socket.write(part, index === parts.length - 1 ? done : undefined)
      }
      socket.uncork()
      // Corked writes always look backed up, though the system may have taken them at once.
      if (socket.writableLength === 0) this.#writable = true
      waited ||= !this.#writable
    }
  }

  #connect({ host, port, tls }: Endpoint, listener: TransportListener): Duplex {
    const frames = this.#frames
    const onread = {
      buffer: (): Buffer => frames.target(),
      callback(count: number): boolean {
        frames.received(count)
        return true
      },
    }
    const options = { ...tls, host, port, onread, autoSelectFamily: true, autoSelectFamilyAttemptTimeout: ADDRESS_MS }
    const socket = tls ? process.getBuiltinModule('node:tls').connect(options) : connect(options)
    socket.once('connect', () => {
      listener.reached('handshaking')
      socket.setNoDelay(true).setKeepAlive(true, KEEPALIVE_MS)
    })
    return socket.once(tls ? 'secureConnect' : 'connect', () => {
      listener.reached('greeting')
      this.#flush(false)
    })
  }
}
