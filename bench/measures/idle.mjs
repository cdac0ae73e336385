import { startClock } from '../shared/measure.mjs'

/** CPU while nothing arrives. The warm-up starts once the client holds every partition. */
export function measure(job, report) {
  job.onAssigned = (partitions) => {
    if (partitions.length !== job.partitions)
      throw new Error(`Got ${partitions.length} of ${job.partitions} partitions`)
    setTimeout(() => {
      const readClock = startClock()
      setTimeout(() => report(readClock()), job.measureMs)
    }, job.warmMs)
  }
  return () => {
    throw new Error('A record arrived on a topic that should be idle')
  }
}
