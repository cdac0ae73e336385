import { closedError } from '../async.ts'
import { createCluster } from '../client/connect.ts'
import { Lifecycle } from '../client/lifecycle.ts'
import { fitForJson, Reporter } from '../client/reporter.ts'
import { type Cluster, Coordinator } from '../cluster/index.ts'
import { asOdradekError, OdradekError } from '../errors.ts'
import { type Budget, Fetcher, type Gap, type OffsetFinder } from '../fetch/index.ts'
import { GroupOffsets, Member } from '../group/index.ts'
import type { TopicPartition } from '../partitions.ts'
import { Decoding } from '../processing/deserialize.ts'
import { FailurePolicy } from '../processing/failures.ts'
import { Tracing } from '../processing/tracing.ts'
import { Commits } from './commits.ts'
import { Feed, type Reader } from './feed.ts'
import { gapError } from './gaps.ts'
import { Intake } from './intake.ts'
import { overlappingRead, Poller } from './loop.ts'
import { DEFAULTS, fetchSettings, memberOptions } from './options.ts'
import { listed, Ownership, type OwnershipHost } from './ownership.ts'
import type { Partition } from './partition.ts'
import { Pauses } from './pauses.ts'
import { Runner, type RunPlan } from './runner.ts'
import type { ConsumerEvents, ConsumerOptions, Stats } from './types.ts'
import { Watchdog } from './watchdog.ts'

const EVENTS = ['assigned', 'revoked', 'lost', 'rebalancing', 'heartbeat', 'commit', 'gap', 'fetch'] as const

/** Wires the parts of a consumer together. They know each other only through it. */
export class Engine implements OwnershipHost {
  readonly reporter: Reporter<ConsumerEvents>
  readonly tracing: Tracing
  readonly lifecycle: Lifecycle
  readonly cluster: Cluster
  readonly fetcher: Fetcher
  readonly finder: OffsetFinder
  readonly budget: Budget
  readonly decoding: Decoding
  readonly failures: FailurePolicy
  readonly feed: Feed
  readonly ownership: Ownership
  readonly pauses: Pauses
  readonly intake: Intake
  readonly watchdog: Watchdog
  readonly groupId: string | undefined
  readonly coordinator: Coordinator | undefined
  readonly member: Member | undefined
  readonly offsets: GroupOffsets | undefined
  readonly commits: Commits | undefined
  /** `commits`, unless `autoCommit` is off. */
  readonly autoCommits: Commits | undefined
  needsRaw: boolean
  retries = 0
  readonly #counts = { fetches: 0, fetchedBytes: 0, rebalances: 0, gaps: 0 }
  readonly #resumesAtGaps: boolean
  readonly #autoCommitIntervalMs: number
  #autoCommitTimer: NodeJS.Timeout | undefined
  #connecting: Promise<void> | undefined

  constructor(consumer: object, options: ConsumerOptions<unknown, unknown>) {
    const { groupId, partitions } = options
    this.reporter = new Reporter(consumer, EVENTS, options.logger)
    this.tracing = new Tracing(consumer, this.reporter, options)
    // First, since it may refuse its options, and then nothing else has been set going.
    this.cluster = createCluster(options, this.reporter, this.fail)
    this.lifecycle = new Lifecycle(options, this.reporter, {
      drain: () => this.#drain(),
      abandon: () => this.#abandon(),
      settle: (deadline) => this.#settle(deadline),
      dispose: () => this.#dispose(),
    })
    this.fetcher = new Fetcher(this.cluster, fetchSettings(options, options.isolation !== 'read_uncommitted'), {
      fatal: this.fail,
      exhausted: () => this.feed.flush(),
      fetched: (reply) => {
        this.#counts.fetches++
        this.#counts.fetchedBytes += reply.bytes
        this.reporter.emit('fetch', reply)
      },
    })
    this.finder = this.fetcher.finder
    this.budget = this.fetcher.budget
    this.decoding = new Decoding(options.deserializers)
    this.failures = new FailurePolicy(this.cluster, options, this.reporter)
    this.needsRaw = options.deadLetterTopic !== undefined
    this.feed = new Feed(this)
    this.ownership = new Ownership(this, options)
    this.pauses = new Pauses(this.ownership)
    this.groupId = groupId
    if (groupId !== undefined) {
      this.coordinator = new Coordinator(this.cluster, groupId)
      if (!partitions) this.member = this.#createMember(this.coordinator, options, groupId)
      this.offsets = new GroupOffsets(this.cluster, this.coordinator, groupId, this.member)
      this.commits = new Commits(this.offsets, (offsets) => this.reporter.emit('commit', fitForJson({ offsets })))
      if (options.autoCommit !== false) this.autoCommits = this.commits
    }
    this.intake = new Intake(this, options)
    this.watchdog = new Watchdog(this, options.maxProcessingMs ?? DEFAULTS.maxProcessingMs)
    this.#resumesAtGaps = options.onOutOfRange !== 'fail'
    this.#autoCommitIntervalMs = options.autoCommitIntervalMs ?? DEFAULTS.autoCommitIntervalMs
  }

  /** The assignment is complete, as far as this consumer can tell. */
  get settled(): boolean {
    const { ownership, member } = this
    return ownership.assigned && !ownership.changing && (!member || member.info.state === 'stable')
  }

  readonly fail = (error: unknown): void => this.lifecycle.fail(error)

  /** A failure closes the consumer, and the promise rejects after that. */
  connect(): Promise<void> {
    this.#connecting ??= this.#connect()
    return this.#connecting
  }

