import { abortable, waitAtMost } from '../async.ts'
import { fitForJson } from '../client/reporter.ts'
import { asOdradekError, type OdradekError } from '../errors.ts'
import type { Position } from '../fetch/index.ts'
import { encodeCheckpoint } from '../group/checkpoint.ts'
import { isMembershipCode, type OffsetToCommit } from '../group/index.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import type { Processing } from '../processing/processing.ts'
import { type Assignment, notOwned } from './assignment/assignment.ts'
import type { FirstSubscription } from './assignment/first-subscription.ts'
import type { Seeks } from './assignment/seek.ts'
import type { Group } from './group.ts'
import { KEEP_ALIVE_MS, keepAlive, MEMBER_KEEP_ALIVE_MS } from './keep-alive.ts'
import type { Commit } from './partition/offsets.ts'
import type { Partition } from './partition/partition.ts'
import type { AnyOptions, ConsumerEvents } from './types.ts'

const AUTO_COMMIT_INTERVAL_MS = 5000
/** A partition without a leader must not hold up its whole group's rebalance. */
const LOOKUP_WAIT_MS = 5000
const KEEP_ALIVE_WAIT_MS = 2000

export function lostBeforeCommit(tp: TopicPartition): OdradekError {
  return notOwned(tp, ' as it did when the record was read. Its present owner reads the record again')
}

interface Parts {
  processing: Processing<ConsumerEvents>
  group: Group
  assignment: Assignment
  seeks: Seeks
  first: FirstSubscription
}

interface Entry {
  partition: Partition
  position: Position
  /** Left out for a raw position, which says nothing about what is done. */
  commit?: Commit
  /** The application's own, which takes the place of a checkpoint. */
  metadata?: string | null | undefined
}

/**
 * The one queue of commits, and the auto-commit timer. Each attempt checks what is still news, so a retry never goes
 * back.
 */
export class Commits {
  /** The option `autoCommit`. */
  readonly auto: boolean
  readonly #parts: Parts
  #starts: { entries: (() => Entry[])[]; stored: Promise<unknown> } | undefined
  #queue: Promise<unknown> = Promise.resolve()
  #transaction: ((signal: AbortSignal | undefined) => Promise<void>) | undefined
  readonly #timers = new Set<NodeJS.Timeout>()

