import type { Writable } from 'node:stream'
import type { WritableStream } from 'node:stream/web'
import { waitMs } from '../client/checks.ts'
import { Fetcher, type PartitionLag, threadsEnded } from '../fetch/index.ts'
import { sortedPartitions, type TopicPartition } from '../partitions.ts'
import { HealthMonitor } from '../processing/health.ts'
import { recordsPerSecond } from '../processing/options.ts'
import { createProcessing } from '../processing/processing.ts'
import type { RecordOf } from '../processing/record-types.ts'
import type { Health, TopicDeserializers, Topics } from '../processing/types.ts'
import type { GroupMetadata } from '../producer/core/index.ts'
import { SendTracing } from '../producer/tracing.ts'
import { Assignment } from './assignment/assignment.ts'
import { caughtUp } from './assignment/caught-up.ts'
import { FirstSubscription } from './assignment/first-subscription.ts'
import { Pauses } from './assignment/pauses.ts'
import { Rebalance } from './assignment/rebalance.ts'
import { Seeks } from './assignment/seek.ts'
import { StartPositions } from './assignment/start-positions.ts'
import { Subscriber } from './assignment/subscribe.ts'
import { Until } from './assignment/until.ts'
import { Commits } from './commits.ts'
import { checkFill, type FillPlan, planFill } from './delivery/fill.ts'
import { BatchIterator, RecordIterator } from './delivery/iterators.ts'
import { pipe } from './delivery/pipe.ts'
import { Poller } from './delivery/poll.ts'
import { ReadyQueue } from './delivery/ready-queue.ts'
import { run } from './delivery/run.ts'
import { createGroup } from './group.ts'
import { ConsumerHealth } from './health.ts'
import { lag } from './lag.ts'
import {
  type Committable,
  commitDelivered,
  commitOffsets,
  commitRecords,
  committed,
  groupMetadata,
} from './manual-commit.ts'
import { aPartition, checkOptions, fetchSettings, seekTarget, somePartitions } from './options.ts'
import { openPort } from './port.ts'
import type { BatchOf } from './record-types.ts'
import { countStats } from './stats.ts'
import type {
  AnyOptions,
  ConsumerEvents,
  ConsumerOptions,
  Fill,
  PartitionOffset,
  RunOptions,
  SeekTarget,
  Stats,
} from './types.ts'

const EVENTS = ['assigned', 'lost', 'rebalancing', 'heartbeat', 'commit', 'gap'] as const

/** Each part is given those above it. Only the member's and the fetcher's news travels down. */
function wire(owner: object, options: AnyOptions) {
  const topics = options.topics ?? options.partitions?.map(({ topic }) => topic)
  const processing = createProcessing<ConsumerEvents>(
    owner,
    { ...options, topics, badRecordAdvice: 'return false for them from retry.when' },
    EVENTS,
  )
  const { cluster, lifecycle, reporter } = processing
  const fetcher: Fetcher = new Fetcher(cluster, fetchSettings(options), {
    fatal: lifecycle.fail,
    warning: (error) => reporter.warn(error),
    threaded: (threaded) => processing.pacer.setThreaded(threaded),
    exhausted: () => queue.flush(),
    fetched: (reply) => reporter.emit('fetch', reply),
  })
  const { finder } = fetcher
  const group = createGroup(processing, options, {
    assign: (added) => rebalance.assign(added),
    revoke: (partitions) => rebalance.revoke(partitions),
    fenced: () => rebalance.lose(),
    lose: () => rebalance.changed(),
    stable: () => rebalance.mayBeStable(),
  })
  const queue = new ReadyQueue(processing, fetcher, group?.member)
  const assignment = new Assignment(processing, fetcher, queue, options)
  const pauses = new Pauses(lifecycle, assignment)
  const seeks = new Seeks(processing, finder, assignment, options)
  const first = new FirstSubscription(processing, finder, options.from)
  const commits = group && new Commits({ processing, group, assignment, seeks, first }, options)
  const starts = new StartPositions({ processing, finder, first, group, commits })
  const rebalance: Rebalance = new Rebalance(
    { processing, assignment, queue, starts, commits, member: group?.member },
    options,
  )
  const parts = { processing, fetcher, finder, group, queue, assignment, pauses, seeks, first, commits, rebalance }
  const until = options.until && new Until(parts, options.until)
  const subscriber = new Subscriber({ ...parts, until }, options)
  const monitor = new HealthMonitor(
    processing,
    new ConsumerHealth(parts, options.maxProcessingMs),
    options.maxProcessingMs,
  )
  lifecycle.on('stop', () => fetcher.close())
  lifecycle.follow({
    connect: () => subscriber.connect(),
    disposed: threadsEnded,
    drain: () => rebalance.drainAll(),
    leave: (deadline) => rebalance.leave(deadline),
  })
  openPort(owner, parts)
  const sendTracing = new SendTracing(owner, options.clientId, (warning) => reporter.warn(warning))
  return { ...parts, lifecycle, sendTracing, subscriber, monitor, stats: countStats(parts) }
}

