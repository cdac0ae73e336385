import { abortable, closedError, within } from '../async.ts'
import { OdradekError, quote } from '../errors.ts'
import type { Position } from '../fetch/index.ts'
import type { GroupOffsets, OffsetToCommit } from '../group/index.ts'
import type { TopicPartition } from '../partitions.ts'
import { ZERO_UUID } from '../protocol/index.ts'
import type { Partition } from './partition.ts'
import type { PartitionOffset } from './types.ts'

/** Brokers drop a commit after days without a member or a new commit, which would send an idle partition back to `from`. */
const RECOMMIT_MS = 3_600_000
/** A partition without a leader must not hold up its whole group's rebalance. */
const SEEK_WAIT_MS = 5000

export function notOwned({ topic, partition }: TopicPartition, consequence: string): OdradekError {
  const message = `This consumer does not own topic ${quote(topic)} partition ${partition}${consequence}`
  return new OdradekError('PARTITION_NOT_OWNED', message, { topic, partition })
}

export function lostBeforeCommit(tp: TopicPartition): OdradekError {
  return notOwned(tp, ' as it did when the record was read. Its present owner reads the record again')
}

export function closedBeforeCommit(): OdradekError {
  const message =
    'The consumer has closed with records uncommitted. Make the last commit in onRevoked, which runs on close'
  return new OdradekError('CLOSED', message)
}

interface Entry {
  partition: Partition
  position: Position
  stamp: number
  metadata?: string | null | undefined
}

function seeksOf(partitions: readonly Partition[]): Promise<void>[] {
  return partitions.flatMap(({ seeking }) => seeking ?? [])
}

/** Stores positions as the group's offsets. What to store is looked up anew for each attempt, so a retry never goes back. */
export class Commits {
  count = 0
  readonly #offsets: GroupOffsets
  readonly #report: (offsets: PartitionOffset[]) => void
  #starts: { entries: Entry[]; stored: Promise<unknown> } | undefined
  #queue: Promise<unknown> = Promise.resolve()

  constructor(offsets: GroupOffsets, report: (offsets: PartitionOffset[]) => void) {
    this.#offsets = offsets
    this.#report = report
  }

  /** Commits each partition's done position, where it has moved. With no partitions, waits for earlier commits. */
  async done(partitions: Iterable<Partition>, signal?: AbortSignal): Promise<void> {
    const all = [...partitions]
    await this.#store(true, signal, () => {
      const now = performance.now()
      return all.flatMap((partition) => {
        const { progress, committed } = partition
        const position = progress.done
        if (!position) return []
        const unchanged = committed?.offset === position.offset && now - committed.storedAt < RECOMMIT_MS
        return unchanged ? [] : [{ partition, position, stamp: progress.stamp }]
      })
    })
  }

  /** The commit before a release, which also covers seeks whose offsets are still being looked up. */
  async last(partitions: readonly Partition[], signal?: AbortSignal): Promise<void> {
    const seeks = seeksOf(partitions)
    await this.done(partitions, signal)
    if (seeks.length === 0) return
    await within(SEEK_WAIT_MS, abortable(Promise.all(seeks), signal), closedError).catch(() => {})
    await this.done(partitions, signal)
  }

  /** Commits positions that the application named, and rejects if a partition goes before that is stored. */
  async at(positions: ReadonlyMap<Partition, Position | undefined>): Promise<void> {
    const sought = [...positions.keys()].filter(({ seeking }) => seeking)
    const seeks = seeksOf(sought)
    await this.#at([...positions])
    await Promise.all(seeks)
    await this.#at(sought.map((partition) => [partition, partition.progress.done]))
  }

  async #at(positions: [Partition, Position | undefined][]): Promise<void> {
    const entries = positions.flatMap(([partition, position]) => {
      return position ? { partition, position, stamp: partition.progress.stamp } : []
    })
    if (entries.length === 0) return
    const isNews = ({ partition: { committed, progress }, position, stamp }: Entry): boolean => {
      if (stamp !== progress.stamp) return false
      return committed?.stamp !== stamp || committed.offset < position.offset
    }
    this.#expect(entries, await this.#store(true, undefined, () => entries.filter(isNews)))
  }

  /** Raw positions, which say nothing about what is done. */
  async raw(entries: Omit<Entry, 'stamp'>[]): Promise<void> {
    const stamped = entries.map((entry) => ({ ...entry, stamp: 0 }))
    this.#expect(stamped, await this.#store(false, undefined, () => stamped))
  }

  /** Stores where a partition starts. Starts that wait for the same turn share a request. */
  start(partition: Partition, position: Position): Promise<unknown> {
    if (!this.#starts) {
      const entries: Entry[] = []
      const stored = this.#store(false, undefined, () => {
        if (this.#starts?.entries === entries) this.#starts = undefined
        return entries.filter((entry) => entry.partition.progress.stamp === entry.stamp)
      })
      this.#starts = { entries, stored }
    }
    this.#starts.entries.push({ partition, position, stamp: partition.progress.stamp })
    return this.#starts.stored
  }

  #expect(entries: Entry[], stored: ReadonlySet<Partition>): void {
    for (const { partition, position } of entries) {
      if (stored.has(partition) || partition.phase !== 'released') continue
      if ((partition.committed?.offset ?? -1n) < position.offset) throw lostBeforeCommit(partition)
    }
  }

  /** One at a time, so that each decides what is news only once the one before it has been noted. */
  #store(remember: boolean, signal: AbortSignal | undefined, collect: () => Entry[]): Promise<Set<Partition>> {
    const send = (): Promise<Set<Partition>> => this.#send(remember, signal, collect)
    const stored = abortable(this.#queue, signal).then(send, send)
    this.#queue = stored.catch(() => {})
    return stored
  }

  async #send(remember: boolean, signal: AbortSignal | undefined, collect: () => Entry[]): Promise<Set<Partition>> {
    const sent = new Map<OffsetToCommit, Entry>()
    const stored = await this.#offsets.commit(() => {
      return collect().flatMap((entry) => {
        const { topic, partition, phase, cursor } = entry.partition
        if (phase === 'released' || cursor.topicMissing) return []
        const topicId = cursor.topicId === ZERO_UUID ? undefined : cursor.topicId
        const offset = { topic, partition, ...entry.position, metadata: entry.metadata, topicId }
        sent.set(offset, entry)
        return [offset]
      })
    }, signal)
    const entries = stored.map((offset) => sent.get(offset) as Entry)
    const storedAt = performance.now()
    for (const { partition, position, stamp } of entries) {
      if (remember) partition.committed = { offset: position.offset, stamp, storedAt }
      // The interval leaves a raw position alone until more is done, but commit() replaces it.
      else if (partition.committed) partition.committed.stamp = stamp
    }
    if (stored.length > 0) {
      this.count++
      this.#report(stored.map(({ topic, partition, offset }) => ({ topic, partition, nextOffset: offset })))
    }
    return new Set(entries.map((entry) => entry.partition))
  }
}
