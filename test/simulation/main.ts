// npm run simulate -- [--seeds N] [--from N] runs many histories. --seed N prints one, with its group requests.
import { describeViolations, type Verdict } from '../chaos/checker.ts'
import { readFlags } from '../chaos/flags.ts'
import { describeEvent } from '../chaos/history.ts'
import { simulate } from './simulate.ts'
import { traceRequests } from './trace.ts'

const {
  seed: only,
  seeds = only === undefined ? 1000 : 1,
  from = only ?? 0,
} = readFlags({ seed: 0, seeds: 1, from: 0 })
const totals: Verdict['counts'] = { records: 0, aborted: 0, repeats: 0, ownerships: 0, commits: 0 }
const failed: number[] = []
const startedAt = performance.now()

for (let seed = from; seed < from + seeds; seed++) {
  const { violations, counts, scenario, history } = await simulate(seed, only === undefined ? undefined : traceRequests)
  if (only !== undefined) console.log([JSON.stringify(scenario), ...history.events.map(describeEvent)].join('\n'))
  for (const name of Object.keys(totals) as (keyof typeof totals)[]) totals[name] += counts[name]
  if (violations.length === 0) continue
  failed.push(seed)
  console.log(`Seed ${seed} FAILED\n${describeViolations(violations, only === undefined ? 2 : 20)}`)
}

const seconds = ((performance.now() - startedAt) / 1000).toFixed(1)
console.log(`${seeds - failed.length} of ${seeds} histories passed in ${seconds} s`, JSON.stringify(totals))
if (failed.length > 0) {
  console.log(`Replay one with: npm run simulate -- --seed ${failed[0]}`)
  process.exitCode = 1
}
