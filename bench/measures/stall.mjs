import { startClock } from '../shared/measure.mjs'

/** Memory behind a handler that never returns, and how much it still grew in the second half of the wait. */
export function measure(job, report) {
  return () =>
    new Promise(() => {
      const readClock = startClock()
      setTimeout(() => {
        const halfway = readClock()
        setTimeout(() => {
          const end = readClock()
          report({ ...end, lateGrowthBytes: end.peakRssBytes - halfway.peakRssBytes })
        }, job.measureMs / 2)
      }, job.measureMs / 2)
    })
}
