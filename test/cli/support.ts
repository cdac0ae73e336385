import { spawn } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { startCluster, type TestCluster } from 'odradek/testing'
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

/** Runs it with this on standard input. */
export async function fed(input: string | Buffer, args: string[]) {
  const child = launch(args)
  // It may stop reading at a bad line.
  child.stdin.on('error', () => {}).end(input)
  const running = watch(child)
  return { code: (await running.exited).code, lines: running.lines, stderr: running.stderr }
}

/** A test broker for one file, with shorthands for it. */
export async function sharedCluster() {
  const cluster = await startCluster()
  afterAll(() => cluster.close())
  return {
    cluster,
    run: (command: string, ...flags: string[]) => odradek([command, '-b', cluster.brokers, ...flags]),
    topicOf(records: Parameters<TestCluster['produce']>[1], partitions = 1) {
      const topic = unique('topic')
      cluster.createTopic(topic, { partitions })
      if (records.length > 0) cluster.produce(topic, records)
      return topic
    },
  }
}