/** Reads Kafka topics, alone or in a group. It connects on first use. docs/api.md has the rules. */
export class Consumer<K = Buffer, V = Buffer, T extends TopicDeserializers = {}>
  implements AsyncIterable<RecordOf<K, V, T>>, AsyncDisposable
{
  readonly #parts: ReturnType<typeof wire>
  #poller: Poller | undefined

  constructor(options: ConsumerOptions<K, V, T>) {
    checkOptions(options as AnyOptions)
    this.#parts = wire(this, { ...options } as AnyOptions)
  }

  /** Resolves once the consumer has closed, for whatever reason. A fatal error goes to the read, and to the `close` event. */
  get closed(): Promise<void> {
    return this.#parts.lifecycle.closed
  }

  /** The condition for a `poll` loop. */
  get isClosed(): boolean {
    const { isClosed, error } = this.#parts.lifecycle
    return isClosed && (!this.#poller || this.#poller.ended || !error)
  }

  /** Optional, as every read connects. Rejects if the brokers cannot be reached. */
  connect(): Promise<void> {
    return this.#parts.lifecycle.connect()
  }

  /** Sets or replaces the topics. */
  subscribe(topics: Topics): void {
    this.#parts.subscriber.subscribe(topics)
  }

  /** A record is done when the loop asks for the next. Leaving the loop closes the consumer. */
  [Symbol.asyncIterator](): AsyncIterableIterator<RecordOf<K, V, T>> {
    const { processing, queue } = this.#parts
    return new RecordIterator(processing, queue, this.#autoCommits)[Symbol.asyncIterator]() as AsyncIterableIterator<
      RecordOf<K, V, T>
    >
  }

  /** Batches of one partition each. A batch is done when the loop asks for the next. */
  batches(fill: Fill = {}): AsyncIterableIterator<BatchOf<K, V, T>> {
    const { processing, queue } = this.#parts
    return new BatchIterator(processing, queue, this.#autoCommits, this.#plan(fill)) as AsyncIterableIterator<
      BatchOf<K, V, T>
    >
  }

  /** Records of any partitions, or `[]` after `timeoutMs`. They are done when `poll` is called again. */
  async poll(timeoutMs: number, fill: Fill = {}): Promise<RecordOf<K, V, T>[]> {
    if (timeoutMs !== Infinity) waitMs(typeof timeoutMs === 'number' ? Math.ceil(timeoutMs) : timeoutMs, 'timeoutMs')
    this.#poller ??= new Poller(this.#parts.processing, this.#parts.queue)
    return this.#poller.poll(timeoutMs, this.#plan(fill)) as Promise<RecordOf<K, V, T>[]>
  }

  /** Calls a handler until the consumer closes, and rejects on a fatal error. A record is done when its handler resolves. */
  run(options: RunOptions<K, V, T>): Promise<void> {
    return run(this.#parts, options as unknown as RunOptions<unknown, unknown>)
  }

  /** Writes records to a Node stream in object mode or a web stream, and ends it on close. A record is done when its write has called back. */
  pipeTo(writable: Writable | WritableStream<RecordOf<K, V, T>>): Promise<void> {
    return pipe(this.#parts, writable, this.#autoCommits)
  }

  /** Marks records done and commits. With no argument, covers all that was handed out. Under `run`, the done prefix only. */
  commit(records?: RecordOf<K, V, T> | readonly RecordOf<K, V, T>[] | BatchOf<K, V, T>): Promise<void> {
    return records === undefined ? commitDelivered(this.#parts) : commitRecords(this.#parts, records as Committable)
  }

  /** Commits raw positions for owned partitions. It neither marks records done nor seeks. */
  commitOffsets(offsets: readonly PartitionOffset[]): Promise<void> {
    return commitOffsets(this.#parts, offsets)
  }

  /** The group's commits for these partitions, or for the owned ones. Those without a commit are left out. */
  committed(partitions?: readonly TopicPartition[]): Promise<Required<PartitionOffset>[]> {
    return committed(this.#parts, partitions)
  }

  /** What a transactional producer needs to commit for this member. It throws if any of `records` has a new owner. */
  groupMetadata(records: RecordOf<K, V, T> | readonly RecordOf<K, V, T>[] | BatchOf<K, V, T> = []): GroupMetadata {
    return groupMetadata(this.#parts, records as Committable)
  }

  /** The next record of the partition comes from there. Records in hand are voided, and the target counts as done. */
  seek(target: TopicPartition & { offset: SeekTarget }): void {
    aPartition(target, 'seek')
    seekTarget(target.offset, 'seek.offset')
    this.#parts.seeks.seek(target)
  }

  /** Holds from the next delivery, and through rebalances. With no argument, it covers future partitions too. */
  pause(partitions?: readonly TopicPartition[]): void {
    if (partitions !== undefined) somePartitions(partitions, 'partitions')
    this.#parts.pauses.set(true, partitions)
  }

  /** Undoes `pause`, for these partitions or for all. */
  resume(partitions?: readonly TopicPartition[]): void {
    if (partitions !== undefined) somePartitions(partitions, 'partitions')
    this.#parts.pauses.set(false, partitions)
  }

  /** Changes the limit for this member. `Infinity` lifts it. */
  setMaxRecordsPerSecond(limit: number): void {
    recordsPerSecond(limit, 'maxRecordsPerSecond')
    this.#parts.processing.failures.throttle.setRate(limit)
  }

  /** The owned partitions that are paused. */
  paused(): TopicPartition[] {
    return this.assignment().filter((tp) => this.#parts.pauses.has(tp))
  }

  /** The partitions that this consumer owns now. */
  assignment(): TopicPartition[] {
    return sortedPartitions(this.#parts.assignment.partitions)
  }

  /** The offset after the last record handed out. Undefined if the partition is not owned or has no position yet. */
  position(partition: TopicPartition): bigint | undefined {
    aPartition(partition, 'partition')
    return this.#parts.assignment.get(partition)?.offsets.delivered?.offset
  }

  /** Resolves when all that the owned partitions hold now is done. Something must be reading. */
  caughtUp(): Promise<void> {
    return caughtUp(this.#parts)
  }

  /** How far each owned partition's done records are from its end, which is asked of the brokers. */
  lag(): Promise<PartitionLag[]> {
    return lag(this.#parts)
  }

  /** For liveness and readiness probes. It makes no request. */
  health(): Health {
    return this.#parts.monitor.health()
  }

  /** Counts since the start, and the last known lag. It makes no request. */
  stats(): Stats {
    return this.#parts.stats()
  }

  /** Gives a function that removes the listener. */
  on<Name extends keyof ConsumerEvents>(name: Name, listener: (event: ConsumerEvents[Name]) => unknown): () => void {
    return this.#parts.processing.reporter.on(name, listener)
  }

  /** Asks for a graceful end: what is in hand finishes and is committed. Safe anywhere, handlers included. */
  stop(): void {
    this.#parts.lifecycle.stop()
  }

  /** Stops and waits, for at most `closeTimeoutMs` before it aborts handlers. The last `poll` is not marked done. */
  close(): Promise<void> {
    const closed = this.#parts.lifecycle.close()
    this.#poller?.letGo(false)
    return closed
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  get #autoCommits(): boolean {
    return this.#parts.commits?.auto === true
  }

  #plan(fill: Fill): FillPlan {
    checkFill(fill, '')
    return planFill(fill, this.#parts.fetcher.budget.maxBytes)
  }
}
