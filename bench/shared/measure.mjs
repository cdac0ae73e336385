// The measured side of child.ts. Plain JavaScript, so that no loader runs in the measured process.
import { readFileSync, writeSync } from 'node:fs'

export const input = JSON.parse(process.argv[2])

/** On Linux `maxRSS` starts at the parent's size, which would hide a lean child. */
function peakRssBytes() {
  if (process.platform !== 'linux') return process.resourceUsage().maxRSS * 1024
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'latin1'))[1]) * 1024
}

/** Starts a clock. The function it returns reads the time since, CPU over all threads and of this one, and peak RSS. */
export function startClock() {
  const startedAt = performance.now()
  const cpuAtStart = process.cpuUsage()
  const mainAtStart = process.threadCpuUsage?.()
  return () => {
    const main = process.threadCpuUsage?.(mainAtStart)
    const { user, system } = process.cpuUsage(cpuAtStart)
    return {
      wallMs: performance.now() - startedAt,
      cpuMs: (user + system) / 1000,
      mainMs: main && (main.user + main.system) / 1000,
      peakRssBytes: peakRssBytes(),
    }
  }
}

/** Hands the result to the parent and exits; `abruptly` is for native clients, which can hang at exit. */
export function finish(result, abruptly = false) {
  writeSync(1, `\n${JSON.stringify({ result })}\n`)
  if (abruptly) process.kill(process.pid, 'SIGKILL')
  process.exit(0)
}