  constructor(parts: Parts, { autoCommit = true, autoCommitIntervalMs = AUTO_COMMIT_INTERVAL_MS }: AnyOptions) {
    const { lifecycle } = parts.processing
    this.auto = autoCommit
    this.#parts = parts
    lifecycle.on('connect', () => {
      const maxAgeMs = parts.group.member ? MEMBER_KEEP_ALIVE_MS : KEEP_ALIVE_MS
      if (autoCommit) this.#repeat(autoCommitIntervalMs, () => this.autoCommit())
      this.#repeat(KEEP_ALIVE_MS / 2, () => this.#keepAlive([...parts.assignment.partitions], maxAgeMs))
    })
    lifecycle.on('dispose', () => this.#timers.forEach(clearTimeout))
  }

  get isTransactional(): boolean {
    return this.#transaction !== undefined
  }

  /** From now on, done positions are stored only by `commit`, which takes those of all partitions. */
  storeThrough(commit: (signal: AbortSignal | undefined) => Promise<void>): void {
    this.#transaction = commit
  }

  /** Commits each partition's done position, where it has moved. With no partitions, waits for earlier commits. */
  async commitDone(partitions: Iterable<Partition>, signal?: AbortSignal): Promise<void> {
    const transaction = this.#transaction
    if (transaction) return this.#inTurn(() => transaction(signal), signal)
    const all = [...partitions]
    await this.#enqueue(() => {
      for (const partition of all) partition.learnEpoch()
      return all.flatMap((partition) => entryOf(partition, partition.offsets.dueCommit()))
    }, signal)
  }

  /** Commits all that is done. It never rejects. */
  autoCommit(): Promise<void> {
    const { assignment, processing } = this.#parts
    return this.commitDone(assignment.partitions).catch((error: unknown) => {
      if (!processing.cluster.signal.aborted) this.failedUnawaited(error)
    })
  }

  /** The last commit of these partitions. It also covers starts and seeks whose offsets are still being looked up. */
  async beforeRelease(leaving: readonly Partition[], starts: Promise<unknown>, signal?: AbortSignal): Promise<void> {
    const partitions = this.auto ? leaving : []
    await this.commitDone(partitions, signal)
    await waitAtMost(LOOKUP_WAIT_MS, abortable(Promise.all([starts, ...this.#lookups(partitions)]), signal)).catch(
      () => {},
    )
    await this.commitDone(partitions, signal)
    await waitAtMost(KEEP_ALIVE_WAIT_MS, this.#keepAlive(leaving, KEEP_ALIVE_MS, signal))
  }

  /** Commits positions that the application named, and rejects if a partition goes before that is stored. */
  async commitAt(positions: ReadonlyMap<Partition, Position | undefined>): Promise<void> {
    const sought = [...positions].flatMap(([partition, position]) =>
      partition.offsets.commitOf(position) ? [] : partition,
    )
    const lookups = this.#lookups(sought)
    await this.#commitAt([...positions])
    await Promise.all(lookups)
    await this.#commitAt(sought.map((partition) => [partition, partition.offsets.done]))
  }

  /** `prepare` runs in the commit's turn, so that commits keep their order. */
  async commitRaw(entries: Omit<Entry, 'commit'>[], prepare: () => Promise<void>): Promise<void> {
    expectStored(
      entries,
      await this.#inTurn(() => prepare().then(() => this.#send(() => entries, undefined)), undefined),
    )
  }

  /** Stores where a partition starts. Starts that wait for the same turn share a request. */
  commitStart(partition: Partition, position: Position, topicId: string | undefined): Promise<unknown> {
    if (!this.#starts) {
      const entries: (() => Entry[])[] = []
      const stored = this.#enqueue(() => {
        if (this.#starts?.entries === entries) this.#starts = undefined
        return entries.flatMap((entry) => entry())
      })
      this.#starts = { entries, stored }
    }
    // A hook may seek or commit meanwhile.
    this.#starts.entries.push(() =>
      partition.version === 0 && !partition.offsets.stored && partition.topicId === topicId
        ? [{ partition, position }]
        : [],
    )
    return this.#starts.stored
  }

  /** What is stored for a position: with the application's metadata, or else with a checkpoint if one is needed. */
  offsetOf({ partition: owned, position, commit, metadata }: Entry): OffsetToCommit {
    const { topic, partition, topicId } = owned
    const offset = { topic, partition, topicId, ...position }
    if (metadata) return { ...offset, metadata }
    const done = commit && { topicId: owned.cursor.topicId, ranges: commit.done }
    const checkpoint = encodeCheckpoint(position.offset, { ...this.#parts.first.checkpointOf(topic), done })
    return checkpoint === null ? offset : { ...offset, metadata: checkpoint, checkpoint: true }
  }

  noteStored(entries: readonly Entry[]): void {
    const offsets = entries.map(({ partition: { topic, partition, offsets }, position, commit }) => {
      if (commit) offsets.noteCommit(commit, performance.now())
      else offsets.noteRawCommit(position, performance.now())
      return { topic, partition, nextOffset: position.offset }
    })
    if (offsets.length > 0) this.#parts.processing.reporter.emit('commit', fitForJson({ offsets }))
  }

  /** Whether a later commit may succeed. From outside a group that has members, none can. */
  mayPass({ code, kafkaCode }: OdradekError): boolean {
    return code === 'COMMIT_FAILED' && (this.#parts.group.member !== undefined || !isMembershipCode(kafkaCode))
  }

  /** A commit that nobody awaits has failed. That costs only repeats, unless it can never succeed. */
  failedUnawaited(thrown: unknown, timedOut = false): void {
    const { processing } = this.#parts
    const error = asOdradekError(thrown)
    if (this.mayPass(error) || (error.code === 'COMMIT_FAILED' && timedOut)) processing.reporter.warn(error)
    else processing.lifecycle.fail(error)
  }

  #repeat(ms: number, work: () => Promise<void>): void {
    if (this.#parts.processing.cluster.signal.aborted) return
    const timer = setTimeout(() => {
      this.#timers.delete(timer)
      void work().then(() => this.#repeat(ms, work))
    }, ms)
    this.#timers.add(timer)
  }

  /** It never rejects: nothing was asked for, and a consumer that never commits may lack the right to. */
  async #keepAlive(partitions: readonly Partition[], maxAgeMs: number, signal?: AbortSignal): Promise<void> {
    const { group, first, processing } = this.#parts
    const due = (): Partition[] =>
      partitions.filter(
        ({ offsets, mayCommit }) => mayCommit && offsets.stored && performance.now() - offsets.storedAt > maxAgeMs,
      )
    if (this.#transaction || due().length === 0) return
    // It holds the queue, so it must not wait for somebody's transaction for long.
    const patience = new AbortController()
    const work = async (): Promise<void> => {
      await waitAtMost(KEEP_ALIVE_WAIT_MS, abortable(keepAlive(group, first, due(), patience.signal), signal))
    }
    await this.#inTurn(work, signal ?? processing.cluster.signal).catch(() => {})
    patience.abort()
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
    return this.#inTurn(() => this.#send(collect, signal), signal)
  }

  #inTurn<T>(work: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    const result = abortable(this.#queue, signal).then(work, work)
    this.#queue = result.catch(() => {})
    return result
  }

  async #send(collect: () => Entry[], signal: AbortSignal | undefined): Promise<Set<Partition>> {
    const { group } = this.#parts
    const sent = new Map<string, Entry>()
    const stored = await group.offsets.commit(() => {
      return collect().flatMap((entry) => {
        if (!entry.partition.mayCommit) return []
        const offset = this.offsetOf(entry)
        sent.set(entry.partition.key, entry)
        return [offset]
      })
    }, signal)
    const entries = stored.map((offset) => sent.get(partitionKey(offset)) as Entry)
    this.noteStored(entries)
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
