import type { ClusterOptions, RequestInfo } from '../cluster/index.ts'
import type { OdradekError } from '../errors.ts'
import type { Gap, OffsetSpec } from '../fetch/index.ts'
import type { Assignor, AssignorName } from '../group/index.ts'
import type { TopicPartition } from '../partitions.ts'
import type { Deserializer } from '../processing/deserializers.ts'
import type { Codecs, ConsumerRecord } from '../protocol/records/index.ts'

export type Topics = string | RegExp | readonly (string | RegExp)[]
export type SeekTarget = bigint | OffsetSpec
export type FailureOutcome = 'skip' | 'deadLetter' | 'stop'
export type Hook = (partitions: TopicPartition[]) => unknown

/** `console` fits, and so does pino. Each call gets one line of text. */
export interface Logger {
  warn(message: string): void
  error(message: string): void
  info?(message: string): void
}

/** What `Consumer` and `ShareConsumer` both take. docs/api.md has the defaults. */
export interface CommonOptions<K, V> extends ClusterOptions {
  topics?: Topics
  rack?: string
  deserializers?: { key?: Deserializer<K>; value?: Deserializer<V> }
  // Naming K or V here would make TypeScript settle them as Buffer before it has looked at `json(schema)`.
  /** Decides about a record that cannot be deserialized (it then holds bytes) or handled. */
  onFailure?: (
    error: OdradekError,
    record: ConsumerRecord<unknown, unknown>,
  ) => FailureOutcome | Promise<FailureOutcome>
  deadLetterTopic?: string
  maxBufferedBytes?: number
  maxInflatedBytes?: number
  fetch?: { minBytes?: number; maxWaitMs?: number; maxPartitionBytes?: number }
  checkCrc?: boolean
  codecs?: Codecs
  maxProcessingMs?: number
  closeTimeoutMs?: number
  logger?: Logger
  /** Aborting it is `stop()`. */
  signal?: AbortSignal
}

export interface ConsumerOptions<K = Buffer, V = Buffer> extends CommonOptions<K, V> {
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

export interface Batch<K = Buffer, V = Buffer> extends TopicPartition {
  records: ConsumerRecord<K, V>[]
  highWatermark: bigint
}

/** How many records to gather before handing them over, and for how long. */
export interface Fill {
  minRecords?: number
  maxRecords?: number
  maxWaitMs?: number
}

export interface HandlerContext {
  /** Aborts when the partition is lost, and at the deadline of `close()`. */
  readonly signal: AbortSignal
  /** From 1. */
  readonly attempt: number
}

export interface Retry {
  /** Calls in all, the first included. */
  attempts?: number
  backoffMs?: number
  maxBackoffMs?: number
}

export type Ordering = 'partition' | 'key' | 'none'

export interface RunOptions<K = Buffer, V = Buffer> extends Fill {
  eachRecord?: (record: ConsumerRecord<K, V>, context: HandlerContext) => unknown
  eachBatch?: (batch: Batch<K, V>, context: HandlerContext) => unknown
  concurrency?: number
  ordering?: Ordering
  retry?: Retry
}

export interface PartitionOffset extends TopicPartition {
  /** The next offset to read. */
  nextOffset: bigint
  metadata?: string | null
}

export interface Health {
  /** False when a restart is the cure: it has closed, or a handler is stuck. */
  live: boolean
  /** It is connected, has its assignment, and can fetch. */
  ready: boolean
  reason: string
}

export interface Stats {
  records: number
  fetches: number
  fetchedBytes: number
  bufferedBytes: number
  commits: number
  rebalances: number
  retries: number
  skipped: number
  deadLettered: number
  gaps: number
  partitions: number
}

export interface CommonEvents {
  /** A record could not be deserialized or handled, and this became of it. */
  failure: { error: OdradekError; outcome: FailureOutcome }
  /** A request was answered, or failed. */
  request: RequestInfo
  warning: OdradekError
  close: { error: OdradekError | undefined }
}

export interface ConsumerEvents extends CommonEvents {
  /** After every rebalance. `partitions` are the new ones, and `assignment` is all that the member has. */
  assigned: { partitions: TopicPartition[]; assignment: TopicPartition[]; assignor: string | null; generation: number }
  revoked: { partitions: TopicPartition[] }
  lost: { partitions: TopicPartition[] }
  commit: { offsets: PartitionOffset[] }
  gap: Gap
  rebalancing: { memberId: string; generation: number }
  heartbeat: { memberId: string; generation: number }
  fetch: { nodeId: number; bytes: number; partitions: number; durationMs: number }
}

/** Inside the pipeline, keys and values are whatever the deserializers gave. */
export type AnyRecord = ConsumerRecord<unknown, unknown>
