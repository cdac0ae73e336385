import type { Pacer } from '../../processing/pacer.ts'
import type { Partition } from '../partition/partition.ts'
import type { Job, Scheduler } from './jobs.ts'
import { PARTITION_TURN_MS } from './reader.ts'
import type { ReadyQueue } from './ready-queue.ts'

interface PartitionJob extends Job {
  index: number
  readonly startedAt: number
  /** The pacer's `looks` when it was last checked that more may be handed out. */
  looks: number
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
    return {
      lease,
      index: 0,
      context: lease.partition.context,
      startedAt: this.#pacer.now,
      looks: this.#pacer.looks,
      failing: undefined,
      staging: undefined,
    }
  }

  done(job: PartitionJob): PartitionJob | undefined {
    const { lease } = job
    const queue = this.#queue
    lease.doneThrough(Math.max(++job.index, lease.doneCount))
    if (job.context !== lease.partition.context) job.context = lease.partition.context
    const isUnchanged = this.#pacer.countdown > 0 && this.#pacer.looks === job.looks
    if (!(isUnchanged || this.#mayGoOn(job)) || lease.next() === undefined) return this.drop(job)
    queue.counts.records++
    return job
  }

  drop({ lease }: PartitionJob): undefined {
    lease.release()
  }

  #mayGoOn(job: PartitionJob): boolean {
    job.looks = this.#pacer.looks
    return this.#queue.open && this.#pacer.now - job.startedAt <= PARTITION_TURN_MS
  }
}
