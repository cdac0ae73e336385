import { fitForJson } from '../../client/reporter.ts'
import { OdradekError, quote } from '../../errors.ts'
import type { Fetcher } from '../../fetch/index.ts'
import { partitionKey, type TopicPartition } from '../../partitions.ts'
import type { Processing } from '../../processing/processing.ts'
import type { ReadyQueue } from '../delivery/ready-queue.ts'
import { gapError } from '../partition/gaps.ts'
import { Partition, type PartitionSetup } from '../partition/partition.ts'
import type { AnyOptions, ConsumerEvents } from '../types.ts'
import { ReleasedPartitions } from './released.ts'

type Listener = (partition: Partition) => void

export function notOwned({ topic, partition }: TopicPartition, consequence: string): OdradekError {
  const message = `This consumer does not own topic ${quote(topic)} partition ${partition}${consequence}`
  return new OdradekError('PARTITION_NOT_OWNED', message, { topic, partition })
}

/** The partitions that this consumer owns. `Rebalance` decides when they come and go. */
export class Assignment {
  readonly #setup: PartitionSetup
  readonly #owned = new Map<string, Partition>()
  readonly #released: ReleasedPartitions
  readonly #onAdd: Listener[] = []
  readonly #onProgress = new Set<Listener>()

  constructor(processing: Processing<ConsumerEvents>, fetcher: Fetcher, queue: ReadyQueue, options: AnyOptions) {
    const { reporter, deserializer, failures } = processing
    const resumes = options.onOutOfRange !== 'fail'
    this.#released = new ReleasedPartitions(processing, (gap) => {
      const error = this.#setup.reportGap(gap)
      if (error) processing.lifecycle.fail(error)
    })
    this.#setup = {
      fetcher,
      budget: fetcher.budget,
      assignedByTopicId: options.groupProtocol === 'consumer' && options.groupId !== undefined && !options.partitions,
      deserializer,
      failures,
      converted: (results) => queue.converted(results),
      offer: (partition) => queue.offer(partition),
      held: (partition) => queue.hold(partition),
      progressed: (partition) => {
        queue.progressed(partition)
        this.#progressed(partition)
      },
      reportGap(gap) {
        const error = gapError(gap, resumes)
        if (!resumes) return error
        reporter.warn(error)
        reporter.emit('gap', fitForJson(gap))
        return undefined
      },
    }
  }

  get partitions(): Iterable<Partition> {
    return this.#owned.values()
  }

  get size(): number {
    return this.#owned.size
  }

  get(tp: TopicPartition): Partition | undefined {
    return this.#owned.get(partitionKey(tp))
  }

  /** For setting a partition up, before the application hears of it. */
  onAdd(listener: Listener): void {
    this.#onAdd.push(listener)
  }

  /** Called when a partition's done position may have moved, and at its release. Gives a function that ends that. */
  onProgress(listener: Listener): () => void {
    this.#onProgress.add(listener)
    return () => this.#onProgress.delete(listener)
  }

  keepRaw(): void {
    for (const { buffer } of this.partitions) buffer.keepRaw()
    this.onAdd(({ buffer }) => buffer.keepRaw())
  }

  add(tp: TopicPartition): Partition {
    const partition = new Partition(tp, this.#released.take(tp), this.#setup)
    this.#owned.set(partition.key, partition)
    for (const listener of this.#onAdd) listener(partition)
    return partition
  }

  release(partition: Partition): void {
    partition.enter('released')
    this.#owned.delete(partition.key)
    this.#released.add(partition)
    this.#progressed(partition)
  }

  #progressed(partition: Partition): void {
    for (const listener of this.#onProgress) listener(partition)
  }
}
