import { performance } from 'node:perf_hooks'
import { setTimeout } from 'node:timers/promises'

type Truthy<T> = Exclude<T, false | null | undefined>

/** Polls until `condition` gives a truthy value, and returns it. A throw ends the wait. */
export async function waitFor<T>(
  condition: () => T | Promise<T>,
  what: string | (() => string) = String(condition),
  timeoutMs = 45_000,
): Promise<Truthy<T>> {
  const deadline = performance.now() + timeoutMs
  for (let pauseMs = 2; ; pauseMs = Math.min(pauseMs * 2, 25)) {
    const value = await condition()
    if (value) return value as Truthy<T>
    if (performance.now() > deadline) {
      throw new Error(`Waited ${timeoutMs} ms for ${typeof what === 'string' ? what : what()}`)
    }
    await setTimeout(pauseMs)
  }
}
