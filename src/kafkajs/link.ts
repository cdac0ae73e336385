import { closedError, sleep } from '../async.ts'
import type { ClientEvents } from '../client/reporter.ts'
import { KafkaJSError } from './errors.ts'
import { type RetryPlan, rethrow, retryTimeMs, translate, verdict } from './failures.ts'

/** An `Admin` or a `Producer`. */
interface Native {
  connect(): Promise<void>
  close(): Promise<void>
  on(name: 'close', listener: (event: ClientEvents['close']) => unknown): unknown
}

/** One stretch of being connected, from the first attempt to `close` or a fatal error. */
interface Connection<Client> {
  readonly closing: AbortController
  client?: Client
  ready?: Client
}

/** A kafkajs client can connect again after a failure or a disconnect. Ours close for good, so this makes new ones. */
export class Link<Client extends Native> {
  readonly #create: () => Client
  readonly #retry: RetryPlan
  #current: { connection: Connection<Client>; connected: Promise<Client> } | undefined

  constructor(create: () => Client, retry: RetryPlan) {
    this.#create = create
    this.#retry = retry
    // Refuses wrong options now. Nothing is set going before `connect`.
    create()
  }

  /** The client, if it is connected. */
  get ready(): Client | undefined {
    return this.#current?.connection.ready
  }

  connect(): Promise<Client> {
    if (this.#current) return this.#current.connected
    const connection: Connection<Client> = { closing: new AbortController() }
    const connected = this.#connect(connection)
    connected.catch(() => this.#forget(connection))
    this.#current = { connection, connected }
    return connected
  }

  /** Connects if need be, and rejects with kafkajs's errors. */
  async use<Result>(work: (client: Client) => Promise<Result>): Promise<Result> {
    return this.connect().then(work).catch(rethrow)
  }

  async close(): Promise<void> {
    const { connection } = this.#current ?? {}
    this.#current = undefined
    connection?.closing.abort()
    await connection?.client?.close()
  }

  async #connect(connection: Connection<Client>): Promise<Client> {
    const { signal } = connection.closing
    for (let retryCount = 0; ; retryCount++) {
      const client = this.#create()
      connection.client = client
      try {
        await client.connect()
        // A new client would take the transactional id back from its successor.
        client.on('close', ({ error }) => error?.code === 'FENCED' || this.#forget(connection))
        return (connection.ready = client)
      } catch (thrown) {
        await client.close()
        const error = translate(signal.aborted ? closedError() : thrown)
        if (!(error instanceof KafkaJSError && error.retriable)) throw error
        const last = verdict(error, this.#retry, retryCount)
        if (last) throw last
        await sleep(retryTimeMs(this.#retry, retryCount), signal).catch(rethrow)
      }
    }
  }

  #forget(connection: Connection<Client>): void {
    if (this.#current?.connection === connection) this.#current = undefined
  }
}
