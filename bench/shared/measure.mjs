// The measured side of child.ts. Plain JavaScript, so that no loader runs in the measured process.
import { writeSync } from 'node:fs'

export const input = JSON.parse(process.argv[2])

/** Starts a clock. The function it returns reads the time since, CPU over all threads, and peak RSS. */
export function startClock() {
  const startedAt = performance.now()
  const cpuAtStart = process.cpuUsage()
  return () => {
    const { user, system } = process.cpuUsage(cpuAtStart)
    return {
      wallMs: performance.now() - startedAt,
      cpuMs: (user + system) / 1000,
      peakRssBytes: process.resourceUsage().maxRSS * 1024,
    }
  }
}

/** Hands the result to the parent and exits. */
export function finish(result) {
  writeSync(1, `\n${JSON.stringify({ result })}\n`)
  process.exit(0)
}
