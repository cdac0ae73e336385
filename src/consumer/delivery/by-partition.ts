import type { Pacer } from '../../processing/pacer.ts'
import type { Partition } from '../partition/partition.ts'
import type { FillPlan } from './fill.ts'
import type { Job, Scheduler } from './jobs.ts'
import { PARTITION_TURN_MS, type ReadyQueue } from './ready-queue.ts'

interface PartitionJob extends Job {
  readonly startedAt: number
}

/** One job at a time for each partition: a batch, or a run of records that reuses one job. */
export class ByPartition implements Scheduler<PartitionJob> {
  readonly #queue: ReadyQueue
  readonly #pacer: Pacer
  readonly #fill: FillPlan | undefined

  /** With `fill`, jobs are batches. */
  constructor(queue: ReadyQueue, pacer: Pacer, fill: FillPlan | undefined) {
    this.#queue = queue
    this.#pacer = pacer
    this.#fill = fill
  }

  accepts(partition: Partition): boolean {
    return !partition.held
  }

  take(): PartitionJob | undefined {
    const lease = this.#queue.takeOne(this.#fill)
    if (!lease) return undefined
    const whole = this.#fill !== undefined
    if (whole) lease.takeAll()
    else lease.next()
    this.#queue.counts.records += lease.taken
    return { lease, index: 0, whole, context: lease.partition.context, startedAt: this.#pacer.now }
  }

  done(job: PartitionJob): PartitionJob | undefined {
    const { lease } = job
    const queue = this.#queue
    job.index = job.whole ? lease.taken : job.index + 1
    lease.doneThrough(Math.max(job.index, lease.doneCount))
    job.context = lease.partition.context
    if (!queue.open) return this.drop(job)
    // A batch that has failed was handed out whole, so its records are all seen through, even one at a time.
    if (this.#fill) return job.index < lease.taken && !lease.voided ? job : this.drop(job)
    if (this.#pacer.now - job.startedAt > PARTITION_TURN_MS || lease.next() === undefined) return this.drop(job)
    queue.counts.records++
    return job
  }

  drop({ lease }: PartitionJob): undefined {
    lease.release()
  }
}
