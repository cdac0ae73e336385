import type { RequestInfo } from '../cluster/index.ts'
import { messageOf } from '../errors.ts'
import { KafkaJSNonRetriableError } from './errors.ts'
import type { Logger } from './types.ts'

type Names = Record<'CONNECT' | 'REQUEST' | 'REQUEST_TIMEOUT', string>
type Listener = (event: never) => unknown

/** A client's instrumentation events. Listeners outlive its connections and runs. */
export class Events<EventMap extends Record<keyof EventMap, { payload: unknown }>> {
  readonly #names: Names
  readonly #listeners: Map<PropertyKey, Listener[]>
  readonly #logger: Logger
  readonly #clientId: string
  #nextId = 0

  constructor(names: Names, logger: Logger, clientId: string) {
    this.#names = names
    this.#listeners = new Map(Object.values(names).map((name) => [name, []]))
    this.#logger = logger
    this.#clientId = clientId
  }

  readonly on = (name: PropertyKey, listener: Listener): (() => void) => {
    if (!this.#listeners.has(name)) {
      const [kind] = this.#names.CONNECT.split('.')
      const names = Object.keys(this.#names).map((key) => `${kind}.events.${key}`)
      throw new KafkaJSNonRetriableError(`Event name should be one of ${names.join(', ')}`)
    }
    // A wrapper of its own, since the same function may be added twice and removed once.
    const entry: Listener = async (event) => listener(event)
    this.#listeners.set(name, [...this.#of(name), entry])
    return () => {
      const others = this.#of(name).filter((each) => each !== entry)
      this.#listeners.set(name, others)
    }
  }

  has(name: PropertyKey): boolean {
    return this.#of(name).length > 0
  }

  emit<Name extends keyof EventMap>(type: Name, payload?: EventMap[Name]['payload']): void {
    this.#emit(type, payload)
  }

  /** Reports the requests of one of our clients, and gives it back. */
  hear<Client extends { on(name: 'request', listener: (info: RequestInfo) => void): unknown }>(client: Client): Client {
    client.on('request', (info) => this.#request(info))
    return client
  }

  #emit(type: PropertyKey, payload: unknown): void {
    if (!this.has(type)) return
    // kafkajs declares a string, and gives a number.
    const event = { id: this.#nextId++, type, timestamp: Date.now(), payload }
    for (const listener of this.#of(type)) {
      ;(listener(event as never) as Promise<unknown>).catch((error: unknown) => {
        this.#logger.error(`Failed to execute listener: ${messageOf(error)}`, { eventName: type })
      })
    }
  }

  #request({ broker, api, apiKey, version, correlationId, durationMs, bytes, error }: RequestInfo): void {
    const duration = Math.round(durationMs)
    const sentAt = Date.now() - duration
    const times = { createdAt: sentAt, sentAt, pendingDuration: 0 }
    const request = {
      broker,
      clientId: this.#clientId,
      correlationId,
      apiKey,
      apiName: api,
      apiVersion: version,
      ...times,
    }
    if (!error) this.#emit(this.#names.REQUEST, { ...request, duration, size: bytes })
    else if (error.code === 'REQUEST_TIMED_OUT') this.#emit(this.#names.REQUEST_TIMEOUT, request)
  }

  #of(name: PropertyKey): Listener[] {
    return this.#listeners.get(name) ?? []
  }
}
