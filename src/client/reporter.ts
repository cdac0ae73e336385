import { type Channel, channel } from 'node:diagnostics_channel'
import { isThenable } from '../async.ts'
import type { RequestInfo } from '../cluster/index.ts'
import { messageOf, type OdradekError, printable, quote } from '../errors.ts'
import { callable, oneOf } from './checks.ts'

/** `console` fits, and so does pino. Each call gets one line of text. */
export interface Logger {
  warn(message: string): void
  error(message: string): void
  info?(message: string): void
  /** If there is one, as in pino, winston and bunyan, each line is written through a child that has its fields. */
  child?(fields: Record<string, unknown>): Logger
}

export interface ClientEvents {
  /** A request was answered, or failed. */
  request: RequestInfo
  warning: OdradekError
  close: { error: OdradekError | undefined }
}

type Listener = (event: never) => unknown

/** They are kept, since Node 20 forgets the subscribers of a channel that has once been collected. */
const channels = new Map<string, Channel>()

const quietConsole: Logger = { warn: (line) => console.warn(line), error: (line) => console.error(line) }

/** Tells the application what happens: its listeners, its logger, and the channels `odradek:<event>`. */
export class Reporter<Events extends ClientEvents = ClientEvents> {
  readonly #client: object
  readonly #logger: Logger
  readonly #groupId: string | undefined
  readonly #listeners: Map<string, Set<Listener>>

  constructor(
    client: object,
    names: readonly (keyof Events & string)[],
    logger: Logger = quietConsole,
    groupId?: string,
  ) {
    this.#groupId = groupId
    this.#client = client
    this.#logger = logger
    this.#listeners = new Map([...names, 'request', 'warning', 'close'].map((name) => [name, new Set()]))
  }

  on<Name extends keyof Events & string>(name: Name, listener: (event: Events[Name]) => unknown): () => void {
    oneOf(...this.#listeners.keys())(name, 'event')
    callable(listener, 'listener')
    const listeners = this.#listeners.get(name)
    listeners?.add(listener)
    return () => void listeners?.delete(listener)
  }

  /** A listener only watches, so its failure is logged and changes nothing. */
  emit<Name extends keyof Events & string>(name: Name, event: Events[Name]): void {
    const failed = (cause: unknown): void => this.#log('error', `A listener for "${name}" threw: ${messageOf(cause)}`)
    for (const listener of Array.from(this.#listeners.get(name) ?? [])) {
      try {
        const result = listener(event as never)
        if (isThenable(result)) result.then(undefined, failed)
      } catch (cause) {
        failed(cause)
      }
    }
    const diagnostics = channels.get(name) ?? channel(`odradek:${name}`)
    channels.set(name, diagnostics)
    if (diagnostics.hasSubscribers) diagnostics.publish({ consumer: this.#client, event })
  }

  info(message: string, fields?: Record<string, unknown>): void {
    this.#log('info', message, fields)
  }

  warn(warning: OdradekError): void {
    this.#log('warn', `${warning.code}: ${warning.message}`, fieldsOf(warning))
    this.emit('warning', warning)
  }

  error(error: OdradekError): void {
    this.#log('error', `${error.code}: ${error.message}`, fieldsOf(error))
  }

  #log(level: 'info' | 'warn' | 'error', message: string, fields: Record<string, unknown> = {}): void {
    const groupId = this.#groupId
    const known = Object.entries({ groupId, ...fields }).filter(([, value]) => value !== undefined)
    try {
      const logger = this.#logger.child?.(Object.fromEntries(known)) ?? this.#logger
      logger[level]?.(`odradek: ${printable(message)}${groupId === undefined ? '' : ` (group ${quote(groupId)})`}`)
    } catch {
      // A broken logger leaves nowhere to report it, and must not break a commit or a shutdown.
    }
  }
}

function fieldsOf({ code, kafkaCode, broker, topic, partition, offset }: OdradekError): Record<string, unknown> {
  return { code, kafkaCode, broker, topic, partition, offset: offset?.toString() }
}

/** `JSON.stringify` throws on a bigint, so an event with offsets writes them as text, as errors do. */
export function fitForJson<Event extends object>(event: Event): Event {
  const offsetsAsText = (_: string, value: unknown): unknown => (typeof value === 'bigint' ? String(value) : value)
  const toJSON = (): unknown => JSON.parse(JSON.stringify(event, offsetsAsText))
  return Object.defineProperty({ ...event }, 'toJSON', { value: toJSON })
}
