// npm run simulate -- [--seeds N] [--from N] runs many histories. --seed N prints one, with its requests.
// --theme NAME gives them all that theme.
import { type Counts, describeViolations, noCounts } from '../chaos/checker.ts'
import { readFlags } from '../chaos/flags.ts'
import { describeEvent } from '../chaos/history.ts'
import { THEME_NAMES } from './scenario.ts'
import { simulate } from './simulate.ts'
import { traceRequests } from './trace.ts'

const flags = readFlags({ seed: 0, seeds: 1, from: 0, theme: THEME_NAMES })
const { seed: only, seeds = only === undefined ? 1000 : 1, from = only ?? 0, theme } = flags
// Stack traces are a twentieth of the work, and a replay has them.
if (only === undefined) Error.stackTraceLimit = 0
const totals = noCounts()
const failed: number[] = []
const startedAt = process.cpuUsage()

for (let seed = from; seed < from + seeds; seed++) {
  const { violations, counts, scenario, history } = await simulate(seed, {
    theme,
    tamper: only === undefined ? undefined : traceRequests,
  })
  if (only !== undefined) console.log([JSON.stringify(scenario), ...history.events.map(describeEvent)].join('\n'))
  for (const name of Object.keys(totals) as (keyof Counts)[]) totals[name] += counts[name]
  if (violations.length === 0) continue
  failed.push(seed)
  const about = `${scenario.theme}${scenario.calm ? ', calm' : ''}`
  console.log(`Seed ${seed} (${about}) FAILED\n${describeViolations(violations, only === undefined ? 1 : 20)}`)
}

const { user, system } = process.cpuUsage(startedAt)
const seconds = ((user + system) / 1e6).toFixed(1)
console.log(`${seeds - failed.length} of ${seeds} histories passed, in ${seconds} s of CPU`, JSON.stringify(totals))
if (failed.length > 0) {
  console.log(`Replay one with: npm run simulate -- --seed ${failed[0]}${theme ? ` --theme '${theme}'` : ''}`)
  process.exitCode = 1
}
