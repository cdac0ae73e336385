import { type Deferred, deferred, unlessAborted } from '../../async.ts'
import { messageOf, OdradekError } from '../../errors.ts'
import type { Member } from '../../group/index.ts'
import { sortedPartitions, type TopicPartition } from '../../partitions.ts'
import type { Processing } from '../../processing/processing.ts'
import { assignmentLine } from '../../processing/topics.ts'
import type { Commits } from '../commits.ts'
import type { ReadyQueue } from '../delivery/ready-queue.ts'
import type { Partition } from '../partition/partition.ts'
import type { ConsumerEvents, ConsumerOptions } from '../types.ts'
import type { Assignment } from './assignment.ts'
import type { StartPositions } from './start-positions.ts'

type Hooks = Pick<ConsumerOptions, 'onAssigned' | 'onRevoked' | 'onLost'>

interface Parts {
  processing: Processing<ConsumerEvents>
  assignment: Assignment
  queue: ReadyQueue
  starts: StartPositions
  member: Member | undefined
  commits: Commits | undefined
}

/** The steps by which partitions are assigned, revoked and lost, one change at a time. A shutdown is the last revoke. */
export class Rebalance {
  readonly #parts: Parts
  readonly #hooks: Hooks
  /** Those that `onAssigned` was told of, and that the other hooks are therefore owed. */
  readonly #announced = new WeakSet<Partition>()
  #changes: Promise<void> = Promise.resolve()
  #pending = 0
  #nextStable: Deferred<void> | undefined
  #hasAssigned = false
  #closedUncommitted = false
  #hookSince = Infinity

  constructor(parts: Parts, hooks: Hooks) {
    this.#parts = parts
    this.#hooks = hooks
  }

  /** Whether any assignment has been made yet. */
  get hasAssigned(): boolean {
    return this.#hasAssigned
  }

  /** The assignment is complete, as far as this consumer can tell. */
  get isStable(): boolean {
    return this.#hasAssigned && this.#pending === 0 && (this.#parts.member?.info.state ?? 'stable') === 'stable'
  }

  /** The shutdown released records that were handed out and not committed. */
  get closedUncommitted(): boolean {
    return this.#closedUncommitted
  }

  /** When the hook that is now running began, or Infinity. */
  get hookSince(): number {
    return this.#hookSince
  }

  /** Resolves when the changes so far are through. */
  changed(): Promise<void> {
    return this.#changes
  }

