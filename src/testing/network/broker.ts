import { once } from 'node:events'
import { type AddressInfo, createServer, type Server } from 'node:net'
import type { Duplex } from 'node:stream'
import { Connection, type Reply } from './connection.ts'
import { FetchSessions } from './fetch-sessions.ts'
import { socketPair } from './memory-sockets.ts'
import { ShareSessions } from './share-sessions.ts'

const LOOPBACK = '127.0.0.1'
const FIRST_VIRTUAL_PORT = 9092

/** Never rejects. */
export type Responder = (frame: Buffer, connection: Connection, broker: Broker) => Promise<Reply>

/** One node's address and connections. */
export class Broker {
  readonly nodeId: number
  readonly rack: string | null
  readonly host: string
  port = 0
  running = false
  readonly connections = new Set<Connection>()
  readonly fetchSessions = new FetchSessions()
  readonly shareSessions = new ShareSessions()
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
    this.shareSessions.clear()
    for (const connection of this.connections) connection.sever()
    if (server) await once(server.close(), 'close')
  }

  connectInMemory(): Duplex {
    const [client, server] = socketPair()
    this.#accept(server)
    return client
  }

  #accept(stream: Duplex): void {
    const connection: Connection = new Connection(stream, (frame) => this.#respond(frame, connection, this))
    this.connections.add(connection)
    stream.on('close', () => {
      this.connections.delete(connection)
      this.shareSessions.close((session) => session.connection === connection)
      this.#changed()
    })
  }
}
