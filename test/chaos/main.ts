// npm run chaos -- [--seed N | --seeds A-B] [--seconds N] [--protocol classic|consumer] [--mode key|poll|...]
import { mkdirSync, writeFileSync } from 'node:fs'
import { MODES } from './applications/index.ts'
import { type Counts, describeViolations, noCounts } from './checker.ts'
import { readFlags } from './flags.ts'
import { describeEvent } from './history.ts'
import { FULL_SECONDS, runChaos } from './run.ts'

const flags = readFlags({
  seed: 0,
  seeds: 'range',
  seconds: 1,
  protocol: ['classic', 'consumer'],
  mode: ['mixed', ...MODES],
})
const { seed: only = Math.floor(Math.random() * 1e6), seeds = [only], seconds = FULL_SECONDS, ...chosen } = flags
console.log(`Seeds ${seeds.join(', ')}: starting three brokers for ${seconds} s of faults`)
const results = await runChaos({ ...chosen, seeds, seconds })
const totals = { ...noCounts(), faults: 0 }
for (const { seed, violations, counts, history, faults, ...setup } of results) {
  console.log(
    `Seed ${seed} ${violations.length > 0 ? 'FAILED' : 'passed'}`,
    JSON.stringify({ ...setup, ...counts, faults }),
  )
  for (const name of Object.keys(counts) as (keyof Counts)[]) totals[name] += counts[name]
  for (const count of Object.values(faults)) totals.faults += count
  if (violations.length === 0) continue
  const file = `.cache/chaos-${seed}.log`
  mkdirSync('.cache', { recursive: true })
  writeFileSync(file, history.events.map(describeEvent).join('\n'))
  console.log(`${describeViolations(violations)}\nThe history is in ${file}`)
  process.exitCode = 1
}
const passed = results.filter(({ violations }) => violations.length === 0).length
console.log(`${passed} of ${seeds.length} seeds passed`, JSON.stringify(totals))
