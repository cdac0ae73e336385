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
export type SeekTarget = bigint | OffsetSpec
/** A promise that it gives is awaited. The type says `void`, so that a hook can name the consumer that it is for. */
export type Hook = (partitions: TopicPartition[]) => void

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
  until?: 'end' | Date
  onOutOfRange?: 'resume' | 'fail'
  isolation?: 'read_committed' | 'read_uncommitted'
  fetch?: { minBytes?: number; maxWaitMs?: number; maxPartitionBytes?: number }
  /** The most worker threads that fetch, verify and inflate while a backlog is read quickly. */
  threads?: number
  autoCommit?: boolean
  autoCommitIntervalMs?: number
  groupProtocol?: 'classic' | 'consumer'
  /** Classic groups only. Left out, the member adopts its group's. */
  assignors?: readonly (AssignorName | Assignor)[]
  /** KIP-848 groups only: an assignor that the broker has, such as `uniform` or `range`. */
  serverAssignor?: string
  onAssigned?: Hook
  onRevoked?: Hook
  onLost?: Hook
  sessionTimeoutMs?: number
  heartbeatIntervalMs?: number
}

/** How many records to gather before handing them over, and for how long. */
export interface Fill {
  minRecords?: number
  maxRecords?: number
  maxWaitMs?: number
}

export type Ordering = 'partition' | 'key' | 'none'

export interface RunContext extends HandlerContext {
  /** Copies records, to be written if this attempt succeeds. No commit passes the input until they are. */
  readonly send: (records: ProducerRecord<unknown, unknown> | readonly ProducerRecord<unknown, unknown>[]) => void
}

export interface RunOptions<K = Buffer, V = Buffer, T = {}> extends Fill {
  eachRecord?: (record: RecordOf<K, V, T>, context: RunContext) => unknown
  eachBatch?: (batch: BatchOf<K, V, T>, context: RunContext) => unknown
  /** As `eachBatch`, with the records of all partitions at once. */
  eachPoll?: (records: RecordOf<K, V, T>[], context: RunContext) => unknown
  concurrency?: number
  ordering?: Ordering
  retry?: Retry
  /** Commits what handlers send in one transaction with the offsets. */
  exactlyOnce?: boolean | { transactionalIdPrefix?: string }
  /** For what handlers send. They must be synchronous. */
  serializers?: Serializers<never, never>
  compression?: Compression
}

export interface PartitionOffset extends TopicPartition {
  /** The next offset to read. */
  nextOffset: bigint
  metadata?: string | null
}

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
