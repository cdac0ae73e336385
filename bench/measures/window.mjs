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
 * Times a window in the middle of a read; call the result with the count so far. The window opens after a
 * warm-up and closes before the backlog ends, so joining and compiling are outside it, and a client has as
 * much prefetched at its end as at its start.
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
