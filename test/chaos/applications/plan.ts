// What a member is told to do, and what it is given to do it with.
import type { ConsumerOptions, FailureOutcome, Fill, Ordering, TopicPartition } from '../../../src/index.ts'
import type { Happening, Traits } from '../history.ts'
import type { Random } from '../random.ts'

export const MODES = [
  'iterate',
  'batches',
  'poll',
  'eachRecord',
  'eachBatch',
  'eachPoll',
  'key',
  'unordered',
  'pipe',
] as const
export type Mode = (typeof MODES)[number]
export const LOOPS: readonly Mode[] = ['iterate', 'batches', 'poll']
export const HANDLERS: readonly Mode[] = ['eachRecord', 'eachBatch', 'eachPoll', 'key', 'unordered']
/** Those that finish records out of order. */
export const BY_RECORD: Partial<Record<Mode, Ordering>> = { key: 'key', unordered: 'none' }

export interface Plan {
  client: 'consumer' | 'kafkajs' | 'share'
  mode: Mode
  options: ConsumerOptions<Buffer, number>
  fill: Fill
  concurrency: number
  /** A handler awaits with this probability, for up to `workMs`. */
  awaitChance: number
  workMs: number
  /** Under `run`, a call throws with this probability. */
  throwChance: number
  attempts: number
  /** What `onFailure` answers. */
  outcome: FailureOutcome
  /** One record in this many cannot be deserialized. 0 for none. */
  poisonEvery: number
  asyncDeserializer: boolean
  /** The longest that a hook takes. Left out, there are no hooks. */
  hookMs?: number
  /** Handlers overwrite their records, and the arrays that hold them. */
  edits?: boolean
  foreign?: boolean
  /** Each handler sends one record there for each that it gets. */
  writes?: { topic: string; exactlyOnce: boolean }
  /** The process also has a `Producer`, which writes there all the time. */
  sends?: {
    topic: string
    partitions: number
    compression: 'none' | 'gzip' | 'snappy' | 'lz4'
    pauseMs: number
    sendTimeoutMs?: number
    maxBufferedBytes?: number
  }
}

export interface Surroundings {
  random: Random
  tell(happening: Happening): void
  sleep(ms: number): Promise<void>
  /** Hears what this process publishes on a diagnostics channel. */
  listen(channel: string, listener: (message: any) => void): void
  /** Whether work on that record fails now, by its own fault or an outage's. */
  fails(id: number): boolean
  /** Whether an injected fault accounts for a fatal error. */
  explains(error: { code?: string; kafkaCode?: string }): boolean
}

/** A service that reads in one of the ways there are, and tells the history what it sees. */
export interface Application {
  /** Reads until the consumer has closed. */
  run(): Promise<void>
  stop(): void
  /** Unlike `stop`, it neither waits for the last poll nor counts it as done. */
  close(): void
  assignment(): TopicPartition[]
  /** Tells the history of its health and memory. */
  sample(): void
  /** Gives the way to resume. */
  pause?(partitions?: TopicPartition[]): () => void
  /** `offset` is where `target` leads. False if the partition is not its own. */
  seek?(partition: TopicPartition, target: bigint | 'earliest' | Date, offset: number): boolean
}

export function traitsOf({ client, mode, options, concurrency, foreign, writes }: Plan): Traits {
  const { maxProcessingMs = 300_000, requestTimeoutMs = 30_000, autoCommitIntervalMs = 5000 } = options
  return {
    // A stream has several records at once, and finishes them in order.
    ordering: BY_RECORD[mode] ?? (mode === 'pipe' ? 'none' : 'partition'),
    concurrency: HANDLERS.includes(mode) && mode !== 'eachPoll' ? concurrency : 1,
    maxBufferedBytes: (client === 'kafkajs' ? undefined : options.maxBufferedBytes) ?? 32 * 1024 * 1024,
    // A fetch times out after its own wait, and then has to fail for five seconds more.
    patienceMs: Math.max(maxProcessingMs, requestTimeoutMs + 6000),
    commitIntervalMs:
      options.autoCommit === false || foreign ? undefined : client === 'kafkajs' ? 5000 : autoCommitIntervalMs,
    foreign,
    writes: writes && (writes.exactlyOnce ? 'exactlyOnce' : 'atLeastOnce'),
  }
}
