import type { ClientOptions } from '../client/options.ts'
import type { ClientEvents } from '../client/reporter.ts'
import type { OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import type { Codecs, ConsumerRecord } from '../protocol/records/index.ts'
import type { Deserializer } from './deserializers.ts'

/** Names and patterns of topics. */
export type Topics = string | RegExp | readonly (string | RegExp)[]
/** What becomes of a record that is given up. */
export type FailureOutcome = 'skip' | 'deadLetter' | 'stop'

/** What `Consumer` and `ShareConsumer` both take. */
export interface CommonOptions<K = unknown, V = unknown> extends ClientOptions {
  /** Names and patterns. A pattern also picks up topics that are created later. */
  topics?: Topics
  /** With a rack, a broker may send the consumer to a follower nearby. */
  rack?: string
  /** Turn keys and values into what your code gets. The default is `Buffer`s. */
  deserializers?: { key?: Deserializer<K>; value?: Deserializer<V> }
  // Naming K or V here would make TypeScript settle them as Buffer before it has looked at `json(schema)`.
  /** Decides about a record that cannot be deserialized (it then holds bytes) or handled. */
  onFailure?: (
    error: OdradekError,
    record: ConsumerRecord<unknown, unknown>,
  ) => FailureOutcome | Promise<FailureOutcome>
  /** Records that are given up are written here, and the consumer goes on. The topic must exist. */
  deadLetterTopic?: string
  /** A limit for this member. */
  maxRecordsPerSecond?: number
  /** The memory budget for data that is fetched and not yet done. The default is 32 MiB. */
  maxBufferedBytes?: number
  /** The largest batch, after decompression. The default is 256 MiB. */
  maxInflatedBytes?: number
  /** Verifies each batch's checksum. It is on by default. */
  checkCrc?: boolean
  /** Your own decompressors. Only zstd needs one, below Node 22.15. */
  codecs?: Codecs
  /** How long your code may hold records before it counts as stuck. The default is 300,000. */
  maxProcessingMs?: number
  /** How long `close()` waits for running handlers, and then for the brokers. The default is 10,000. */
  closeTimeoutMs?: number
}

/** The second argument of a handler. */
export interface HandlerContext {
  /** Aborts when the partition is lost, and at the deadline of `close()`. */
  readonly signal: AbortSignal
  /** Aborts when a stop or revoke waits for this handler. A throw after that leaves the record uncommitted, and is no failure. */
  readonly stopping: AbortSignal
  /** From 1. */
  readonly attempt: number
}

/** How a failed call is repeated. By default there are three attempts, with waits from 100 ms that double up to 5 s. */
export interface Retry {
  /** Calls in all, the first included. It may be `Infinity`. */
  attempts?: number
  backoffMs?: number
  maxBackoffMs?: number
  /** False means that the record is bad: it gets no further attempt, and no outage holds it. `error` is what was thrown. */
  when?: (error: unknown, record: ConsumerRecord<unknown, unknown>) => boolean | Promise<boolean>
}

/** `'original'` is for a retry topic, whose records are read as those of the topic that they came from. */
export type TopicDeserializers = Record<
  string,
  { key?: Deserializer<unknown>; value?: Deserializer<unknown> } | 'original'
>

/** A topic in which failed records wait for their next try. */
export interface RetryTopic {
  topic: string
  /** From a record's failure until it is tried again. */
  delayMs: number
}

/** What is failing: calls of the handler or of an async deserializer, or the writes of what handlers send. */
export type OutageSource = 'handler' | 'deserializer' | 'output'

/** What `health()` gives. `reason` is for people. */
export interface Health {
  /** False when a restart is the cure: it has closed, or a handler is stuck. */
  live: boolean
  /** It is connected, has its assignment, and can fetch. */
  ready: boolean
  reason: string
}

export interface CommonStats {
  records: number
  fetches: number
  fetchedBytes: number
  bufferedBytes: number
  skipped: number
  deadLettered: number
  outages: number
  partitions: number
}

export interface CommonEvents extends ClientEvents {
  /** A record could not be deserialized or handled, and this became of it. */
  failure: { error: OdradekError; outcome: FailureOutcome | 'retryTopic' }
  /** A call failed, and is made again after `delayMs`, or later in an outage. `attempt` is the one that failed. */
  retry: { error: OdradekError; attempt: number; delayMs: number }
  /** So many records fail that none is given up for now. */
  outage: { source: OutageSource; error: OdradekError }
  outageEnded: { source: OutageSource; durationMs: number }
  revoked: { partitions: TopicPartition[] }
  fetch: { nodeId: number; bytes: number; partitions: number; durationMs: number }
}

/** Inside the pipeline, keys and values are whatever the deserializers gave. */
export type AnyRecord = ConsumerRecord<unknown, unknown>
