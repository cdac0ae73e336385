import { Alarm, deferred } from '../async.ts'
import { invalidOption, OdradekError, quote } from '../errors.ts'
import { partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import { Subscription } from '../processing/subscription.ts'
import { refuseOwnLetters, selectTopics, type TopicSelection } from '../processing/topics.ts'
import { Bounds } from './bounds.ts'
import { notOwned } from './commits.ts'
import { Coverage, missingPartition, partitionsOf } from './coverage.ts'
import type { Engine } from './engine.ts'
import { DEFAULTS } from './options.ts'
import type { Partition } from './partition.ts'
import { Starts } from './starts.ts'
import type { ConsumerOptions, SeekTarget, Topics } from './types.ts'

/** What is read: leads from the options `topics`, `partitions`, `from` and `until` to partitions with positions. */
export class Intake {
  readonly subscription: Subscription
  readonly starts: Starts
  readonly bounds: Bounds | undefined
  connected = false
  readonly #engine: Engine
  readonly #coverage: Coverage | undefined
  readonly #manual: readonly TopicPartition[] | undefined
  /** Seeks made before there was a partition to apply them to. */
  readonly #earlySeeks = new Map<string, TopicPartition & { offset: SeekTarget }>()
  readonly #connectTimeoutMs: number
  readonly #deadLetterTopic: string | undefined
  #selection: TopicSelection | undefined
  #topics: ReadonlySet<string> = new Set()
  #started = false
  #selected: Promise<void> | undefined
  /** Resolves when `from` and `until` have been looked up for the latest selection. */
  #lookedUp: Promise<unknown> = Promise.resolve()
  #endsTaken: Promise<void> | undefined

  constructor(engine: Engine, options: ConsumerOptions<unknown, unknown>) {
    const { cluster, ownership, member, reporter, fail } = engine
    const { topics, partitions, until } = options
    this.#engine = engine
    this.#deadLetterTopic = options.deadLetterTopic
    this.#connectTimeoutMs = options.connectTimeoutMs ?? DEFAULTS.connectTimeoutMs
    this.starts = new Starts(engine, options.from ?? 'earliest')
    this.bounds = until === undefined ? undefined : new Bounds(engine, until)
    this.#coverage = member ? undefined : new Coverage(cluster, ownership)
    this.#manual = partitions?.map(topicPartition)
    const selected = topics ?? partitions?.map(({ topic }) => topic)
    this.#selection = selected === undefined ? undefined : selectTopics(selected)
    for (const { offset, ...tp } of partitions ?? []) {
      if (offset !== undefined) this.#earlySeeks.set(partitionKey(tp), { ...tp, offset })
    }
    this.subscription = new Subscription(cluster, options.deadLetterTopic, {
      changed: (names, first) => this.#changed(names, first),
      warn: (warning) => {
        const fatal = this.bounds && warning.topic !== options.deadLetterTopic
        if (fatal) fail(missingUnderUntil(warning.topic ?? ''))
        else reporter.warn(warning)
      },
      fatal: fail,
    })
  }

  get hasTopics(): boolean {
    return this.#selection !== undefined && this.#selection.names.length + this.#selection.patterns.length > 0
  }

  /** Once this resolves, `from: 'latest'` and `until: 'end'` are fixed, and without a group the partitions are assigned. */
  async connect(): Promise<void> {
    const { cluster, lifecycle, ownership } = this.#engine
    this.#started = true
    if (this.bounds && !this.hasTopics) throw invalidOption('until', 'needs "topics" or "partitions" before connecting')
    this.#selected = this.#selection ? this.subscription.select(this.#selection) : cluster.connect()
    // subscribe() may replace the topics meanwhile.
    for (let awaited: unknown; awaited !== this.#selected; ) await (awaited = this.#selected)
    // A partition without a leader must not hold up a service's start.
    const patience = deferred()
    const alarm = new Alarm(patience.resolve)
    alarm.by(performance.now() + this.#connectTimeoutMs)
    await Promise.race([this.#lookedUp, patience.promise, lifecycle.until(() => lifecycle.stopping)]).finally(() =>
      alarm.clear(),
    )
    this.connected = !lifecycle.stopping || ownership.assigned
  }

  subscribe(topics: Topics): void {
    const selection = selectTopics(topics)
    refuseOwnLetters(selection.names, this.#deadLetterTopic)
    const refusal = this.#manual ? 'with "partitions"' : this.bounds && this.#started && 'under "until" once connected'
    if (refusal) throw new OdradekError('INVALID_STATE', `subscribe() cannot be used ${refusal}`)
    this.#selection = selection
    if (this.#started) this.#selected = this.subscription.select(selection).catch(this.#engine.fail)
  }

  /** A read has begun. */
  reading(): void {
    if (this.hasTopics || this.bounds) return
    const message = 'There is nothing to read yet. Set "topics" or "partitions", or call subscribe()'
    this.#engine.reporter.warn(new OdradekError('INVALID_STATE', message))
  }

  seek(target: TopicPartition & { offset: SeekTarget }): void {
    const { ownership, member } = this.#engine
    const partition = ownership.get(target)
    if (partition) return this.starts.seek(partition, target.offset)
    const expected = this.#manual?.some((tp) => partitionKey(tp) === partitionKey(target)) ?? !ownership.assigned
    if (member || !expected) throw notOwned(target, member ? '. In a group, seek inside onAssigned' : '')
    this.#earlySeeks.set(partitionKey(target), { ...topicPartition(target), offset: target.offset })
  }

  prepare(partition: Partition): void {
    this.bounds?.assigned(partition)
    const early = this.#earlySeeks.get(partition.key)
    this.#earlySeeks.delete(partition.key)
    if (early) this.starts.seek(partition, early.offset)
  }

  begin(partitions: Partition[]): void {
    const { ownership, fail } = this.#engine
    const [unused] = this.#earlySeeks.values()
    if (unused && !this.#manual && !this.subscription.missing.includes(unused.topic)) {
      return fail(notOwned(unused, ', which seek() was called for'))
    }
    this.starts.start(partitions).catch(fail)
    void ownership.settled().then(() => this.bounds?.check())
  }

  #changed(names: string[], first: boolean): void {
    const { cluster, lifecycle, fail } = this.#engine
    if (lifecycle.stopping) return
    const known = this.#topics
    this.#topics = new Set(names)
    const missing = new Set(this.subscription.missing)
    this.starts.keepOnly(new Set(names.filter((name) => !missing.has(name))))
    if (first) {
      const existing = this.#manual?.filter((tp) => this.#exists(tp)) ?? partitionsOf(cluster, names)
      this.#endsTaken ??= this.bounds?.take(existing)
      const noted = this.starts.subscribed(existing.filter(({ topic }) => !known.has(topic)))
      this.#lookedUp = Promise.all([noted, this.#endsTaken?.then(() => this.#apply())]).catch(fail)
    }
    // A bounded read keeps to the topics that it began with.
    if (!this.bounds) this.#apply()
  }

  #apply(): void {
    const { cluster, member, lifecycle } = this.#engine
    if (lifecycle.stopping) return
    member?.subscribe([...this.#topics])
    this.#coverage?.cover(this.#manual ?? partitionsOf(cluster, this.#topics))
  }

  #exists(tp: TopicPartition): boolean {
    const count = this.#engine.cluster.metadata.topic(tp.topic)?.partitions.length ?? 0
    if (tp.partition < count || count === 0) return count > 0
    if (this.bounds) this.#engine.fail(missingPartition(tp, count))
    else this.#engine.reporter.warn(missingPartition(tp, count))
    return false
  }
}

function missingUnderUntil(topic: string): OdradekError {
  const message = `Topic ${quote(topic)} does not exist, so it has no end to read to. Check the name, or create it`
  return new OdradekError('TOPIC_NOT_FOUND', message, { topic })
}
