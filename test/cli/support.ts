import { spawn } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { afterAll, onTestFinished } from 'vitest'
import { unique, watch } from '../support/index.ts'
import { temporaryFolder, tieToParent } from '../support/kafka/index.ts'

export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url))

/** Without the KAFKA_ variables that the test run itself may have. */
export function environment(env = {}) {
  return { ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('KAFKA_'))), ...env }
}

/** Nothing reads its output yet. */
export function launch(args: string[], env = {}) {
  const child = tieToParent(spawn(process.execPath, [MAIN, ...args], { env: environment(env) }))
  onTestFinished(() => void child.kill('SIGKILL'))
  return child
}

export const start = (args: string[], env = {}) => watch(launch(args, env))

export async function odradek(args: string[], env = {}) {
  const child = launch(args, env)
  const chunks: Buffer[] = []
  child.stdout.on('data', (chunk) => chunks.push(chunk))
  const running = watch(child)
  const { code } = await running.exited
  return { code, stdout: Buffer.concat(chunks), lines: running.lines, stderr: running.stderr }
}

/** Gives a function that saves a file and returns its path. */
export function scratchFiles() {
  const folder = temporaryFolder()
  afterAll(() => folder.remove())
  return (content: string | Buffer, name = unique('file')) => {
    writeFileSync(join(folder.path, name), content)
    return join(folder.path, name)
  }
}