  /** Resolves once `isStable`. */
  async stable(): Promise<void> {
    while (!this.isStable) await (this.#nextStable ??= deferred()).promise
  }

  /** A change has ended, or the member has finished its join. */
  mayBeStable(): void {
    this.#nextStable?.resolve()
    this.#nextStable = undefined
  }

  assign(added: readonly TopicPartition[]): Promise<void> {
    const { processing, assignment, starts, member } = this.#parts
    const { lifecycle, reporter } = processing
    if (lifecycle.stopping) return Promise.resolve()
    // Made now, so that a loss which comes before their turn finds them.
    const partitions = added.map((tp) => assignment.add(tp))
    const live = (): Partition[] => (lifecycle.stopping ? [] : partitions.filter(({ phase }) => phase === 'assigned'))
    return this.#change(async () => {
      if (lifecycle.stopping || live().length < partitions.length) return
      this.#hasAssigned = true
      const { assignor = null, generation = -1 } = member?.info ?? {}
      const all = sortedPartitions(assignment.partitions)
      reporter.info(...assignmentLine(partitions.length, all))
      reporter.emit('assigned', { partitions: sortedPartitions(partitions), assignment: all, assignor, generation })
      starts.store(live())
      await this.#hook('onAssigned', () => live().filter((partition) => this.#announced.add(partition)))
      if (lifecycle.stopping) return
      const starting = live()
      for (const partition of starting) partition.enter('owned')
      starts.start(starting).catch(lifecycle.fail)
    })
  }

  /** Stops delivery, waits for what is held, runs the hook, commits, and releases. */
  revoke(tps: readonly TopicPartition[]): Promise<void> {
    const { lifecycle } = this.#parts.processing
    const partitions = tps.flatMap((tp) => this.#parts.assignment.get(tp) ?? [])
    for (const partition of partitions) partition.enter('leaving')
    return this.#change(async () => {
      await this.#drain(partitions)
      // The shutdown commits and releases them, under its own deadline.
      if (!lifecycle.stopping) await unlessAborted(this.#commitAndRelease(partitions), lifecycle.stopSignal)
    })
  }

  /** All is lost at once, without a commit. The hook follows when the handlers have ended or been given up. */
  lose(): void {
    const { processing, assignment, queue } = this.#parts
    const partitions = [...assignment.partitions]
    if (partitions.length === 0) return
    const reason = new OdradekError('PARTITION_NOT_OWNED', 'The partition was lost to another member of the group')
    for (const partition of partitions) {
      this.#release(partition)
      partition.abortHandlers(reason)
    }
    processing.reporter.emit('lost', { partitions: sortedPartitions(partitions) })
    void this.#change(async () => {
      await this.#hook('onLost', () => partitions.filter((partition) => this.#announced.delete(partition)))
      // A partition that comes back must not be worked on twice at once.
      await queue.untilFree(partitions)
    })
  }

  /** The first half of a shutdown: the application's part. */
  drainAll(): Promise<void> {
    const { processing, assignment, queue } = this.#parts
    for (const partition of assignment.partitions) partition.enter('leaving')
    const drained = this.#change(async () => {
      await queue.untilFree()
      await this.#drain([...assignment.partitions])
    })
    return processing.lifecycle.unlessAbandoned(drained)
  }

  /** The second half. */
  async leave(deadline: AbortSignal): Promise<void> {
    await this.#commitAndRelease([...this.#parts.assignment.partitions], deadline)
    await this.#parts.member?.leave()
  }

  async #drain(partitions: Partition[]): Promise<void> {
    await this.#parts.queue.untilFree(partitions)
    await this.#parts.queue.reader?.flush?.()
    await this.#hook('onRevoked', () => {
      return partitions.filter((partition) => partition.phase === 'leaving' && this.#announced.delete(partition))
    })
  }

  async #commitAndRelease(partitions: Partition[], deadline?: AbortSignal): Promise<void> {
    const { processing, commits, starts } = this.#parts
    try {
      await commits?.beforeRelease(partitions, starts.stored(partitions), deadline)
    } catch (error) {
      // The shutdown has overtaken this revoke. It reports the failed commit, and then releases.
      if (!deadline && error instanceof OdradekError && error.code === 'CLOSED') return
      commits?.failedUnawaited(error, deadline?.aborted)
    }
    const released = partitions.filter((partition) => partition.phase !== 'released')
    for (const partition of released) this.#release(partition)
    if (released.length > 0) processing.reporter.emit('revoked', { partitions: sortedPartitions(released) })
  }

  #release(partition: Partition): void {
    const { processing, assignment } = this.#parts
    const { delivered, committed = 0n } = partition.offsets
    this.#closedUncommitted ||= processing.lifecycle.stopping && (delivered?.offset ?? 0n) > committed
    assignment.release(partition)
  }

  /** `choose` gives the partitions at the moment the hook can run. It is called even if there is no hook. */
  async #hook(name: keyof Hooks, choose: () => Partition[]): Promise<void> {
    const hook = this.#hooks[name]
    const { lifecycle } = this.#parts.processing
    if (!hook) return void choose()
    await this.#parts.queue.betweenBodies(async () => {
      const partitions = choose()
      if (partitions.length === 0 || lifecycle.abandoned) return
      this.#hookSince = performance.now()
      try {
        await (hook(sortedPartitions(partitions)) as unknown)
      } catch (cause) {
        // What the hook should have flushed is not safe, so nothing more may be committed for these.
        if (name === 'onRevoked') for (const partition of partitions) partition.losePosition()
        lifecycle.fail(new OdradekError('HOOK_FAILED', `${name} threw: ${messageOf(cause)}`, { cause }))
      }
      this.#hookSince = Infinity
    })
  }

  #change(change: () => Promise<void>): Promise<void> {
    this.#pending++
    this.#changes = this.#changes
      .then(change)
      .catch(this.#parts.processing.lifecycle.fail)
      .then(() => {
        this.#pending--
        this.mayBeStable()
      })
    return this.#changes
  }
}
