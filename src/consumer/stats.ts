import type { Fetcher } from '../fetch/index.ts'
import type { Processing } from '../processing/processing.ts'
import type { Membership } from './assignment/final-assignment.ts'
import type { ReadyQueue } from './delivery/ready-queue.ts'
import type { Partition } from './partition/partition.ts'
import type { ConsumerEvents, Stats } from './types.ts'

interface Parts extends Membership {
  processing: Processing<ConsumerEvents>
  fetcher: Fetcher
  queue: ReadyQueue
}

/** Starts counting events, and gives the consumer's `stats()`. */
export function countStats({ processing, group, assignment, fetcher, queue }: Parts): () => Stats {
  const { reporter, failures } = processing
  const counts = { fetches: 0, fetchedBytes: 0, rebalances: 0, gaps: 0, commits: 0, retries: 0, sentToRetryTopic: 0 }
  reporter.on('fetch', ({ bytes }) => {
    counts.fetches++
    counts.fetchedBytes += bytes
  })
  if (group?.member) reporter.on('assigned', () => counts.rebalances++)
  reporter.on('retry', () => counts.retries++)
  reporter.on('failure', ({ outcome }) => outcome === 'retryTopic' && counts.sentToRetryTopic++)
  reporter.on('gap', () => counts.gaps++)
  reporter.on('commit', () => counts.commits++)
  return () => {
    const sizes = { bufferedBytes: fetcher.budget.bufferedBytes, partitions: assignment.size }
    return { ...queue.counts, ...sizes, ...counts, ...failures.counts, ...knownLag([...assignment.partitions]) }
  }
}

/** From the ends that fetches have shown, so it needs no request. */
function knownLag(partitions: readonly Partition[]): Pick<Stats, 'lag' | 'lagAgeMs'> {
  const now = performance.now()
  let [lag, oldest] = [0, now]
  for (const { cursor, done } of partitions) {
    if (cursor.logEnd === undefined || done === undefined) return { lag: null, lagAgeMs: null }
    lag += Math.max(0, Number(cursor.logEnd - done))
    oldest = Math.min(oldest, cursor.logEndAt)
  }
  return { lag, lagAgeMs: Math.round(now - oldest) }
}
