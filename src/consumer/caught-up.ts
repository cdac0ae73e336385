import { backoffMs, closedError, sleep } from '../async.ts'
import type { Engine } from './engine.ts'
import { hasFinalShare } from './final-share.ts'

/** Resolves when all that the owned partitions held at the call is done. A partition that moves away stops counting. */
export async function caughtUp(engine: Engine): Promise<void> {
  const { lifecycle, ownership, finder } = engine
  await engine.connect()
  const explained = (error: unknown): never => {
    throw lifecycle.error ?? error
  }
  await untilFinalShare(engine).catch(explained)
  const partitions = [...ownership.partitions]
  const ends = await Promise.all(partitions.map((partition) => finder.find(partition, 'latest'))).catch(explained)
  const behind = new Map(partitions.map((partition, index) => [partition, ends[index] ?? 0n]))
  const reached = (): boolean => {
    for (const [partition, end] of behind) {
      const moved = partition.phase === 'released' && !lifecycle.stopping
      const done = partition.phase === 'released' ? partition.doneAtRelease : partition.progress.done?.offset
      if (!moved && end > 0n && (done ?? -1n) < end) return false
      behind.delete(partition)
    }
    return true
  }
  await lifecycle.until(reached)
  if (!reached() || (lifecycle.stopping && partitions.length === 0)) throw lifecycle.error ?? closedError()
  // After an eager rebalance or a loss, the same partitions come back as new ones.
  if (!lifecycle.stopping && partitions.some(({ phase }) => phase === 'released')) await caughtUp(engine)
}

async function untilFinalShare(engine: Engine): Promise<void> {
  const { lifecycle, intake, cluster } = engine
  for (let attempt = 0; ; attempt++) {
    await lifecycle.until(() => engine.settled || lifecycle.stopping)
    if (lifecycle.stopping || (await hasFinalShare(engine, intake.subscription.topics))) return
    await sleep(backoffMs(attempt), cluster.signal)
  }
}
