import { backoffMs, deferred, sleep, unlessAborted } from '../../async.ts'
import type { OffsetFinder } from '../../fetch/index.ts'
import type { Processing } from '../../processing/processing.ts'
import type { Partition } from '../partition/partition.ts'
import { hasFinalAssignment, type Membership } from './final-assignment.ts'

interface Parts extends Membership {
  processing: Processing
  finder: OffsetFinder
}

/** Resolves when all that the owned partitions held at the call is done. A partition that moves away stops counting. */
export async function caughtUp(parts: Parts): Promise<void> {
  const { processing, assignment, finder } = parts
  const { lifecycle } = processing
  await lifecycle.connect()
  const explained = (error: unknown): never => {
    throw lifecycle.error ?? error
  }
  await untilFinalAssignment(parts).catch(explained)
  const partitions = [...assignment.partitions]
  const findEnds = (partition: Partition): Promise<(bigint | undefined)[]> =>
    Promise.all([finder.find(partition, 'latest'), finder.find(partition, 'latest', false)])
  const ends = await Promise.all(partitions.map(findEnds)).catch(explained)
  const behind = new Map(partitions.map((partition, index) => [partition, ends[index]]))
  const reached = deferred()
  const check = (partition: Partition): void => {
    const [end = 0n, highWatermark = 0n] = behind.get(partition) ?? []
    const { done = -1n } = partition
    // A position past the end of the log is about to be reset.
    const isInLog = done <= highWatermark || done <= partition.highWatermark
    const moved = partition.phase === 'released' && !lifecycle.stopping
    if (moved || end === 0n || (done >= end && isInLog)) behind.delete(partition)
    if (behind.size === 0) reached.resolve()
  }
  const off = assignment.onProgress(check)
  partitions.forEach(check)
  if (behind.size > 0) await lifecycle.unlessAbandoned(reached.promise)
  off()
  if (behind.size > 0 || (lifecycle.stopping && partitions.length === 0)) throw lifecycle.whyClosed
  // After an eager rebalance or a loss, the same partitions come back as new ones.
  if (!lifecycle.stopping && partitions.some(({ phase }) => phase === 'released')) await caughtUp(parts)
}

async function untilFinalAssignment(parts: Parts): Promise<void> {
  const { lifecycle, subscription, cluster } = parts.processing
  for (let attempt = 0; ; attempt++) {
    await unlessAborted(parts.rebalance.stable(), lifecycle.stopSignal)
    if (lifecycle.stopping || (await hasFinalAssignment(parts, subscription.topics))) return
    await sleep(backoffMs(attempt), cluster.signal)
  }
}
