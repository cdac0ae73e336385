import type { Lifecycle } from '../client/lifecycle.ts'
import type { Reporter } from '../client/reporter.ts'
import { messageOf, OdradekError } from '../errors.ts'
import { comparePartitions, partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import type { Commits } from './commits.ts'
import type { Feed } from './feed.ts'
import { Partition, type PartitionHost } from './partition.ts'
import type { ConsumerEvents, ConsumerOptions } from './types.ts'

export interface OwnershipHost extends PartitionHost {
  readonly feed: Feed
  readonly lifecycle: Lifecycle
  readonly reporter: Reporter<ConsumerEvents>
  readonly commits: Commits | undefined
  readonly autoCommits: Commits | undefined
  /** Sets a partition up, before the application hears of it. */
  prepare(partition: Partition): void
  announce(partitions: TopicPartition[]): void
  /** The hook has run, and the partitions need positions. */
  begin(partitions: Partition[]): void
  commitFailed(error: unknown, timedOut?: boolean): void
}

type Hooks = Pick<ConsumerOptions, 'onAssigned' | 'onRevoked' | 'onLost'>

export function listed(partitions: Iterable<TopicPartition>): TopicPartition[] {
  return Array.from(partitions, topicPartition).sort(comparePartitions)
}

/** The partitions that this consumer owns, and the steps by which they come and go, one change at a time. */
export class Ownership {
  /** Whether any assignment has been made yet. */
  assigned = false
  /** The shutdown released records that were handed out and not committed. */
  closedUncommitted = false
  /** When the hook that is now running began, or Infinity. */
  hookSince = Infinity
  readonly #host: OwnershipHost
  readonly #hooks: Hooks
  readonly #owned = new Map<string, Partition>()
  /** Those that `onAssigned` was told of, and that the other hooks are therefore owed. */
  readonly #announced = new WeakSet<Partition>()
  /** How far earlier periods of ownership handed records out. */
  readonly #earlierEnds = new Map<string, bigint>()
  #changes: Promise<void> = Promise.resolve()
  #pending = 0

  constructor(host: OwnershipHost, { onAssigned, onRevoked, onLost }: Hooks) {
    this.#host = host
    this.#hooks = { onAssigned, onRevoked, onLost }
  }

  get partitions(): Iterable<Partition> {
    return this.#owned.values()
  }

  get size(): number {
    return this.#owned.size
  }

  get closing(): boolean {
    return this.#host.lifecycle.stopping
  }

  get changing(): boolean {
    return this.#pending > 0
  }

  get(tp: TopicPartition): Partition | undefined {
    return this.#owned.get(partitionKey(tp))
  }

  assign(added: readonly TopicPartition[]): Promise<void> {
    if (this.#host.lifecycle.stopping) return Promise.resolve()
    // Made now, so that a loss which comes before their turn finds them.
    const partitions = added.map((tp) => this.#add(tp))
    return this.#change(async () => {
      const live = (): Partition[] => partitions.filter((partition) => partition.phase === 'assigned')
      if (this.#host.lifecycle.stopping || live().length < partitions.length) return
      this.assigned = true
      this.#host.announce(listed(partitions))
      await this.#hook('onAssigned', () => {
        const told = this.#host.lifecycle.stopping ? [] : live()
        for (const partition of told) this.#announced.add(partition)
        return told
      })
      if (this.#host.lifecycle.stopping) return
      const starting = live()
      for (const partition of starting) partition.enter('owned')
      this.#host.begin(starting)
    })
  }

  /** Stops delivery, waits for what is held, runs the hook, commits, and releases. */
  revoke(tps: readonly TopicPartition[]): Promise<void> {
    const partitions = tps.flatMap((tp) => this.get(tp) ?? [])
    for (const partition of partitions) partition.enter('leaving')
    return this.#change(async () => {
      await this.#drain(partitions)
      // The shutdown commits and releases them, under its own deadline.
      if (!this.#host.lifecycle.stopping)
        await Promise.race([this.#commitAndRelease(partitions), this.#untilStopping(partitions)])
    })
  }

  /** All is lost at once, without a commit. The hook follows when the handlers have ended or been given up. */
  lose(): void {
    const partitions = [...this.#owned.values()]
    if (partitions.length === 0) return
    const reason = new OdradekError('PARTITION_NOT_OWNED', 'The partition was lost to another member of the group')
    for (const partition of partitions) {
      this.#release(partition)
      partition.abortHandlers(reason)
    }
    this.#host.reporter.emit('lost', { partitions: listed(partitions) })
    void this.#change(async () => {
      await this.#hook('onLost', () => partitions.filter((partition) => this.#announced.delete(partition)))
      // A partition that comes back must not be worked on twice at once.
      await this.#untilFree(partitions)
    })
  }

  /** Resolves when the changes so far are through. */
  settled(): Promise<void> {
    return this.#changes
  }

  /** The first half of a shutdown: the application's part. */
  async drainAll(): Promise<void> {
    const { lifecycle, feed } = this.#host
    for (const partition of this.#owned.values()) partition.enter('leaving')
    let drained = false
    void this.#change(async () => {
      await lifecycle.until(() => feed.held.size === 0)
      await this.#drain([...this.#owned.values()])
    }).then(() => {
      drained = true
      lifecycle.changed()
    })
    await lifecycle.until(() => drained)
  }

  /** The second half. */
  releaseAll(deadline: AbortSignal): Promise<void> {
    return this.#commitAndRelease([...this.#owned.values()], deadline)
  }

  #add(tp: TopicPartition): Partition {
    const partition = new Partition(tp, this.#earlierEnds.get(partitionKey(tp)) ?? 0n, this.#host)
    this.#owned.set(partition.key, partition)
    this.#host.prepare(partition)
    return partition
  }

  async #drain(partitions: Partition[]): Promise<void> {
    await this.#untilFree(partitions)
    await this.#hook('onRevoked', () => {
      return partitions.filter((partition) => partition.phase === 'leaving' && this.#announced.delete(partition))
    })
  }

  async #commitAndRelease(partitions: Partition[], deadline?: AbortSignal): Promise<void> {
    const { commits, autoCommits, reporter } = this.#host
    try {
      await commits?.last(autoCommits ? partitions : [], deadline)
    } catch (error) {
      // The shutdown has overtaken this revoke. It reports the failed commit, and then releases.
      if (!deadline && error instanceof OdradekError && error.code === 'CLOSED') return
      this.#host.commitFailed(error, deadline?.aborted)
    }
    const released = partitions.filter((partition) => partition.phase !== 'released')
    for (const partition of released) this.#release(partition)
    if (released.length > 0) reporter.emit('revoked', { partitions: listed(released) })
    this.#host.lifecycle.changed()
  }

  #untilStopping(partitions: Partition[]): Promise<void> {
    const { lifecycle } = this.#host
    return lifecycle.until(() => lifecycle.stopping || partitions.every((partition) => partition.phase === 'released'))
  }

  #untilFree(partitions: Partition[]): Promise<void> {
    const leaving = new Set(partitions)
    const { lifecycle, feed } = this.#host
    return lifecycle.until(() => {
      for (const partition of feed.held) if (leaving.has(partition)) return false
      return true
    })
  }

  #release(partition: Partition): void {
    const { key, handedOut, progress } = partition
    if (handedOut.end > handedOut.earlierEnd && this.#host.commits) this.#earlierEnds.set(key, handedOut.end)
    this.closedUncommitted ||= this.closing && (progress.delivered?.offset ?? 0n) > (partition.committed?.offset ?? 0n)
    partition.enter('released')
    this.#owned.delete(key)
  }

  /** `choose` gives the partitions at the moment the hook can run. It is called even if there is no hook. */
  async #hook(name: keyof Hooks, choose: () => Partition[]): Promise<void> {
    const hook = this.#hooks[name]
    const { feed, lifecycle } = this.#host
    if (!hook) return void choose()
    await feed.betweenBodies(async () => {
      const partitions = choose()
      if (partitions.length === 0 || lifecycle.abandoned) return
      this.hookSince = performance.now()
      try {
        await hook(listed(partitions))
      } catch (cause) {
        // What the hook should have flushed is not safe, so nothing more may be committed for these.
        if (name === 'onRevoked') for (const partition of partitions) partition.restart(undefined)
        lifecycle.fail(new OdradekError('HOOK_FAILED', `${name} threw: ${messageOf(cause)}`, { cause }))
      }
      this.hookSince = Infinity
    })
  }

  #change(change: () => Promise<void>): Promise<void> {
    const { lifecycle } = this.#host
    this.#pending++
    this.#changes = this.#changes
      .then(change)
      .catch(lifecycle.fail)
      .then(() => {
        this.#pending--
        lifecycle.changed()
      })
    return this.#changes
  }
}
