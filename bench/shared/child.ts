import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { text } from 'node:stream/consumers'

export interface ChildOptions {
  /** Another Node binary than the running one. */
  node?: string
  nodeArgs?: readonly string[]
  timeoutMs?: number
}

/** Waits for a process to end, and gives its last line of output, parsed as JSON. */
export async function resultOf<Result>(child: ChildProcess, timeoutMs = 120_000): Promise<Result> {
  const timer = setTimeout(() => child.kill('SIGKILL'), timeoutMs)
  const [output, errors] = await Promise.all([
    child.stdout ? text(child.stdout) : '',
    child.stderr ? text(child.stderr) : '',
    once(child, 'close'),
  ]).finally(() => clearTimeout(timer))
  const last = output.trimEnd().split('\n').at(-1) ?? ''
  if (last.startsWith('{"result":')) return JSON.parse(last).result
  const ending = child.signalCode ?? `exit code ${child.exitCode}`
  throw new Error(`no result (${ending}): ${errors.trim().slice(-2000)}`)
}

/** Runs a script in a fresh Node process. The script uses `input` and `finish` from measure.mjs. */
export function runChild<Result>(script: string, input: unknown, options: ChildOptions = {}): Promise<Result> {
  const args = [...(options.nodeArgs ?? []), script, JSON.stringify(input)]
  const child = spawn(options.node ?? process.execPath, args, { stdio: ['ignore', 'pipe', 'pipe'] })
  return resultOf(child, options.timeoutMs)
}
