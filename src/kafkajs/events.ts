import type { RequestInfo } from '../cluster/index.ts'
import { messageOf } from '../errors.ts'
import { KafkaJSNonRetriableError } from './errors.ts'
import { EVENTS } from './event-names.ts'
import type { ConsumerEventMap } from './event-types.ts'
import type { Logger } from './types.ts'

type Name = keyof ConsumerEventMap
type Listener = (event: never) => unknown

/** A consumer's instrumentation events. Listeners outlive its runs. */
export class Events {
  readonly #listeners = new Map<string, Listener[]>(Object.values(EVENTS).map((name) => [name, []]))
  readonly #logger: Logger
  readonly #clientId: string
  #nextId = 0

  constructor(logger: Logger, clientId: string) {
    this.#logger = logger
    this.#clientId = clientId
  }

  on(name: Name, listener: Listener): () => void {
    if (!this.#listeners.has(name)) {
      const names = Object.keys(EVENTS).map((key) => `consumer.events.${key}`)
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

  has(name: Name): boolean {
    return this.#of(name).length > 0
  }

  emit<N extends Name>(type: N, payload?: ConsumerEventMap[N]['payload']): void {
    if (!this.has(type)) return
    // kafkajs declares a string, and gives a number.
    const event = { id: this.#nextId++, type, timestamp: Date.now(), payload }
    for (const listener of this.#of(type)) {
      ;(listener(event as never) as Promise<unknown>).catch((error: unknown) => {
        this.#logger.error(`Failed to execute listener: ${messageOf(error)}`, { eventName: type })
      })
    }
  }

  request({ broker, api, apiKey, version, correlationId, durationMs, bytes, error }: RequestInfo): void {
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
    if (!error) this.emit(EVENTS.REQUEST, { ...request, duration, size: bytes })
    else if (error.code === 'REQUEST_TIMED_OUT') this.emit(EVENTS.REQUEST_TIMEOUT, request)
  }

  #of(name: Name): Listener[] {
    return this.#listeners.get(name) ?? []
  }
}
