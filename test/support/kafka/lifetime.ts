// Exit handlers do not run after SIGKILL, so clean-up is left to a shell that waits for our end of a pipe to close.
import { type ChildProcess, spawn } from 'node:child_process'
import { mkdtempSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import type { Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

/** Runs `script`, with `argument` as $1, when this process ends in any way. Returns a function that calls it off. */
export function afterParentEnds(script: string, argument: string): () => void {
  const shell = spawn('sh', ['-c', `read -r line || { ${script}; }`, 'sh', argument], {
    stdio: ['pipe', 'ignore', 'ignore'],
    // Out of reach of the Ctrl-C that ends us.
    detached: true,
  })
  const pipe = shell.stdin as Socket
  shell.unref()
  pipe.unref().on('error', () => {})
  return () => void pipe.end('\n')
}

/** Makes sure that `child`, even a frozen one, does not outlive this process. */
export function tieToParent<Child extends ChildProcess>(child: Child): Child {
  if (child.pid !== undefined) child.once('exit', afterParentEnds('kill -9 "$1"', String(child.pid)))
  return child
}

/** A private folder that goes away on `remove` or with this process. */
export function temporaryFolder(): { path: string; remove(): Promise<void> } {
  const path = mkdtempSync(join(tmpdir(), 'odradek-'))
  // The pause lets the processes that write there die first.
  const callOff = afterParentEnds('sleep 1; rm -rf "$1"', path)
  return { path, remove: () => rm(path, { recursive: true, force: true }).then(callOff) }
}

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}

/** Waits for a command to succeed, and returns its standard output. */
export function outputOf(child: ChildProcess, what: string, input?: Buffer | string): Promise<string> {
  let stdout = ''
  let stderr = ''
  child.stdout?.setEncoding('utf8').on('data', (text: string) => (stdout += text))
  child.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr += text))
  child.stdin?.on('error', () => {}).end(input)
  return new Promise((resolve, reject) => {
    child.once('error', reject).once('close', (code, signal) => {
      if (code === 0) resolve(stdout)
      else reject(new Error(`${what} ended with ${signal ?? code}:\n${stdout.slice(-3000)}${stderr.slice(-3000)}`))
    })
  })
}
