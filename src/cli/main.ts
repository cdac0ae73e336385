#!/usr/bin/env node
import { createRequire } from 'node:module'
import { constants } from 'node:os'
import { OdradekError } from '../errors.ts'
import { groups } from './commands/groups.ts'
import { reset } from './commands/reset.ts'
import { skip } from './commands/skip.ts'
import { topics } from './commands/topics.ts'
import { consume } from './consume/consume.ts'
import { HELP } from './help.ts'
import { lag } from './lag/lag.ts'
import { explain, tell, usageError } from './messages.ts'
import { produce } from './produce/produce.ts'
import { redrive } from './redrive/redrive.ts'
import { Output } from './terminal/output.ts'

const COMMANDS = new Map(Object.entries({ consume, produce, topics, groups, lag, skip, reset, redrive }))
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const

/** `npx` passes a signal on that the terminal has already sent, so a repeat this soon is the same keystroke. */
const SAME_KEYSTROKE_MS = 1000

const interruption = new AbortController()
let interrupted: { by: NodeJS.Signals; at: number } | undefined

async function run([command, ...args]: string[]): Promise<void> {
  const output = new Output(interruption.signal)
  if (command === 'help' && args.length > 0) return run([...args, '--help'])
  const named = COMMANDS.get(command ?? '')
  if (named) return named(args, output, interruption.signal)
  if (command === 'help' || command === '--help' || command === '-h') return output.show(HELP)
  if (command === '--version' || command === '-V' || command === '-v') {
    const { version } = createRequire(import.meta.url)('../../package.json') as { version: string }
    return output.show(`${version}\n`)
  }
  throw usageError(`The first argument must be a command: ${[...COMMANDS.keys()].join(', ')}. See odradek --help`)
}

/** Ends by the signal itself, which is what stops a shell script around the command. */
function die(signal: NodeJS.Signals): never {
  process.removeAllListeners(signal)
  process.kill(process.pid, signal)
  // The first process of a container survives that.
  process.exit(128 + constants.signals[signal])
}

for (const signal of SIGNALS) {
  process.on(signal, () => {
    interrupted ??= { by: signal, at: performance.now() }
    if (performance.now() - interrupted.at > SAME_KEYSTROKE_MS) die(signal)
    interruption.abort()
  })
}
// With standard error gone there is nowhere to complain, and the group must still be left.
process.stderr.on('error', () => {})

try {
  await run(process.argv.slice(2))
} catch (error) {
  const code = error instanceof OdradekError ? error.code : undefined
  if (!(interrupted && code === 'CLOSED')) tell(explain(error))
  process.exitCode = code === 'INVALID_OPTION' ? 2 : 1
}
if (interrupted) die(interrupted.by)
for (const signal of SIGNALS) process.removeAllListeners(signal)
