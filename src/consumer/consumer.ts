import type { Writable } from 'node:stream'
import { lagOf, type PartitionLag, withinTimeout } from '../admin/lag.ts'
import { closedError } from '../async.ts'
import { arrayOf, having, must, waitMs } from '../client/checks.ts'
import { OdradekError } from '../errors.ts'
import { comparePartitions, partitionKey, type TopicPartition } from '../partitions.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import { caughtUp } from './caught-up.ts'
import { type Commits, closedBeforeCommit, lostBeforeCommit, notOwned } from './commits.ts'
import { Engine } from './engine.ts'
import { checkFill, type FillPlan, planFill } from './fill.ts'
import { BatchIterator, RecordIterator } from './iterators.ts'
import { KeyOrder } from './key-order.ts'
import { Poller } from './loop.ts'
import { type Committable, markAll, markRecords } from './marks.ts'
import { aPartition, checkOptions, offset, seekTarget } from './options.ts'
import { listed } from './ownership.ts'
import { PartitionOrder } from './partition-order.ts'
import { pipe } from './pipe.ts'
import { checkRunOptions, retryPlan } from './run-options.ts'
import type { RunPlan } from './runner.ts'
import type {
  Batch,
  ConsumerEvents,
  ConsumerOptions,
  Fill,
  Health,
  PartitionOffset,
  RunOptions,
  SeekTarget,
  Stats,
  Topics,
} from './types.ts'

const somePartitions = arrayOf(aPartition)
const someOffsets = arrayOf((value, name) => {
  aPartition(value, name)
  having({ nextOffset: offset, metadata: must('a string', (text) => typeof (text ?? '') === 'string') })(value, name)
})

/** Reads Kafka topics, alone or in a group. It connects on first use. docs/api.md has the rules. */
export class Consumer<K = Buffer, V = Buffer> implements AsyncIterable<ConsumerRecord<K, V>>, AsyncDisposable {
  readonly #engine: Engine
  #poller: Poller | undefined

  constructor(options: ConsumerOptions<K, V>) {
    checkOptions(options as ConsumerOptions<unknown, unknown>)
    this.#engine = new Engine(this, { ...options } as ConsumerOptions<unknown, unknown>)
  }

  /** For the adapters in this package. @internal */
  static engineOf(consumer: Consumer<unknown, unknown>): Engine {
    return consumer.#engine
  }

  /** Resolves once the consumer has closed, for whatever reason. A fatal error goes to the read, and to the `close` event. */
  get closed(): Promise<void> {
    return this.#engine.lifecycle.closed
  }

  /** The condition for a `poll` loop. */
  get isClosed(): boolean {
    return this.#engine.lifecycle.isClosed && (!this.#poller || this.#poller.ended || !this.#engine.lifecycle.error)
  }

  /** Optional, as every read connects. Rejects if the brokers cannot be reached. */
  connect(): Promise<void> {
    return this.#engine.connect()
  }

  /** Sets or replaces the topics. */
  subscribe(topics: Topics): void {
    this.#engine.intake.subscribe(topics)
  }

