import { invalidOption } from '../../errors.ts'
import type { Processing } from '../../processing/processing.ts'
import { retryPlan } from '../../processing/retries.ts'
import { type JobSource, Workers } from '../../processing/workers.ts'
import { createOutputs, type OutputParts } from '../output/outputs.ts'
import type { Partition } from '../partition/partition.ts'
import type { RunOptions } from '../types.ts'
import { ByBatch } from './by-batch.ts'
import { ByKey } from './by-key.ts'
import { ByPartition } from './by-partition.ts'
import { planFill } from './fill.ts'
import { HandlerJobs, type RunPlan } from './handler-jobs.ts'
import type { ReadyQueue } from './ready-queue.ts'
import { checkRunOptions } from './run-options.ts'

export async function run(
  parts: OutputParts & Pick<RunPlan, 'seeks'>,
  options: RunOptions<unknown, unknown>,
): Promise<void> {
  checkRunOptions(options)
  const { processing, fetcher, queue, assignment } = parts
  const { eachRecord, eachBatch, eachPoll, concurrency = 1, ordering = 'partition' } = options
  const { maxBytes } = fetcher.budget
  const scheduler = !eachRecord
    ? new ByBatch(queue, planFill(options, maxBytes), !eachBatch)
    : ordering === 'partition'
      ? new ByPartition(queue, processing.pacer)
      : new ByKey(queue, ordering === 'key', concurrency, fetcher.budget, assignment)
  const handler = (eachRecord ?? eachBatch ?? eachPoll) as RunPlan['handler']
  const retry = retryPlan(options.retry, processing.retry)
  if (retry.attempts === Infinity && processing.failures.hasRetryTopics) {
    throw invalidOption(
      'retry.attempts',
      'must be finite with "retryTopics": a record moves there when it has used them',
    )
  }
  // Before the outputs, which change how the consumer commits.
  queue.refuseSecondReader()
  const plan = {
    handler,
    batches: eachBatch !== undefined,
    scheduler,
    retry,
    outputs: createOutputs(parts, options, retry.attempts),
    mayGiveUp: true,
    seeks: parts.seeks,
    assignment,
  }
  startWorkers(processing, queue, new HandlerJobs(processing, queue, plan), concurrency)
  if (ordering !== 'partition') processing.failures.noteOutOfOrder()
  if (ordering === 'key') assignment.keepRaw()
  await processing.lifecycle.outcome()
}

interface PartitionJobs<J> extends JobSource<J> {
  /** Whether it could take more records of this partition now. */
  accepts(partition: Partition): boolean
  wake?(): void
  flush?(): Promise<void>
}

/** Makes the worker loop the consumer's reader. */
export function startWorkers<J>(
  processing: Processing,
  queue: ReadyQueue,
  jobs: PartitionJobs<J>,
  concurrency: number,
): void {
  const workers = new Workers(processing, jobs, concurrency)
  queue.attach({
    isLoop: false,
    accepts: (partition) => jobs.accepts(partition),
    flush: async () => jobs.flush?.(),
    busySince: () => workers.busySince(),
    wake() {
      jobs.wake?.()
      workers.wake()
    },
  })
}
