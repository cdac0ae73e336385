// npm run chaos -- [--seed N] [--seconds N] [--protocol classic|consumer] [--mode key|poll|...]
import { mkdirSync, writeFileSync } from 'node:fs'
import { MODES } from './application.ts'
import { describeViolations } from './checker.ts'
import { readFlags } from './flags.ts'
import { describeEvent } from './history.ts'
import { runChaos } from './run.ts'

const flags = readFlags({ seed: 0, seconds: 1, protocol: ['classic', 'consumer'], mode: ['mixed', ...MODES] })
const { seed = Math.floor(Math.random() * 1e6), seconds = 60 } = flags
console.log(`Seed ${seed}: starting three brokers for ${seconds} s of faults`)
const { violations, counts, faults, protocol, mode, history } = await runChaos({ ...flags, seed, seconds })
console.log(
  `Seed ${seed} ${violations.length > 0 ? 'FAILED' : 'passed'}`,
  JSON.stringify({ protocol, mode, ...counts, faults }),
)
if (violations.length > 0) {
  const file = `.cache/chaos-${seed}.log`
  mkdirSync('.cache', { recursive: true })
  writeFileSync(file, history.events.map(describeEvent).join('\n'))
  console.log(`${describeViolations(violations)}\nThe history is in ${file}`)
  process.exitCode = 1
}
