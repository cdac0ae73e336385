import { channel } from 'node:diagnostics_channel'
import { isThenable } from '../async.ts'
import type { RequestInfo } from '../cluster/index.ts'
import { messageOf, type OdradekError, printable } from '../errors.ts'
import { callable, oneOf } from './checks.ts'

/** `console` fits, and so does pino. Each call gets one line of text. */
export interface Logger {
  warn(message: string): void
  error(message: string): void
  info?(message: string): void
}

export interface ClientEvents {
  /** A request was answered, or failed. */
  request: RequestInfo
  warning: OdradekError
  close: { error: OdradekError | undefined }
}

type Listener = (event: never) => unknown

const quietConsole: Logger = { warn: (line) => console.warn(line), error: (line) => console.error(line) }

/** Tells the application what happens: its listeners, its logger, and the channels `odradek:<event>`. */
export class Reporter<Events extends ClientEvents = ClientEvents> {
  readonly #client: object
  readonly #logger: Logger
  readonly #listeners: Map<string, Set<Listener>>

  constructor(client: object, names: readonly (keyof Events & string)[], logger: Logger = quietConsole) {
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
    const diagnostics = channel(`odradek:${name}`)
    if (diagnostics.hasSubscribers) diagnostics.publish({ consumer: this.#client, event })
  }

  info(message: string): void {
    this.#log('info', message)
  }

  warn(warning: OdradekError): void {
    this.#log('warn', `${warning.code}: ${warning.message}`)
    this.emit('warning', warning)
  }

  error(error: OdradekError): void {
    this.#log('error', `${error.code}: ${error.message}`)
  }

  #log(level: keyof Logger, message: string): void {
    try {
      this.#logger[level]?.(`odradek: ${printable(message)}`)
    } catch {
      // A broken logger leaves nowhere to report it, and must not break a commit or a shutdown.
    }
  }
}

/** `JSON.stringify` throws on a bigint, so an event with offsets writes them as text, as errors do. */
export function fitForJson<Event extends object>(event: Event): Event {
  const offsetsAsText = (_: string, value: unknown): unknown => (typeof value === 'bigint' ? String(value) : value)
  const toJSON = (): unknown => JSON.parse(JSON.stringify(event, offsetsAsText))
  return Object.defineProperty({ ...event }, 'toJSON', { value: toJSON })
}
