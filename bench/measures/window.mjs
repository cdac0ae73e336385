import { writeFileSync } from 'node:fs'
import { Session } from 'node:inspector'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { startClock } from '../shared/measure.mjs'

function startProfile(file) {
  const session = new Session()
  session.connect()
  session.post('Profiler.enable')
  session.post('Profiler.setSamplingInterval', { interval: 200 })
  session.post('Profiler.start')
  return () => session.post('Profiler.stop', (_error, { profile }) => writeFileSync(file, JSON.stringify(profile)))
}

/**
 * Times a read; call the result with the count so far. The clock runs from the first record, or the end of a warm-up if
 * the job has one, to the last. A client that has not reached the last after `measureMs` is stopped there.
 */
export function timeWindow(job, report) {
  const loopDelay = monitorEventLoopDelay({ resolution: 1 })
  let since, readClock, seenAtStart, stopProfile
  return (seen) => {
    const now = performance.now()
    since ??= now
    if (!readClock) {
      if (now - since < job.warmMs && seen < job.warmRecords) return
      if (job.profile) stopProfile = startProfile(job.profile)
      loopDelay.enable()
      seenAtStart = seen
      since = performance.now()
      readClock = startClock()
    } else if (now - since >= job.measureMs || seen >= job.stopRecords) {
      const clock = readClock()
      stopProfile?.()
      const loopDelayMs = loopDelay.count > 0 ? loopDelay.percentile(99) / 1e6 : clock.wallMs
      report({ ...clock, records: seen - seenAtStart, loopDelayMs })
    }
  }
}
