// What the membership machines and their driver say to each other. A machine does no I/O and reads no clock:
// an event and the time go in, effects come out. A request object is its own stamp, so an answer to a request
// that the machine has given up on changes nothing.
import type { MetadataCache } from '../cluster/index.ts'
import type { OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import type { Assignor } from './assignors/index.ts'

export interface MemberOptions {
  groupId: string
  protocol: 'classic' | 'consumer' | 'share'
  instanceId?: string
  rack?: string
  /** Classic only. Left out, the member adopts its group's assignor. */
  assignors?: readonly Assignor[]
  serverAssignor?: string
  sessionTimeoutMs: number
  heartbeatIntervalMs: number
  rebalanceTimeoutMs: number
}

export interface Identity {
  memberId: string
  /** The member epoch, under the heartbeat protocols. */
  generation: number
}

export interface MemberInfo extends Identity {
  state: 'joining' | 'stable' | 'rebalancing' | 'suspended' | 'left'
  assignor: string | null
  leaderId: string | null
  /** On the clock of `performance.now()`. */
  lastHeartbeatAt: number
}

export type TopicView = Pick<MetadataCache, 'topic' | 'topicById'>

export interface PartitionsById {
  topicId: string
  partitions: number[]
}

export interface JoinedMember {
  memberId: string
  groupInstanceId: string | null
  metadata: Buffer
}

export interface JoinRequest extends Identity {
  type: 'join'
  assignors: readonly Assignor[]
  topics: readonly string[]
  owned: readonly TopicPartition[]
  lastAssignment: readonly TopicPartition[]
}

/** The leader's work between Join and Sync. With `skip`, the assignment stands and only needs watching (KIP-814). */
export interface LeadRequest {
  type: 'lead'
  assignor: Assignor
  members: readonly JoinedMember[]
  skip: boolean
}

export interface SyncRequest extends Identity {
  type: 'sync'
  assignor: string
  assignments: { memberId: string; assignment: Buffer }[]
}

/** KIP-848 and share groups. Null means unchanged. */
export interface GroupHeartbeatRequest extends Identity {
  type: 'groupHeartbeat'
  /** Whether to repeat the member's settings, which also makes the broker repeat the assignment. */
  full: boolean
  topics: readonly string[] | null
  owned: PartitionsById[] | null
}

export type ClassicRequest =
  | { type: 'describe'; topics: readonly string[] }
  | JoinRequest
  | LeadRequest
  | SyncRequest
  | ({ type: 'heartbeat' } & Identity)
  | { type: 'leave'; memberId: string }

export type Request = ClassicRequest | GroupHeartbeatRequest

export type Answer =
  | { type: 'described'; assignor: string; rebalancing: boolean; outdated: boolean }
  | { type: 'memberIdRequired'; memberId: string }
  | ({ type: 'joined'; assignor: string; leaderId: string; members: JoinedMember[]; skip: boolean } & Identity)
  | { type: 'led'; assignments: SyncRequest['assignments']; shapes: ReadonlyMap<string, string> }
  | { type: 'synced'; partitions: TopicPartition[] }
  | { type: 'acknowledged' }
  | { type: 'beat'; memberId: string | null; epoch: number; intervalMs: number; assignment: PartitionsById[] | null }
  | { type: 'failed'; error: OdradekError }

export type Event =
  | { type: 'subscribe'; topics: readonly string[] }
  | { type: 'answer'; request: Request; answer: Answer }
  | { type: 'commitRefused'; identity: Identity; error: OdradekError }
  | { type: 'tick' | 'metadata' | 'listenerDone' | 'suspend' | 'resume' | 'freeze' | 'leave' }

export type Effect =
  | { type: 'send'; request: Request }
  /** A request whose answer the machine does not need. */
  | { type: 'farewell'; request: Request }
  | { type: 'assign' | 'revoke' | 'lose'; partitions: TopicPartition[] }
  | { type: 'warn' | 'fatal'; error: OdradekError }
  /** `hangUp` drops the socket that carries Join and Sync. */
  | { type: 'fenced' | 'rebalancing' | 'heartbeat' | 'hangUp' | 'rediscover' | 'refreshMetadata' }

/** `wait` is only given when the gate can open without the listener's help, so a commit cannot deadlock a rebalance. */
export type CommitGate = 'open' | 'wait' | 'closed'

export function sameTopics(a: readonly string[], b: readonly string[]): boolean {
  const known = new Set(a)
  return known.size === new Set(b).size && b.every((topic) => known.has(topic))
}
