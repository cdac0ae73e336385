import type { Pacer } from '../../processing/pacer.ts'
import type { Partition } from '../partition/partition.ts'
import type { Job, Scheduler } from './jobs.ts'
import { PARTITION_TURN_MS } from './reader.ts'
import type { ReadyQueue } from './ready-queue.ts'

interface PartitionJob extends Job {
  index: number
  readonly startedAt: number
}

/** One record at a time for each partition. A run of records reuses one job. */
export class ByPartition implements Scheduler<PartitionJob> {
  readonly #queue: ReadyQueue
  readonly #pacer: Pacer

  constructor(queue: ReadyQueue, pacer: Pacer) {
    this.#queue = queue
    this.#pacer = pacer
  }

  accepts(partition: Partition): boolean {
    return !partition.held
  }

  take(): PartitionJob | undefined {
    const lease = this.#queue.takeOne()
    if (!lease) return undefined
    lease.next()
    this.#queue.counts.records++
    return { lease, index: 0, context: lease.partition.context, startedAt: this.#pacer.now }
  }

  done(job: PartitionJob): PartitionJob | undefined {
    const { lease } = job
    const queue = this.#queue
    lease.doneThrough(Math.max(++job.index, lease.doneCount))
    job.context = lease.partition.context
    if (!queue.open) return this.drop(job)
    if (this.#pacer.now - job.startedAt > PARTITION_TURN_MS || lease.next() === undefined) return this.drop(job)
    queue.counts.records++
    return job
  }

  drop({ lease }: PartitionJob): undefined {
    lease.release()
  }
}
