import { OdradekError, quote } from '../errors.ts'
import type { Position } from '../fetch/index.ts'
import type { GroupOffsets, OffsetToCommit } from '../group/index.ts'
import type { TopicPartition } from '../partitions.ts'
import { ZERO_UUID } from '../protocol/index.ts'
import type { Partition } from './partition.ts'
import type { PartitionOffset } from './types.ts'

/** Brokers drop a commit after days without a member or a new commit, which would send an idle partition back to `from`. */
const RECOMMIT_MS = 3_600_000

export function notOwned({ topic, partition }: TopicPartition, consequence: string): OdradekError {
  const message = `This consumer does not own topic ${quote(topic)} partition ${partition}${consequence}`
  return new OdradekError('PARTITION_NOT_OWNED', message, { topic, partition })
}

export function lostBeforeCommit(tp: TopicPartition): OdradekError {
  return notOwned(tp, ' as it did when the record was read. Its present owner reads the record again')
}

interface Entry {
  partition: Partition
  position: Position
  stamp: number
  metadata?: string | null | undefined
}

/** Stores positions as the group's offsets. What to store is looked up anew for each attempt, so a retry never goes back. */
export class Commits {
  count = 0
  readonly #offsets: GroupOffsets
  readonly #report: (offsets: PartitionOffset[]) => void
  #starts: { entries: Entry[]; stored: Promise<unknown> } | undefined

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

  /** Commits positions that the application named, and rejects if a partition goes before that is stored. */
  async at(positions: ReadonlyMap<Partition, Position>): Promise<void> {
    const entries = Array.from(positions, ([partition, position]) => {
      return { partition, position, stamp: partition.progress.stamp }
    })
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

  async #store(remember: boolean, signal: AbortSignal | undefined, collect: () => Entry[]): Promise<Set<Partition>> {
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
    for (const { partition, position, stamp } of remember ? entries : []) {
      partition.committed = { offset: position.offset, stamp, storedAt }
    }
    if (stored.length > 0) {
      this.count++
      this.#report(stored.map(({ topic, partition, offset }) => ({ topic, partition, nextOffset: offset })))
    }
    return new Set(entries.map((entry) => entry.partition))
  }
}
