// The `ts` and `js` blocks of the manual, compiled and run as in a project that has installed the built package.
import { spawnSync } from 'node:child_process'
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { startCluster } from 'odradek/testing'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { spawnNode, waitFor } from '../support/index.ts'
import { FENCED, pages, ROOT, read } from './pages.ts'

const BROKERS = 'localhost:9092'

// The tutorial's blocks depend on each other, and have a test of their own.
const standalone = pages.filter((page) => page !== 'docs/tutorial.md')
const blocks = standalone.flatMap((page) => {
  const text = read(page)
  return [...text.matchAll(FENCED)].flatMap(({ 1: language = '', 2: code = '', index }) => {
    if (language !== 'ts' && language !== 'js') return []
    const where = `${page}:${text.slice(0, index).split('\n').length}`
    const extension = language === 'js' && code.includes('require(') ? 'cjs' : language
    return [{ where, code, file: `${where.replace(/\W/g, '-')}.${extension}` }]
  })
})

/** Such a block is only compiled, since no test may contact a server that it has not started. */
function namesAnotherHost(code: string): boolean {
  const rest = code.replaceAll(`'${BROKERS}'`, 'BROKERS')
  return /:\/\/|['"`][\w.[\]:-]+:\d{2,5}\b|\b(brokers|address|host)\s*:\s*\[?\s*['"`]|\.listen\(/.test(rest)
}

let outer: string
let project: string
let compiler: { stdout: string; status: number | null }

beforeAll(() => {
  outer = mkdtempSync(join(tmpdir(), 'odradek-docs-'))
  project = join(outer, 'project')
  mkdirSync(join(project, 'node_modules'), { recursive: true })
  symlinkSync(join(ROOT, 'node_modules'), join(outer, 'node_modules'), 'junction')
  symlinkSync(ROOT, join(project, 'node_modules/odradek'), 'junction')
  cpSync(join(ROOT, 'examples'), join(project, 'examples'), { recursive: true })
  for (const { file, code } of blocks) writeFileSync(join(project, file), code)
  const compilerOptions = { rootDir: '.', outDir: 'out', declaration: false, allowJs: true, checkJs: true }
  const config = { extends: join(ROOT, 'tsconfig.json'), compilerOptions, include: ['*', 'examples'] }
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify(config))
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }')
  const tsc = join(ROOT, 'node_modules/typescript/bin/tsc')
  const { stdout, status } = spawnSync(process.execPath, [tsc], { cwd: project, encoding: 'utf8' })
  compiler = { stdout, status }
})
afterAll(() => rmSync(outer, { recursive: true }))

test('the blocks and the examples pass the type check', () => {
  expect(blocks.map(({ where }) => where).join()).toMatch(/README.*api\.md/)
  expect(compiler).toEqual({ stdout: '', status: 0 })
})

test('a block that names another host is not run', () => {
  const others = [
    "brokers: 'kafka'",
    `brokers: ['${BROKERS}', 'b:9092']`,
    "fetch('https://a.example')",
    'app.listen(80)',
  ]
  expect(others.filter(namesAnotherHost)).toEqual(others)
  expect(namesAnotherHost(`brokers: ['${BROKERS}']`)).toBe(false)
})

const forJest = blocks.filter(({ code }) => code.includes('@jest/globals'))
const runnable = blocks.filter((block) => !namesAnotherHost(block.code) && !forJest.includes(block))

test.each(forJest)('the block at $where passes under Jest', async ({ file }) => {
  const config = { rootDir: project, testMatch: [`<rootDir>/${file}`], transform: {}, watchman: false }
  const jest = spawnNode(join(ROOT, 'node_modules/jest/bin/jest.js'), ['--json', '--config', JSON.stringify(config)])
  await jest.exited
  expect(JSON.parse(jest.lines.join('') || '{}'), jest.stderr).toMatchObject({ success: true, numPendingTests: 0 })
})

test.each(runnable)('the block at $where runs', async ({ code, file }) => {
  const cluster = await startCluster()
  onTestFinished(() => cluster.close())
  const named = [...code.matchAll(/topics?: (\[.*?\]|'.*?')/gi)].flatMap(
    ([, list]) => list?.match(/(?<=')[\w.-]+(?=')/g) ?? [],
  )
  for (const topic of new Set(['orders', 'orders.dead', ...named])) cluster.createTopic(topic)
  cluster.produce(
    'orders',
    [1, 2, 3].map((id) => ({ key: `customer-${id}`, value: JSON.stringify({ id }) })),
  )
  let fetchedAll = false
  cluster.intercept('Fetch', ({ request }) => {
    fetchedAll ||= request.topics.some(({ partitions }) => partitions.some(({ fetchOffset }) => fetchOffset === 3n))
  })
  cluster.intercept('ShareFetch', async (call) => {
    const { responses } = await call.next()
    fetchedAll ||= responses.some(({ partitions }) =>
      partitions.some(({ acquiredRecords }) => acquiredRecords.length > 0),
    )
  })
  for (const [, groupId] of code.includes('new ShareConsumer') ? code.matchAll(/groupId: '(.*?)'/g) : []) {
    cluster.configureGroup(groupId, { 'share.auto.offset.reset': 'earliest' })
  }

  const script = join(project, 'out', file.replace(/\.ts$/, '.js'))
  writeFileSync(script, readFileSync(script, 'utf8').replaceAll(BROKERS, cluster.brokers))
  const block = spawnNode(script, [], { KAFKA_BROKERS: cluster.brokers })
  const endless = /\.run\(|\.poll\(|\.pipeTo\(|for await/.test(code) && !code.includes('until:')
  const prints = code.includes('console.log')
  if (endless) {
    const hasRead = () => fetchedAll && (!prints || block.lines.length > 0)
    await waitFor(
      () => hasRead() || block.child.exitCode !== null,
      () => `the block to read: ${block.stderr}`,
    )
    block.child.kill('SIGTERM')
  }
  const { code: status, signal } = await block.exited
  const killed = endless && signal === 'SIGTERM' && !code.includes('SIGTERM')
  expect({ stderr: block.stderr, status: killed ? 0 : status }).toEqual({ stderr: '', status: 0 })
  if (prints) expect(block.lines).not.toEqual([])
})
