import { inspect } from 'node:util'

/** Stable codes. docs/errors.md says what to do about each. */
export type ErrorCode =
  | 'INVALID_OPTION'
  | 'INVALID_STATE'
  | 'CLOSED'
  | 'BROKERS_UNREACHABLE'
  | 'CONNECTION_FAILED'
  | 'REQUEST_TIMED_OUT'
  | 'THROTTLED'
  | 'NOT_KAFKA'
  | 'TLS_FAILED'
  | 'AUTHENTICATION_FAILED'
  | 'AUTHORIZATION_FAILED'
  | 'UNSUPPORTED_VERSION'
  | 'BROKER_ERROR'
  | 'INVALID_MESSAGE'
  | 'MALFORMED_MESSAGE'
  | 'RESPONSE_TOO_LARGE'
  | 'CORRUPT_BATCH'
  | 'BATCH_TOO_LARGE'
  | 'UNSUPPORTED_CODEC'
  | 'TOPIC_NOT_FOUND'
  | 'TOPIC_RECREATED'
  | 'OFFSET_OUT_OF_RANGE'
  | 'STARTS_AT_LATEST'
  | 'PARTITION_NOT_OWNED'
  | 'COMMIT_FAILED'
  | 'INCONSISTENT_GROUP'
  | 'FENCED'
  | 'ASSIGNOR_FAILED'
  | 'HOOK_FAILED'
  | 'MAX_PROCESSING_EXCEEDED'
  | 'CLOSE_TIMED_OUT'
  | 'DESERIALIZATION_FAILED'
  | 'HANDLER_FAILED'
  | 'DEAD_LETTER_FAILED'
  | 'RETRY_TOPIC_FAILED'
  | 'STILL_RETRYING'
  | 'OUTAGE'
  | 'DEAD_LETTERED'
  | 'ACKNOWLEDGE_FAILED'
  | 'SHARE_ISOLATION'
  | 'SHARE_STARTS_AT_LATEST'
  | 'DELIVERY_LIMIT_REACHED'
  | 'SERIALIZATION_FAILED'
  | 'BUFFER_FULL'
  | 'RECORD_TOO_LARGE'
  | 'SEND_TIMED_OUT'
  | 'SEND_OUTCOME_UNKNOWN'
  | 'TRANSACTION_ABORTED'
  | 'TOPIC_EXISTS'
  | 'GROUP_NOT_FOUND'
  | 'GROUP_NOT_EMPTY'
  | 'INTERNAL'

/** Where an error happened, and why. */
export interface ErrorDetails {
  cause?: unknown
  /** `host:port` */
  broker?: string
  topic?: string
  partition?: number
  offset?: bigint
  /** Of a batch that cannot be read: where the next one seems to start. */
  nextOffset?: bigint
  /** Kafka's own name for the error, such as `NOT_COORDINATOR`. */
  kafkaCode?: string
  /** Whether the same request may succeed later. */
  retriable?: boolean
}

/** Every error and warning that Odradek raises. Test `code`, not the message. */
export class OdradekError extends Error {
  /** What went wrong. Codes stay the same from release to release. */
  readonly code: ErrorCode
  /** Whether the same call may succeed later. */
  readonly retriable: boolean
  /** As `host:port`. */
  declare readonly broker?: string
  /** The topic that it concerns, if there is one. */
  declare readonly topic?: string
  /** The partition that it concerns, if there is one. */
  declare readonly partition?: number
  /** The record or position that it concerns, if there is one. */
  declare readonly offset?: bigint
  /** Of a batch that cannot be read: where the next one seems to start. */
  declare readonly nextOffset?: bigint
  /** Kafka's own name for the error, such as `NOT_COORDINATOR`. */
  declare readonly kafkaCode?: string

  constructor(code: ErrorCode, message: string, { cause, retriable = false, ...where }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause })
    this.code = code
    this.retriable = retriable
    Object.assign(this, Object.fromEntries(Object.entries(where).filter(([, value]) => value !== undefined)))
  }

  /** Always `'OdradekError'`. */
  override get name(): string {
    return 'OdradekError'
  }

  /** For `JSON.stringify`, with the offset as a string. */
  toJSON(): Record<string, unknown> {
    const { name, code, message, retriable, broker, topic, partition, kafkaCode, cause } = this
    const reason = cause instanceof OdradekError || cause === undefined ? cause : messageOf(cause)
    const offset = this.offset?.toString()
    return { name, code, message, retriable, broker, topic, partition, offset, kafkaCode, cause: reason }
  }
}

export function isRetriable(error: unknown): error is OdradekError {
  return error instanceof OdradekError && error.retriable
}

export function asOdradekError(thrown: unknown): OdradekError {
  if (thrown instanceof OdradekError) return thrown
  return new OdradekError('INTERNAL', `Unexpected failure, please report it: ${messageOf(thrown)}`, { cause: thrown })
}

/** For an invariant of Odradek's own. Going on after a breach could lose records. */
export function assert(holds: boolean, breach: string): asserts holds {
  if (!holds) throw new OdradekError('INTERNAL', `Unexpected failure, please report it: ${breach}`)
}

export function invalidOption(name: string, problem: string): OdradekError {
  return new OdradekError('INVALID_OPTION', `Option ${quote(name)} ${problem}`)
}

/** Escapes control characters, so that text from users, records or brokers cannot forge a log line or drive a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu, (char) => {
    return `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`
  })
}

export function quote(text: string): string {
  return printable(JSON.stringify(text))
}

/** For commands in messages, which people paste into a shell. */
export function shellWord(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${printable(text).replaceAll("'", "'\\''")}'`
}

/** One printable line about anything that was thrown. */
export function messageOf(thrown: unknown): string {
  if (thrown instanceof Error) return printable(thrown.message)
  return printable(typeof thrown === 'string' ? thrown : inspect(thrown, { depth: 1, breakLength: Infinity }))
}
