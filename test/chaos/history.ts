// What a run records, and all that the checker is given. A partition is named `topic-number`, and a member is one life
// of one process. Times are in milliseconds.
import type { Ordering, TopicPartition } from '../../src/index.ts'

/**
 * What lets an ownership end with done work uncommitted, or overlap the next. A transaction is `overtaken` when the
 * group's generation changes before its offsets arrive.
 */
export type Excuse =
  'expired' | 'commit failed' | 'deadline' | 'record failed' | 'last poll' | 'topic deleted' | 'overtaken'

export interface Seen {
  offset: number
  /** The number that the producer gave the record. */
  id: number
}

/** What a member's options entitle it to. */
export interface Traits {
  ordering: Ordering
  /** How many handlers may run at once. */
  concurrency: number
  maxBufferedBytes: number
  /** The longest that its timeouts let trouble go unnoticed. */
  patienceMs: number
  /** Left out under manual commits. */
  commitIntervalMs?: number
  /** It stands for another client: it commits only where it has read, and neither reads nor writes checkpoints. */
  foreign?: boolean
  /** Its handlers write one output for each input. */
  writes?: 'atLeastOnce' | 'exactlyOnce'
}

interface Handling<Type> {
  type: Type
  partition: string
  records: Seen[]
}

type MemberHappening =
  | { type: 'started'; traits: Traits; plan: string }
  | { type: 'connected' | 'rebalancing' | 'stopping' | 'killed' | 'producer closed' | 'thread killed' }
  | { type: 'assigned' | 'revoked' | 'lost'; partitions: string[] }
  /** A handler or loop body gets records, and then finishes or does not. */
  | Handling<'begin'>
  | Handling<'done' | 'threw'>
  /** An async deserializer has rejected a record, which is tried again. */
  | { type: 'unreadable'; id: number }
  /** A dead letter waits in a transaction, so later records need not wait for it. */
  | { type: 'set aside'; partition: string; offset: number }
  /** `onFailure` gave a record up on purpose, or the dead-letter topic has it. */
  | { type: 'skipped'; partition: string; offset: number; id?: number }
  /** `offset` is where reading goes on. A `landmark` is looked up later, `past` is one beyond the end, and a `kept` seek may or may not apply again. */
  | {
      type: 'sought'
      partition: string
      offset: number
      how: 'offset' | 'landmark' | 'past' | 'kept'
      byRecord: boolean
    }
  | { type: 'gap'; partition: string; from: number; to: number; reason: string }
  /** What `health()`, `stats()`, `paused()` and `position()` give, about once a second. */
  | {
      type: 'sample'
      reason: string
      ready: boolean
      bufferedBytes: number
      paused: string[]
      positions?: Record<string, number>
    }
  | { type: 'excuse'; excuse: Excuse }
  /** An OffsetCommit got no answer, so it may still take effect after a later one. */
  | { type: 'commit in doubt' }
  | { type: 'closed'; bufferedBytes: number; error?: { code: string; message: string } }
  /** A `Producer` was given records, and then settled them. Their numbers rise in the order of the calls. */
  | { type: 'sent'; ids: number[] }
  | { type: 'acknowledged'; partition: string; records: Seen[] }
  | { type: 'rejected'; id: number; code: string }

type ClusterHappening =
  /** The broker stored a commit. `done` is its checkpoint's list, and `end` the log's end at the time. */
  | { type: 'stored'; partition: string; offset: number; leaderEpoch?: number; done?: number[]; end?: number }
  /** The broker refused a commit's metadata, or lost all of the group's commits. */
  | { type: 'metadata refused' | 'commits lost' }
  /** A share group's broker was told that these records are done. */
  | { type: 'accepted'; partition: string; offsets: number[] }
  | { type: 'partitions added' | 'partitions deleted'; partitions: string[] }
  /** Retention. */
  | { type: 'trimmed'; partition: string; before: number }
  | { type: 'truncated'; partition: string; end: number; leaderEpoch: number }
  /** What the handlers depend on is down for this long. */
  | { type: 'outage'; ms: number }

/** A note is for whoever reads the history. The checker ignores it. */
export type Happening = MemberHappening | ClusterHappening | { type: 'note'; text: string }

export type Event = Happening & { at: number; member: string }
export type EventOf<Type extends Event['type']> = Event & { type: Type }

export interface Written extends Seen {
  partition: string
  key: string | null
  /** When it was written, and when no open transaction held it back any more, if known. */
  at?: number
  visibleAt?: number
  /** How often its partition had been truncated or deleted before. Default 0. */
  era?: number
  /** No handler or deserializer ever succeeds with it. */
  bad?: boolean
}

/** A record that a member wrote, as a `read_committed` reader finds it at the end. */
export interface Output extends Seen {
  partition: string
  member: string
}

export interface History {
  from: 'earliest' | 'latest'
  /** The group subscribes to a pattern. */
  pattern?: boolean
  share?: boolean
  /** Nothing failed: there were only orderly changes. */
  calm?: boolean
  /** How long a rebalance may wait for a static member that has stopped. */
  absenceMs?: number
  /** The most that one batch holds in memory once inflated, and how many brokers there are. */
  batchBytes: number
  brokers: number
  /** Records that were acknowledged, outside a transaction or in a committed one. */
  written: Written[]
  /** The ids of records in aborted transactions. */
  aborted: number[]
  /** What handlers wrote, each with the id of its input. In the order of the logs. */
  outputs?: Output[]
  /** The ids in the dead-letter topic, as that reader finds them. */
  letters?: number[]
  /** What the members' own producers wrote. In the order of the logs. */
  sent?: Output[]
  /** In the order in which they happened. */
  events: Event[]
  /** Each partition's end offset, once all is healed and drained. */
  ends: Record<string, number>
}

export const nameOf = ({ topic, partition }: TopicPartition): string => `${topic}-${partition}`
export const topicOf = (partition: string): string => partition.slice(0, partition.lastIndexOf('-'))

export function describeEvent({ at, member, type, ...rest }: Event): string {
  const details = Object.values(rest).map((value: unknown) => {
    if (!Array.isArray(value)) return typeof value === 'string' ? value : JSON.stringify(value)
    return `[${value.map((item) => (typeof item === 'object' ? item.offset : item)).join()}]`
  })
  return [at, member, type, ...details].join(' ')
}
