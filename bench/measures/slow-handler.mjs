import { setTimeout as sleep } from 'node:timers/promises'
import { timeWindow } from './window.mjs'

/** A handler that waits 5 ms, as for a database, and fails if two records of one key overlap. */
export function measure(job, report) {
  const progress = timeWindow(job, report)
  const busyKeys = new Set()
  let seen = 0
  return async (_topic, _partition, key) => {
    const name = key.toString()
    if (busyKeys.has(name)) report({ failure: `Two records of key ${name} were handled at once` })
    busyKeys.add(name)
    await sleep(5)
    busyKeys.delete(name)
    progress(++seen)
  }
}
