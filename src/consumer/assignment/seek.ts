import { backoffMs, sleep } from '../../async.ts'
import type { Client } from '../../client/client.ts'
import type { OffsetFinder, OffsetSpec, Position } from '../../fetch/index.ts'
import { partitionKey, type TopicPartition, topicPartition } from '../../partitions.ts'
import type { Processing } from '../../processing/processing.ts'
import type { Partition } from '../partition/partition.ts'
import type { AnyOptions, ConsumerEvents, SeekTarget } from '../types.ts'
import { type Assignment, notOwned } from './assignment.ts'

type Target = TopicPartition & { offset: SeekTarget }

/** Waits for a partition that does not exist yet. Undefined once its position has been set in another way. */
export async function findPosition(
  { cluster }: Client,
  finder: OffsetFinder,
  partition: Partition,
  spec: OffsetSpec,
): Promise<Position | undefined> {
  const { version } = partition
  for (let attempt = 0; partition.version === version; attempt++) {
    const position = await finder.findPosition(partition, attempt === 0 ? spec : 'earliest')
    if (position) return partition.version === version ? position : undefined
    await sleep(backoffMs(attempt), cluster.signal)
    cluster.metadata.requestRefresh()
  }
  return undefined
}

/** `seek()`, and the offsets in the option `partitions`. */
export class Seeks {
  readonly #processing: Processing<ConsumerEvents>
  readonly #finder: OffsetFinder
  readonly #assignment: Assignment
  readonly #options: AnyOptions
  /** Seeks made before there was a partition to apply them to. */
  readonly #early = new Map<string, Target>()
  readonly #lookups = new WeakMap<Partition, { version: number; found: Promise<void> }>()
  #hasAssigned = false

  constructor(
    processing: Processing<ConsumerEvents>,
    finder: OffsetFinder,
    assignment: Assignment,
    options: AnyOptions,
  ) {
    this.#processing = processing
    this.#finder = finder
    this.#assignment = assignment
    this.#options = options
    for (const { offset, ...tp } of options.partitions ?? []) {
      if (offset !== undefined) this.#early.set(partitionKey(tp), { ...tp, offset })
    }
    assignment.onAdd((partition) => {
      const early = this.#early.get(partition.key)
      if (early && this.#early.delete(partition.key)) this.#seek(partition, early.offset)
    })
    processing.reporter.on('assigned', () => this.#assigned())
  }

  seek(target: Target): void {
    const partition = this.#assignment.get(target)
    if (partition) return this.#seek(partition, target.offset)
    const { partitions, groupId } = this.#options
    if (groupId !== undefined && !partitions) throw notOwned(target, '. In a group, seek inside onAssigned')
    const key = partitionKey(target)
    if (!(partitions?.some((tp) => partitionKey(tp) === key) ?? !this.#hasAssigned)) throw notOwned(target, '')
    this.#early.set(key, { ...topicPartition(target), offset: target.offset })
  }

  /** Set while the offset of the partition's seek is being looked up. */
  lookup(partition: Partition): Promise<void> | undefined {
    const lookup = this.#lookups.get(partition)
    return lookup?.version === partition.version ? lookup.found : undefined
  }

  #seek(partition: Partition, target: SeekTarget): void {
    const { done, delivered, unfinished } = partition.offsets
    const started = partition.furthestStarted
    // Records that are handled side by side end in any order, so some before the target may be unfinished.
    const isAmongStarted = (offset: bigint): boolean =>
      started !== undefined && done !== undefined && offset > done.offset && offset <= started + 1n
    if (typeof target !== 'bigint') {
      partition.losePosition()
      const found = findPosition(this.#processing, this.#finder, partition, target)
      return this.#lookUp(partition, found, (position) => {
        const wouldSkip = target instanceof Date && unfinished > 0 && isAmongStarted(position.offset)
        partition.seekTo(wouldSkip && done ? done : position, true)
      })
    }
    if (isAmongStarted(target)) return partition.rewindTo(target)
    // An epoch that is too late for an offset still shows whether the log was cut before it.
    const leaderEpoch = delivered && target <= delivered.offset ? delivered.leaderEpoch : -1
    partition.seekTo({ offset: target, leaderEpoch }, target <= partition.highWatermark)
    if (leaderEpoch >= 0 && target <= partition.highWatermark) return
    this.#lookUp(partition, this.#finder.findPosition(partition, 'latest', false), (end) => {
      if (target <= end.offset) partition.offsets.confirm({ offset: target, leaderEpoch: end.leaderEpoch })
    })
  }

  #lookUp(partition: Partition, lookup: Promise<Position | undefined>, apply: (position: Position) => void): void {
    const { version } = partition
    const found = lookup.then((position) => {
      if (position && partition.version === version) apply(position)
    }, this.#processing.lifecycle.fail)
    this.#lookups.set(partition, { version, found })
  }

  #assigned(): void {
    const { subscription, lifecycle } = this.#processing
    this.#hasAssigned = true
    const [unused] = this.#early.values()
    if (!unused || this.#options.partitions || subscription.missing.includes(unused.topic)) return
    lifecycle.fail(notOwned(unused, ', which seek() was called for'))
  }
}
