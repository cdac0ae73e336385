import { abortable, waitAtMost } from '../async.ts'
import { fitForJson } from '../client/reporter.ts'
import { asOdradekError, type OdradekError } from '../errors.ts'
import type { Position } from '../fetch/index.ts'
import type { OffsetToCommit } from '../group/index.ts'
import type { TopicPartition } from '../partitions.ts'
import type { Processing } from '../processing/processing.ts'
import { ZERO_UUID } from '../protocol/index.ts'
import { type Assignment, notOwned } from './assignment/assignment.ts'
import type { Seeks } from './assignment/seek.ts'
import type { Group } from './group.ts'
import type { Commit } from './partition/offsets.ts'
import type { Partition } from './partition/partition.ts'
import type { AnyOptions, ConsumerEvents } from './types.ts'

const AUTO_COMMIT_INTERVAL_MS = 5000
/** A partition without a leader must not hold up its whole group's rebalance. */
const SEEK_WAIT_MS = 5000

export function lostBeforeCommit(tp: TopicPartition): OdradekError {
  return notOwned(tp, ' as it did when the record was read. Its present owner reads the record again')
}

interface Parts {
  processing: Processing<ConsumerEvents>
  group: Group
  assignment: Assignment
  seeks: Seeks
}

interface Entry {
  partition: Partition
  position: Position
  /** Left out for a raw position, which says nothing about what is done. */
  commit?: Commit
  metadata?: string | null | undefined
}

/**
 * The one queue of commits, and the auto-commit timer. What to store is looked up anew for each attempt, so a retry
 * never goes back.
 */
export class Commits {
  /** The option `autoCommit`. */
  readonly auto: boolean
  readonly #parts: Parts
  #starts: { entries: (() => Entry[])[]; stored: Promise<unknown> } | undefined
  #queue: Promise<unknown> = Promise.resolve()
  #timer: NodeJS.Timeout | undefined

  constructor(parts: Parts, { autoCommit = true, autoCommitIntervalMs = AUTO_COMMIT_INTERVAL_MS }: AnyOptions) {
    const { lifecycle } = parts.processing
    this.auto = autoCommit
    this.#parts = parts
    if (autoCommit) lifecycle.on('connect', () => this.#autoCommitAfter(autoCommitIntervalMs))
    lifecycle.on('dispose', () => clearTimeout(this.#timer))
  }

  /** Commits each partition's done position, where it has moved. With no partitions, waits for earlier commits. */
  async commitDone(partitions: Iterable<Partition>, signal?: AbortSignal): Promise<void> {
    const all = [...partitions]
    await this.#enqueue(() => {
      const now = performance.now()
      return all.flatMap((partition) => entryOf(partition, partition.offsets.dueCommit(now)))
    }, signal)
  }

  /** Commits all that is done. It never rejects. */
  autoCommit(): Promise<void> {
    const { assignment, processing } = this.#parts
    return this.commitDone(assignment.partitions).catch((error: unknown) => {
      if (!processing.cluster.signal.aborted) this.failedUnawaited(error)
    })
  }

  /** The last commit of these partitions, which also covers seeks whose offsets are still being looked up. */
  async beforeRelease(leaving: readonly Partition[], signal?: AbortSignal): Promise<void> {
    const partitions = this.auto ? leaving : []
    const lookups = this.#lookups(partitions)
    await this.commitDone(partitions, signal)
    if (lookups.length === 0) return
    await waitAtMost(SEEK_WAIT_MS, abortable(Promise.all(lookups), signal)).catch(() => {})
    await this.commitDone(partitions, signal)
  }

  /** Commits positions that the application named, and rejects if a partition goes before that is stored. */
  async commitAt(positions: ReadonlyMap<Partition, Position | undefined>): Promise<void> {
    const sought = [...positions].flatMap(([partition, position]) => (position ? [] : partition))
    const lookups = this.#lookups(sought)
    await this.#commitAt([...positions])
    await Promise.all(lookups)
    await this.#commitAt(sought.map((partition) => [partition, partition.offsets.done]))
  }

  async commitRaw(entries: Omit<Entry, 'commit'>[]): Promise<void> {
    expectStored(entries, await this.#enqueue(() => entries))
  }

  /** Stores where a partition starts. Starts that wait for the same turn share a request. */
  commitStart(partition: Partition, position: Position): Promise<unknown> {
    if (!this.#starts) {
      const entries: (() => Entry[])[] = []
      const stored = this.#enqueue(() => {
        if (this.#starts?.entries === entries) this.#starts = undefined
        return entries.flatMap((entry) => entry())
      })
      this.#starts = { entries, stored }
    }
    const { version } = partition
    this.#starts.entries.push(() => (partition.version === version ? [{ partition, position }] : []))
    return this.#starts.stored
  }

  /** A commit that nobody awaits has failed. That costs only repeats, unless it can never succeed. */
  failedUnawaited(thrown: unknown, timedOut = false): void {
    const { processing, group } = this.#parts
    const error = asOdradekError(thrown)
    if (error.code === 'COMMIT_FAILED' && (group.member || timedOut)) processing.reporter.warn(error)
    else processing.lifecycle.fail(error)
  }

  #autoCommitAfter(ms: number): void {
    if (this.#parts.processing.cluster.signal.aborted) return
    this.#timer = setTimeout(() => void this.autoCommit().then(() => this.#autoCommitAfter(ms)), ms)
  }

  #lookups(partitions: readonly Partition[]): Promise<void>[] {
    return partitions.flatMap((partition) => this.#parts.seeks.lookup(partition) ?? [])
  }

  async #commitAt(positions: [Partition, Position | undefined][]): Promise<void> {
    const entries = positions.flatMap(([partition, position]) =>
      entryOf(partition, partition.offsets.commitOf(position)),
    )
    if (entries.length === 0) return
    const news = (): Entry[] => entries.filter(({ partition, commit }) => partition.offsets.isNews(commit))
    expectStored(entries, await this.#enqueue(news))
  }

  /** One at a time, so that each decides what is news only once the one before it has been noted. */
  #enqueue(collect: () => Entry[], signal?: AbortSignal): Promise<Set<Partition>> {
    const send = (): Promise<Set<Partition>> => this.#send(collect, signal)
    const stored = abortable(this.#queue, signal).then(send, send)
    this.#queue = stored.catch(() => {})
    return stored
  }

  async #send(collect: () => Entry[], signal: AbortSignal | undefined): Promise<Set<Partition>> {
    const { processing, group } = this.#parts
    const sent = new Map<OffsetToCommit, Entry>()
    const stored = await group.offsets.commit(() => {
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
    for (const { partition, position, commit } of entries) {
      if (commit) partition.offsets.noteCommit(commit, performance.now())
      else partition.offsets.noteRawCommit(position.offset)
    }
    const offsets = stored.map(({ topic, partition, offset }) => ({ topic, partition, nextOffset: offset }))
    if (offsets.length > 0) processing.reporter.emit('commit', fitForJson({ offsets }))
    return new Set(entries.map((entry) => entry.partition))
  }
}

function entryOf(partition: Partition, commit: Commit | undefined): (Entry & { commit: Commit })[] {
  return commit ? [{ partition, position: commit.position, commit }] : []
}

function expectStored(entries: Entry[], stored: ReadonlySet<Partition>): void {
  for (const { partition, position } of entries) {
    if (stored.has(partition) || partition.phase !== 'released') continue
    if ((partition.offsets.committed ?? -1n) < position.offset) throw lostBeforeCommit(partition)
  }
}
