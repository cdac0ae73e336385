import type { Ordering } from '../../src/index.ts'

/** What lets an ownership end with done work uncommitted, or overlap the next. */
export type Excuse = 'expired' | 'commit failed' | 'deadline' | 'record failed' | 'last poll' | 'paused'

export interface Seen {
  offset: number
  /** The number that the producer gave the record. */
  id: number
}

/** A partition is named `topic-number`, and a member is one life of one process. */
export type Happening =
  | { type: 'started'; ordering: Ordering; plan: string }
  | { type: 'connected' }
  | { type: 'assigned' | 'revoked' | 'lost'; partitions: string[] }
  /** A handler or loop body gets records, and then finishes or throws. */
  | { type: 'begin' | 'done' | 'threw'; partition: string; records: Seen[] }
  /** `onFailure` gave a record up on purpose, or the dead-letter topic has it. */
  | { type: 'skipped'; partition: string; offset: number }
  | { type: 'excuse'; excuse: Excuse }
  /** An OffsetCommit got no answer, so it may still take effect after a later one. */
  | { type: 'commit in doubt' }
  | { type: 'killed' }
  | { type: 'closed'; bufferedBytes: number; error?: { code: string; message: string } }
  /** The broker stored a commit. */
  | { type: 'stored'; partition: string; offset: number }
  /** For whoever reads the history. The checker ignores it. */
  | { type: 'note'; text: string }

export type Event = Happening & { at: number; member: string }

export interface Written extends Seen {
  partition: string
  key: string | null
  /** When it was written, if known. */
  at?: number
}

export interface History {
  from: 'earliest' | 'latest'
  /** Records that were acknowledged, outside a transaction or in a committed one. */
  written: Written[]
  /** The ids of records in aborted transactions. */
  aborted: number[]
  /** In the order in which they happened. */
  events: Event[]
  /** Each partition's end offset, once all is healed and drained. */
  ends: Record<string, number>
}

export function describeEvent({ at, member, type, ...rest }: Event): string {
  const details = Object.values(rest).map((value) => {
    if (!Array.isArray(value)) return typeof value === 'object' ? JSON.stringify(value) : String(value)
    return value.map((item) => (typeof item === 'string' ? item : item.offset)).join()
  })
  return [at, member, type, ...details].join(' ')
}
