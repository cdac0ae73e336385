import { timeWindow } from './window.mjs'

/** For the client that decodes nothing, and only counts the records that batch headers announce. */
export function measure(job, report) {
  const progress = timeWindow(job, report)
  let seen = 0
  return (records) => {
    seen += records
    progress(seen)
  }
}
