import { type Feed, PARTITION_TURN_MS } from './feed.ts'
import type { FillPlan } from './fill.ts'
import type { Job, Scheduler } from './jobs.ts'
import type { Partition } from './partition.ts'
import type { Slice } from './slice.ts'

interface Turn extends Job {
  /** All that was taken. The job walks through it if its batch has failed. */
  readonly slices: Slice[]
  readonly startedAt: number
}

/** One job at a time for each partition: a batch, or a run of records that reuses one job. */
export class PartitionOrder implements Scheduler<Turn> {
  readonly #feed: Feed
  readonly #fill: FillPlan | undefined

  /** With `fill`, jobs are batches. */
  constructor(feed: Feed, fill: FillPlan | undefined) {
    this.#feed = feed
    this.#fill = fill
  }

  accepts(partition: Partition): boolean {
    return partition.holders === 0
  }

  start(): Turn | undefined {
    const feed = this.#feed
    const portion = this.#fill ? feed.takeOne(this.#fill) : feed.takeSlice()
    if (!portion) return undefined
    const { partition, slices } = portion
    for (const slice of slices) {
      slice.taken = this.#fill ? slice.records.length : 1
      feed.records += slice.taken
    }
    const batch = this.#fill && slices
    return { partition, slice: slices[0] as Slice, index: 0, batch, slices, startedAt: feed.pacer.now }
  }

  advance(job: Turn): Turn | undefined {
    if (this.#fill) return this.#advanceBatch(job)
    const { slice, partition } = job
    const feed = this.#feed
    slice.doneCount = slice.taken
    const more = slice.taken < slice.records.length && partition.flowing && !slice.stale
    if (!more || !feed.open || feed.pacer.now - job.startedAt > PARTITION_TURN_MS) return this.drop(job)
    job.index = slice.taken++
    feed.records++
    return job
  }

  drop({ partition, slice }: Turn): undefined {
    partition.giveBack(slice)
    this.#feed.release(partition)
  }

  mustFinish(): boolean {
    return false
  }

  /** A batch was handed out whole, so its records are all seen through, even one at a time. */
  #advanceBatch(job: Turn): Turn | undefined {
    const { slice, slices, batch } = job
    if (batch) for (const each of batch) each.doneCount = each.taken
    else slice.markDone(job.index)
    if (batch || slice.stale || !this.#feed.open) return this.drop(job)
    if (++job.index < slice.records.length) return job
    const next = slices[slices.indexOf(slice) + 1]
    if (!next) return this.drop(job)
    job.slice = next
    job.index = 0
    return job
  }
}