  /** A record is done when the loop asks for the next. Leaving the loop closes the consumer. */
  [Symbol.asyncIterator](): AsyncIterableIterator<ConsumerRecord<K, V>> {
    return new RecordIterator(this.#engine) as AsyncIterableIterator<ConsumerRecord<K, V>>
  }

  /** Batches of one partition each. A batch is done when the loop asks for the next. */
  batches(fill: Fill = {}): AsyncIterableIterator<Batch<K, V>> {
    return new BatchIterator(this.#engine, this.#plan(fill)) as AsyncIterableIterator<Batch<K, V>>
  }

  /** Records of any partitions, or `[]` after `timeoutMs`. They are done when `poll` is called again. */
  async poll(timeoutMs: number, fill: Fill = {}): Promise<ConsumerRecord<K, V>[]> {
    if (timeoutMs !== Infinity) waitMs(typeof timeoutMs === 'number' ? Math.ceil(timeoutMs) : timeoutMs, 'timeoutMs')
    this.#poller ??= new Poller(this.#engine)
    // Otherwise a loop that misses the end would spin.
    if (this.#poller.ended) throw this.#engine.lifecycle.error ?? closedError()
    return this.#poller.poll(timeoutMs, this.#plan(fill)) as Promise<ConsumerRecord<K, V>[]>
  }

  /** Calls a handler until the consumer closes, and rejects on a fatal error. A record is done when its handler resolves. */
  async run(options: RunOptions<K, V>): Promise<void> {
    checkRunOptions(options as RunOptions<unknown, unknown>)
    const engine = this.#engine
    const { feed, budget, failures } = engine
    const { eachRecord, eachBatch, concurrency = 1, ordering = 'partition' } = options
    const scheduler =
      ordering === 'partition'
        ? new PartitionOrder(feed, eachBatch && planFill(options, budget.maxBytes))
        : new KeyOrder(feed, ordering === 'key', concurrency, budget.maxBytes)
    const handler = (eachBatch ?? eachRecord) as RunPlan['handler']
    engine.startRunner({
      handler,
      batches: !eachRecord,
      concurrency,
      retry: retryPlan(options.retry),
      scheduler,
      failures,
    })
    if (ordering === 'key') engine.keepRaw()
    await engine.lifecycle.outcome()
  }

  /** Writes records to an object-mode stream, and ends it on close. A record is done when its write has called back. */
  pipeTo(writable: Writable): Promise<void> {
    return pipe(this.#engine, writable)
  }

  /** Marks records done and commits. With no argument, covers all that was handed out. Under `run`, the done prefix only. */
  async commit(records?: ConsumerRecord<K, V> | readonly ConsumerRecord<K, V>[] | Batch<K, V>): Promise<void> {
    const engine = this.#engine
    const commits = this.#commits('commit()')
    if (records !== undefined) return commits.at(markRecords(engine, records as Committable))
    if (engine.ownership.closedUncommitted) throw engine.lifecycle.error ?? closedBeforeCommit()
    const lost = engine.feed.reader?.isLoop
      ? [...engine.feed.held].find(({ phase }) => phase === 'released')
      : undefined
    await commits.at(markAll(engine))
    if (lost) throw lostBeforeCommit(lost)
  }

  /** Commits raw positions for owned partitions. It neither marks records done nor seeks. */
  async commitOffsets(offsets: readonly PartitionOffset[]): Promise<void> {
    someOffsets(offsets, 'offsets')
    const commits = this.#commits('commitOffsets()')
    const { ownership, member, lifecycle } = this.#engine
    if (!member && !ownership.assigned && !lifecycle.stopping) await this.connect()
    await commits.raw(
      offsets.map(({ nextOffset, metadata, ...tp }) => {
        const partition = ownership.get(tp)
        if (!partition) throw notOwned(tp, ', so it cannot commit for it')
        return { partition, position: { offset: nextOffset, leaderEpoch: -1 }, metadata }
      }),
    )
  }

  /** The group's commits for these partitions, or for the owned ones. Those without a commit are left out. */
  async committed(partitions?: readonly TopicPartition[]): Promise<Required<PartitionOffset>[]> {
    if (partitions !== undefined) somePartitions(partitions, 'partitions')
    this.#commits('committed()')
    const { offsets, cluster } = this.#engine
    await this.#engine.reachBrokers()
    const stored = await withinTimeout(
      cluster,
      'committed()',
      Promise.resolve(offsets?.fetch(partitions ?? this.assignment()) ?? []),
    )
    return stored
      .map(({ topic, partition, offset: nextOffset, metadata }) => ({ topic, partition, nextOffset, metadata }))
      .sort(comparePartitions)
  }

  /** The next record of the partition comes from there. Records in hand are voided, and the target counts as done. */
  seek(target: TopicPartition & { offset: SeekTarget }): void {
    aPartition(target, 'seek')
    seekTarget(target.offset, 'seek.offset')
    this.#engine.intake.seek(target)
  }

  /** Holds from the next delivery, and through rebalances. With no argument, it covers future partitions too. */
  pause(partitions?: readonly TopicPartition[]): void {
    if (partitions !== undefined) somePartitions(partitions, 'partitions')
    this.#engine.pauses.set(true, partitions)
  }

  resume(partitions?: readonly TopicPartition[]): void {
    if (partitions !== undefined) somePartitions(partitions, 'partitions')
    this.#engine.pauses.set(false, partitions)
  }

  /** The owned partitions that are paused. */
  paused(): TopicPartition[] {
    return this.assignment().filter((tp) => this.#engine.pauses.has(tp))
  }

  assignment(): TopicPartition[] {
    return listed(this.#engine.ownership.partitions)
  }

  /** The offset after the last record handed out. Undefined if the partition is not owned or has no position yet. */
  position(partition: TopicPartition): bigint | undefined {
    aPartition(partition, 'partition')
    return this.#engine.ownership.get(partition)?.progress.delivered?.offset
  }

  /** Resolves when all that the owned partitions hold now is done. Something must be reading. */
  caughtUp(): Promise<void> {
    return caughtUp(this.#engine)
  }

  /** How far each owned partition's done records are from its end, which is asked of the brokers. */
  async lag(): Promise<PartitionLag[]> {
    await this.#engine.reachBrokers()
    const { cluster, finder, ownership, offsets } = this.#engine
    const commits = new Map(
      (offsets ? await this.committed() : []).map((each) => [partitionKey(each), each.nextOffset]),
    )
    const lags = Array.from(ownership.partitions, (each) =>
      lagOf(finder, each, commits.get(each.key), each.progress.done?.offset),
    )
    return (await withinTimeout(cluster, 'lag()', Promise.all(lags)))
      .filter((lag) => lag !== undefined)
      .sort(comparePartitions)
  }

  health(): Health {
    return this.#engine.watchdog.health()
  }

  stats(): Stats {
    return this.#engine.stats()
  }

  /** Gives a function that removes the listener. */
  on<Name extends keyof ConsumerEvents>(name: Name, listener: (event: ConsumerEvents[Name]) => unknown): () => void {
    return this.#engine.reporter.on(name, listener)
  }

  /** Asks for a graceful end: what is in hand finishes and is committed. Safe anywhere, handlers included. */
  stop(): void {
    this.#engine.lifecycle.stop()
  }

  /** Stops and waits, for at most `closeTimeoutMs` before it aborts handlers. The last `poll` is not marked done. */
  close(): Promise<void> {
    const closed = this.#engine.lifecycle.close()
    this.#poller?.letGo(false)
    return closed
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #plan(fill: Fill): FillPlan {
    checkFill(fill, '')
    return planFill(fill, this.#engine.budget.maxBytes)
  }

  #commits(caller: string): Commits {
    const { commits } = this.#engine
    if (commits) return commits
    throw new OdradekError('INVALID_STATE', `${caller} needs the option "groupId": offsets are stored for a group`)
  }
}
