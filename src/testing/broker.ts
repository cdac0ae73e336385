import { once } from 'node:events'
import { type AddressInfo, createServer, type Server } from 'node:net'
import { Duplex } from 'node:stream'
import { FetchSessions } from './apis/fetch-sessions.ts'

const LOOPBACK = '127.0.0.1'
const FIRST_VIRTUAL_PORT = 9092
/** Kafka's `socket.request.max.bytes`. */
const MAX_REQUEST_BYTES = 100 * 1024 * 1024

/** What to do about a request: send these bytes, go on without an answer, stop serving, or close the connection. */
export type Reply = Buffer | 'nothing' | 'hang' | 'disconnect'
/** Never rejects. */
export type Responder = (frame: Buffer, connection: Connection) => Promise<Reply>

/** A client's connection. Like Kafka, it takes up a request only when the one before has been answered. */
export class Connection {
  readonly broker: Broker
  /** The broker has hung up, so requests still on their way have no effect. */
  severed = false
  /** From the latest request. */
  clientId: string | undefined
  readonly #stream: Duplex
  readonly #respond: Responder
  #chunks: Buffer[] = []
  #size = 0
  #busy = false

  constructor(broker: Broker, stream: Duplex, respond: Responder) {
    this.broker = broker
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
      const reply = await this.#respond(frame, this)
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

/** Two ends of a connection in memory. Bytes and hang-ups cross in order, through `setImmediate`. */
function socketPair(): [Duplex, Duplex] {
  const end = (peer: () => Duplex): Duplex =>
    new Duplex({
      allowHalfOpen: false,
      read() {},
      write(chunk: Buffer, _encoding, done) {
        const copy = Buffer.from(chunk)
        setImmediate(() => peer().destroyed || peer().push(copy))
        done()
      },
      final(done) {
        done()
        this.destroy()
      },
      destroy(error, done) {
        if (!peer().destroyed) setImmediate(() => peer().destroy())
        done(error)
      },
    })
  const client: Duplex = end(() => server)
  const server: Duplex = end(() => client)
  return [client, server]
}

export function refusedSocket(host: string, port: number): Duplex {
  const socket = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() })
  const error = Object.assign(new Error(`connect ECONNREFUSED ${host}:${port}`), { code: 'ECONNREFUSED' })
  setImmediate(() => socket.destroy(error))
  return socket
}

/** One node's address and connections. */
export class Broker {
  readonly nodeId: number
  readonly rack: string | null
  readonly host: string
  port = 0
  running = false
  readonly connections = new Set<Connection>()
  readonly fetchSessions = new FetchSessions()
  readonly #listens: boolean
  readonly #respond: Responder
  readonly #changed: () => void
  #server: Server | undefined

  constructor(
    { nodeId, rack, listen }: { nodeId: number; rack: string | null; listen: boolean },
    respond: Responder,
    changed: () => void,
  ) {
    this.nodeId = nodeId
    this.rack = rack
    // A name that cannot resolve keeps a client without the socket factory away from any real broker.
    this.host = listen ? LOOPBACK : `broker-${nodeId}.invalid`
    this.#listens = listen
    this.#respond = respond
    this.#changed = changed
  }

  async start(newPort: boolean): Promise<void> {
    if (this.#listens) {
      const server = createServer({ noDelay: true }, (socket) => this.#accept(socket))
      this.#server = server
      await once(server.listen(newPort ? 0 : this.port, LOOPBACK), 'listening')
      this.port = (server.address() as AddressInfo).port
    } else if (newPort) {
      this.port = this.port === 0 ? FIRST_VIRTUAL_PORT : this.port + 1
    }
    this.running = true
  }

  /** Takes effect at once. The promise says when the port is free. */
  async stop(): Promise<void> {
    const server = this.#server
    this.#server = undefined
    this.running = false
    this.fetchSessions.clear()
    for (const connection of this.connections) connection.sever()
    if (server) await once(server.close(), 'close')
  }

  connectInMemory(): Duplex {
    const [client, server] = socketPair()
    this.#accept(server)
    return client
  }

  #accept(stream: Duplex): void {
    const connection = new Connection(this, stream, this.#respond)
    this.connections.add(connection)
    stream.on('close', () => {
      this.connections.delete(connection)
      this.#changed()
    })
  }
}
