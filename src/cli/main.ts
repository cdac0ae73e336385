#!/usr/bin/env node
import { createRequire } from 'node:module'
import { constants } from 'node:os'
import { OdradekError } from '../errors.ts'
import { consume } from './consume.ts'
import { HELP } from './help.ts'
import { lag } from './lag.ts'
import { explain, tell, usageError } from './messages.ts'
import { Output } from './output.ts'

/** `npx` passes a signal on that the terminal has already sent, so a repeat this soon is the same keystroke. */
const SAME_KEYSTROKE_MS = 1000

const interruption = new AbortController()
let interrupted: { by: NodeJS.Signals; at: number } | undefined

async function run([command, ...args]: string[]): Promise<void> {
  const output = new Output(interruption.signal)
  if (command === 'help' && args.length > 0) return run([...args, '--help'])
  if (command === 'consume') return consume(args, output, interruption.signal)
  if (command === 'lag') return lag(args, output, interruption.signal)
  if (command === 'help' || command === '--help' || command === '-h') return output.show(HELP)
  if (command === '--version' || command === '-V' || command === '-v') {
    const { version } = createRequire(import.meta.url)('../../package.json') as { version: string }
    return output.show(`${version}\n`)
  }
  throw usageError('The first argument must be a command: consume or lag. See odradek --help')
}

/** Ends by the signal itself, which is what stops a shell script around the command. */
function die(signal: NodeJS.Signals): never {
  process.removeAllListeners(signal)
  process.kill(process.pid, signal)
  // The first process of a container survives that.
  process.exit(128 + constants.signals[signal])
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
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
  tell(explain(error))
  process.exitCode = error instanceof OdradekError && error.code === 'INVALID_OPTION' ? 2 : 1
}
if (interrupted) die(interrupted.by)
