import type { PartitionInfo, TopicInfo } from '../../cluster/index.ts'
import { messageOf, OdradekError, quote } from '../../errors.ts'
import { ZERO_UUID } from '../../protocol/index.ts'
import type { Bytes } from '../../protocol/records/record-encoder.ts'
import type { Batch } from './batch.ts'
import { partitionForKey } from './murmur2.ts'
import { PartitionSequence } from './sequence.ts'
import type { Partitioner, RawRecord } from './types.ts'

/** Records without a key move on to another partition after this much, so a slow broker does not attract more (KIP-794). */
const STICKY_BYTES = 128 * 1024

/** The batches of one partition. */
export class PartitionQueue {
  readonly topic: string
  readonly partition: number
  readonly sequence = new PartitionSequence<Batch>()
  /** The last batch, while it takes more records. */
  open: Batch | undefined
  /** The size of the batch before, which the next will probably reach too. */
  expectedBytes = 0
  /** The last error since a batch was written. */
  trouble: OdradekError | undefined

  constructor(topic: string, partition: number) {
    this.topic = topic
    this.partition = partition
  }

  /** The open batch takes no more records. */
  seal(): void {
    if (this.open) this.expectedBytes = this.open.size
    this.open = undefined
  }
}

/** A topic that is written to: its queues, and the choice among them. */
export class Topic {
  readonly name: string
  id = ZERO_UUID
  /** Lowered when brokers refuse a batch as too large. */
  maxBatchBytes: number
  usedAt = 0
  #partitions: readonly PartitionInfo[] = []
  readonly #queues = new Map<number, PartitionQueue>()
  /** Those of the partitions that exist now, by index, once they are used. */
  #current: (PartitionQueue | undefined)[] = []
  #sticky: PartitionQueue | undefined
  #stickyBytes = 0
  #turn = Math.floor(Math.random() * 2 ** 16)

  constructor(name: string, maxBatchBytes: number) {
    this.name = name
    this.maxBatchBytes = maxBatchBytes
  }

  /** Whether brokers may hold sequences for it. */
  get wasWritten(): boolean {
    return this.#queues.size > 0
  }

  update(info: TopicInfo | undefined): void {
    const partitions = info?.partitions ?? []
    this.id = info?.id ?? ZERO_UUID
    this.#partitions = partitions
    if (partitions.length === this.#current.length) return
    this.#current = partitions.map(({ partition }) => this.#queues.get(partition))
    this.#sticky = undefined
  }

  /** The queue for a record, or undefined while its partition is not known. Throws if the `partitioner` fails. */
  route(record: RawRecord, keyLength: number, size: number, partitioner?: Partitioner): PartitionQueue | undefined {
    const count = this.#current.length
    if (count === 0) return undefined
    const partition = record.partition ?? (partitioner && this.#ask(partitioner, record))
    if (partition !== undefined) return partition < count ? this.#queue(partition) : undefined
    if (record.key != null) return this.#queue(partitionForKey(record.key, keyLength, count))
    if (!this.#sticky?.open || this.#stickyBytes >= STICKY_BYTES) {
      this.#sticky = this.#nextSticky()
      this.#stickyBytes = 0
    }
    this.#stickyBytes += size
    return this.#sticky
  }

  #queue(partition: number): PartitionQueue {
    return this.#current[partition] ?? this.#addQueue(partition)
  }

  #addQueue(partition: number): PartitionQueue {
    const queue = new PartitionQueue(this.name, partition)
    this.#queues.set(partition, queue)
    this.#current[partition] = queue
    return queue
  }

  /** The partitions take turns, but for those with no leader or in trouble. */
  #nextSticky(): PartitionQueue {
    const count = this.#current.length
    for (let left = count; ; left--) {
      const partition = this.#turn++ % count
      const queue = this.#queue(partition)
      const isWell = this.#partitions[partition]!.leader >= 0 && !(queue.trouble && queue.sequence.length > 0)
      if (isWell || left === 0) return queue
    }
  }

  #ask(partitioner: Partitioner, { key, value }: RawRecord): number | undefined {
    const { name: topic } = this
    const partitions = this.#partitions
    try {
      const chosen: unknown = partitioner({ topic, key: asBuffer(key), value: asBuffer(value), partitions })
      if (chosen === undefined || (typeof chosen === 'number' && partitions[chosen])) return chosen
      throw new RangeError(`it gave ${messageOf(chosen)}, and the partitions are 0 to ${partitions.length - 1}`)
    } catch (cause) {
      const message = `The partitioner failed on a record for topic ${quote(topic)}: ${messageOf(cause)}`
      throw new OdradekError('HOOK_FAILED', message, { topic, cause })
    }
  }
}

function asBuffer(bytes: Bytes): Buffer | null {
  if (bytes == null) return null
  return typeof bytes === 'string' ? Buffer.from(bytes) : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
}
