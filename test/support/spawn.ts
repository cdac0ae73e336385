import { type ChildProcess, spawn } from 'node:child_process'
import { createInterface } from 'node:readline'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { createRequire } from 'node:module'
import { onTestFinished } from 'vitest'
import { tieToParent } from './kafka/lifetime.ts'
import { waitFor } from './kafka/wait.ts'

export interface Spawned {
  child: ChildProcess
  /** Standard output so far. */
  lines: string[]
  readonly stderr: string
  /** The first line of standard output, past or future, that matches. Rejects if the process ends without one. */
  waitForLine(pattern: RegExp | string): Promise<string>
  /** Settles once the output is complete. */
  exited: Promise<{ code: number | null; signal: NodeJS.Signals | null }>
}

/** Collects the output of a child process, and kills it when the current test ends. */
export function watch(child: ChildProcess): Spawned {
  const lines: string[] = []
  let stderr = ''
  let closed = false
  if (child.stdout) createInterface({ input: child.stdout }).on('line', (line) => lines.push(line))
  child.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr += text))
  const exited: Spawned['exited'] = new Promise((resolve) => {
    child.once('close', (code, signal) => {
      closed = true
      resolve({ code, signal })
    })
  })
  onTestFinished(async () => {
    child.kill('SIGKILL')
    await exited
  })
  return {
    child,
    lines,
    exited,
    get stderr() {
      return stderr
    },
    waitForLine(pattern) {
      const what = () => `a line matching ${pattern}. Output:\n${lines.slice(-20).join('\n')}\n${stderr.slice(-4000)}`
      return waitFor(() => {
        const line = lines.find((line) => (typeof pattern === 'string' ? line.includes(pattern) : line.match(pattern)))
        if (line === undefined && closed) throw new Error(`The process ended without ${what()}`)
        return line
      }, what)
    },
  }
}

/** Runs a script in a process of its own, on this Node binary. There, 'odradek' means dist/. */
export function spawnNode(file: string | URL, args: readonly string[] = [], env: NodeJS.ProcessEnv = {}): Spawned {
  const path = file instanceof URL ? fileURLToPath(file) : file
  // The tsx command would put a second process between us and the script, and signals would miss it.
  const loader = path.endsWith('.ts')
    ? ['--import', pathToFileURL(createRequire(import.meta.url).resolve('tsx')).href]
    : []
  return watch(tieToParent(spawn(process.execPath, [...loader, path, ...args], { env: { ...process.env, ...env } })))
}