  /** For calls that hooks make too: after a stop, `connect()` waits for the close, and that waits for the hook. */
  async reachBrokers(): Promise<void> {
    if (!this.ownership.assigned) await this.connect()
    if (this.lifecycle.isClosed) throw this.lifecycle.error ?? closedError()
  }

  beginReading(reader: Reader): void {
    const current = this.feed.reader
    const idlePoller = current instanceof Poller && !current.asking && this.feed.held.size === 0
    if (current && !idlePoller)
      throw this.lifecycle.isClosed ? (this.lifecycle.error ?? closedError()) : overlappingRead()
    this.feed.reader = reader
    // The read ends with the same error.
    this.connect().catch(() => {})
    this.intake.reading()
  }

  startRunner(plan: RunPlan): void {
    this.beginReading(new Runner(this, plan))
    this.feed.wake()
  }

  /** Records that an earlier poll decoded in place have no bytes, and are fetched again. */
  keepRaw(): void {
    this.needsRaw = true
    for (const { backlog } of this.ownership.partitions) if (backlog.head) backlog.rewind()
  }

  /** From now on, a record's bytes may be overwritten once it is done. */
  reuseResponses(): void {
    this.fetcher.reuseResponses()
  }

  stats(): Stats {
    const { feed, budget, commits, retries, failures, ownership } = this
    const { skipped, deadLettered } = failures
    const sizes = { records: feed.records, bufferedBytes: budget.bufferedBytes, partitions: ownership.size }
    return { ...sizes, ...this.#counts, commits: commits?.count ?? 0, retries, skipped, deadLettered }
  }

  offer(partition: Partition): void {
    this.feed.offer(partition)
  }

  sessionHolds(now: number): boolean {
    return this.member === undefined || this.member.checkSession(now)
  }

  progressed(partition: Partition): void {
    partition.cursor.keepLast(partition.backlog.records + partition.progress.openRecords)
    this.intake.bounds?.progressed(partition)
    this.lifecycle.changed()
  }

  prepare(partition: Partition): void {
    partition.setPaused(this.pauses.has(partition))
    this.intake.prepare(partition)
  }

  announce(partitions: TopicPartition[]): void {
    const { assignor = null, generation = -1 } = this.member?.info ?? {}
    if (this.member) this.#counts.rebalances++
    const assignment = listed(this.ownership.partitions)
    this.reporter.info(`assigned ${partitions.length} partitions, and now has ${assignment.length}`)
    this.reporter.emit('assigned', { partitions, assignment, assignor, generation })
  }

  begin(partitions: Partition[]): void {
    this.intake.begin(partitions)
  }

  reportGap(gap: Gap): OdradekError | undefined {
    const error = gapError(gap, this.#resumesAtGaps)
    if (!this.#resumesAtGaps) return error
    this.#counts.gaps++
    this.reporter.warn(error)
    this.reporter.emit('gap', fitForJson(gap))
    return undefined
  }

  /** A commit that nobody awaits has failed. That costs only repeats, unless it can never succeed. */
  commitFailed(thrown: unknown, timedOut = false): void {
    const error = asOdradekError(thrown)
    if (error.code === 'COMMIT_FAILED' && (this.member || timedOut)) this.reporter.warn(error)
    else this.fail(error)
  }

  async #connect(): Promise<void> {
    const { lifecycle } = this
    if (!lifecycle.stopping) {
      this.watchdog.start()
      this.#autoCommitLater()
      await this.intake.connect().catch(this.fail)
    }
    if (!lifecycle.stopping) return
    await lifecycle.outcome()
    if (!this.intake.connected) throw closedError()
  }

  #createMember(coordinator: Coordinator, options: ConsumerOptions<unknown, unknown>, groupId: string): Member {
    const { ownership, reporter } = this
    return new Member(this.cluster, coordinator, memberOptions(options, groupId), {
      assign: (added) => ownership.assign(added),
      revoke: (partitions) => ownership.revoke(partitions),
      fenced: () => ownership.lose(),
      lose: () => ownership.settled(),
      warn: (error) => reporter.warn(error),
      fatal: this.fail,
      rebalancing: () => reporter.emit('rebalancing', this.#membership()),
      heartbeat: () => reporter.emit('heartbeat', this.#membership()),
      stable: () => this.lifecycle.changed(),
    })
  }

  #membership(): ConsumerEvents['heartbeat'] {
    const { memberId = '', generation = -1 } = this.member?.info ?? {}
    return { memberId, generation }
  }

  #autoCommitLater(): void {
    const { autoCommits, ownership } = this
    if (!autoCommits || this.cluster.signal.aborted) return
    this.#autoCommitTimer = setTimeout(() => {
      autoCommits
        .done(ownership.partitions)
        .catch((error: unknown) => this.cluster.signal.aborted || this.commitFailed(error))
        .then(() => this.#autoCommitLater(), this.fail)
    }, this.#autoCommitIntervalMs)
  }

  #drain(): Promise<void> {
    this.member?.freeze()
    this.fetcher.close()
    this.intake.bounds?.close()
    this.feed.wake()
    return this.ownership.drainAll()
  }

  #abandon(): void {
    const reason = new OdradekError('CLOSE_TIMED_OUT', 'The consumer is closing, and cannot wait any longer')
    for (const partition of this.feed.held) partition.abortHandlers(reason)
    this.feed.wake()
  }

  async #settle(deadline: AbortSignal): Promise<void> {
    await this.ownership.releaseAll(deadline)
    await this.member?.leave()
  }

  #dispose(): void {
    clearTimeout(this.#autoCommitTimer)
    this.tracing.letGo(false)
    this.watchdog.close()
    this.pauses.close()
    this.feed.close()
    this.cluster.close()
  }
}
