import type { Gap, OffsetSpec } from '../fetch/index.ts'
import type { Assignor, AssignorName } from '../group/index.ts'
import type { TopicPartition } from '../partitions.ts'
import type { RecordOf } from '../processing/record-types.ts'
import type {
  CommonEvents,
  CommonOptions,
  CommonStats,
  HandlerContext,
  Retry,
  RetryTopic,
  TopicDeserializers,
} from '../processing/types.ts'
import type { ProducerRecord, Serializers } from '../producer/types.ts'
import type { Compression } from '../protocol/records/index.ts'
import type { Batch, BatchOf } from './record-types.ts'

export type { Batch }
/** An offset, an end of the log, or a time. */
export type SeekTarget = bigint | OffsetSpec
/** A promise that it gives is awaited. The type says `void`, so that a hook can name the consumer that it is for. */
export type Hook = (partitions: TopicPartition[]) => void

/** What `new Consumer` takes. Only `brokers` is required. */
export interface ConsumerOptions<K = Buffer, V = Buffer, T extends TopicDeserializers = {}>
  extends CommonOptions<K, V> {
  /** With `topics`, each topic that is read has an entry there, and `key` and `value` serve those that leave one out. */
  deserializers?: CommonOptions<K, V>['deserializers'] & { topics?: T }
  /** For async deserializers, and the default for `run`. */
  retry?: Retry
  /** A record that has used its attempts goes to the next of these, and from the last to `deadLetterTopic`. */
  retryTopics?: readonly RetryTopic[]
  /** Leave it out to read every partition and commit nothing. */
  groupId?: string
  /** Manual assignment. With `groupId`, commits without joining. */
  partitions?: readonly (TopicPartition & { offset?: SeekTarget })[]
  /** Makes this a static member. */
  instanceId?: string
  /** Where to start when nothing is committed. */
  from?: OffsetSpec
  /** Stops at what the partitions hold at the start, or at the first record from a past time on. */
  until?: 'end' | Date
  /** If the log no longer has the position: warn and go on, which is the default, or stop. */
  onOutOfRange?: 'resume' | 'fail'
  /** The default, `'read_committed'`, leaves out aborted transactions and waits for open ones. */
  isolation?: 'read_committed' | 'read_uncommitted'
  /** By default a broker answers as soon as it has a byte, or after 500 ms. */
  fetch?: { minBytes?: number; maxWaitMs?: number; maxPartitionBytes?: number }
  /** The most worker threads that fetch, verify and inflate while a backlog is read quickly. */
  threads?: number
  /** Commits done records on a timer, before a revoke, and on close. It is on by default. */
  autoCommit?: boolean
  /** The default is 5,000. */
  autoCommitIntervalMs?: number
  /** `'consumer'` is KIP-848. The default is `'classic'`. */
  groupProtocol?: 'classic' | 'consumer'
  /** Classic groups only. Left out, the member adopts its group's. */
  assignors?: readonly (AssignorName | Assignor)[]
  /** KIP-848 groups only: an assignor that the broker has, such as `uniform` or `range`. */
  serverAssignor?: string
  /** Is awaited before any record of the new partitions is handed out. It may `seek`. */
  onAssigned?: Hook
  /** Is awaited before partitions are committed and handed over, also on close. */
  onRevoked?: Hook
  /** Partitions were taken away, and may already have another owner. They cannot be committed. */
  onLost?: Hook
  /** How long the group keeps a member that sends no heartbeat. The default is 45,000. */
  sessionTimeoutMs?: number
  /** The default is 3,000, or a third of a shorter session. */
  heartbeatIntervalMs?: number
}

/** How many records to gather before handing them over, and for how long. */
export interface Fill {
  /** How many to wait for. The default is 1, or `maxRecords` if `maxWaitMs` is set. */
  minRecords?: number
  /** The default is 1,000, or `minRecords` if that is more. */
  maxRecords?: number
  /** The longest wait for `minRecords`, from the first record. The default is 1,000. */
  maxWaitMs?: number
}

/** Which records wait for each other: those of a partition, those with the same key, or none. */
export type Ordering = 'partition' | 'key' | 'none'

/** The second argument of a handler of `Consumer.run`. */
export interface RunContext extends HandlerContext {
  /** Copies records, to be written if this attempt succeeds. No commit passes the input until they are. */
  readonly send: (records: ProducerRecord<unknown, unknown> | readonly ProducerRecord<unknown, unknown>[]) => void
}

/** What `Consumer.run` takes. Give exactly one of the three handlers. */
export interface RunOptions<K = Buffer, V = Buffer, T = {}> extends Fill {
  /** Gets one record, which is done when the call resolves. */
  eachRecord?: (record: RecordOf<K, V, T>, context: RunContext) => unknown
  /** Gets records of one partition, which are done when the call resolves. */
  eachBatch?: (batch: BatchOf<K, V, T>, context: RunContext) => unknown
  /** As `eachBatch`, with the records of all partitions at once. */
  eachPoll?: (records: RecordOf<K, V, T>[], context: RunContext) => unknown
  /** How many calls may run at once. The default is 1. */
  concurrency?: number
  /** The default is `'partition'`, which `eachBatch` and `eachPoll` need. */
  ordering?: Ordering
  /** For a handler that throws. The default is the constructor's `retry`, or three attempts. */
  retry?: Retry
  /** Commits what handlers send in one transaction with the offsets. */
  exactlyOnce?: boolean | { transactionalIdPrefix?: string }
  /** For what handlers send. They must be synchronous. */
  serializers?: Serializers<never, never>
  /** For what handlers send. The default is `'none'`. */
  compression?: Compression
}

/** A commit for one partition. */
export interface PartitionOffset extends TopicPartition {
  /** The next offset to read. */
  nextOffset: bigint
  metadata?: string | null
}

/** What `Consumer.stats` gives. Counts run from the consumer's start. */
export interface Stats extends CommonStats {
  commits: number
  rebalances: number
  retries: number
  sentToRetryTopic: number
  gaps: number
  /** The last known lag of all owned partitions. Null until each has been fetched from. */
  lag: number | null
  /** How long ago the oldest of the ends that `lag` counts to was seen. */
  lagAgeMs: number | null
}

/** The events of `Consumer`, by name. */
export interface ConsumerEvents extends CommonEvents {
  /** After every rebalance. `partitions` are the new ones, and `assignment` is all that the member has. */
  assigned: { partitions: TopicPartition[]; assignment: TopicPartition[]; assignor: string | null; generation: number }
  lost: { partitions: TopicPartition[] }
  commit: { offsets: PartitionOffset[] }
  gap: Gap
  rebalancing: { memberId: string; generation: number }
  heartbeat: { memberId: string; generation: number }
}

export type AnyOptions = ConsumerOptions<unknown, unknown, TopicDeserializers>
