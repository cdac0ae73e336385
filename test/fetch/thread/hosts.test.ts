// The built package on threads, in the places where an application may run it. Needs `npm run build`.
import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { build } from 'rolldown'
import { expect } from 'vitest'
import { temporaryFolder } from '../../support/kafka/index.ts'
import { numbered, test } from '../harness.ts'

const program = join(import.meta.dirname, 'reader.fixture.mjs')
const permission = process.allowedNodeEnvironmentFlags.has('--permission')
  ? '--permission'
  : '--experimental-permission'
const network = process.allowedNodeEnvironmentFlags.has('--allow-net') ? ['--allow-net'] : []
const sandbox = [permission, '--allow-fs-read=*', ...network]

/** Resolves only if the process ends by itself. */
async function read(scope, args: string[], expectThreads: boolean) {
  const cluster = await scope.cluster()
  cluster.produce('t', numbered(0, 10))
  cluster.intercept('Fetch', () => void cluster.produce('t', numbered(0, 10)))
  const env = { ODRADEK_FORCE_THREADS: '1', BROKERS: cluster.brokers, EXPECT_THREADS: expectThreads ? '1' : '' }
  const { stdout } = await promisify(execFile)(process.execPath, args, { env })
  expect(JSON.parse(stdout)).toEqual({ threads: expectThreads ? 2 : 0, warnings: [] })
}

test.concurrent.for([
  ['with code generation forbidden', ['--disallow-code-generation-from-strings', program], true],
  ['as an evaluated module', ['--input-type=module', '-e', `await import(${JSON.stringify(program)})`], true],
  ['inside a worker', ['-e', `new (require('node:worker_threads').Worker)(${JSON.stringify(program)})`], true],
  ['with permission for workers', [...sandbox, '--allow-worker', program], true],
  ['without permission for workers', [...sandbox, program], false],
] as const)('%s', ([, args, expectThreads], { scope }) => read(scope, [...args], expectThreads))

test.concurrent('in a minified bundle', async ({ scope }) => {
  const folder = temporaryFolder()
  scope.defer(() => folder.remove())
  const file = join(folder.path, 'app.mjs')
  await build({ input: program, platform: 'node', output: { file, minify: true } })
  await read(scope, [file], true)
})
