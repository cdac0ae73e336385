import { createHistogram } from 'node:perf_hooks'
import { timeWindow } from './window.mjs'

/** From the producer's `send` to the handler, on the machine's monotonic clock. */
export function measure(job, report) {
  const delays = createHistogram()
  const progress = timeWindow(job, (result) =>
    report({ ...result, p50Ms: delays.percentile(50) / 1e6, p99Ms: delays.percentile(99) / 1e6 }),
  )
  let seen = 0
  return (_topic, _partition, _key, value) => {
    const delayNs = process.hrtime.bigint() - BigInt(value.toString())
    if (++seen > job.warmRecords) delays.record(delayNs)
    progress(seen)
  }
}
