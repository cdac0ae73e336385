import { startClock } from '../shared/measure.mjs'

/** From just before the client is imported to its first record. */
export function measure(_job, report) {
  const readClock = startClock()
  return () => report(readClock())
}
