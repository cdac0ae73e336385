import { spawn } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { startCluster } from 'odradek/testing'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { outputOf, temporaryFolder, tieToParent } from '../support/kafka/index.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))
const INSTALL_MS = 300_000

const scratch = temporaryFolder()
const checkout = join(scratch.path, 'checkout')
const tarball = join(checkout, `odradek-${manifest.version}.tgz`)
const cluster = await startCluster()

/** As in a user's shell, where this project's own tools are not on the PATH. */
function run(cwd: string, command: string, ...args: string[]) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(KAFKA_|GIT_|npm_config_local_prefix)/.test(name))
  const path = process.env.PATH?.split(':').filter((folder) => !folder.endsWith('node_modules/.bin'))
  const quick = { npm_config_prefer_offline: 'true', npm_config_audit: 'false', npm_config_update_notifier: 'false' }
  const env = { ...Object.fromEntries(inherited), ...quick, PATH: `${dirname(process.execPath)}:${path?.join(':')}` }
  return outputOf(tieToParent(spawn(command, args, { cwd, env })), `${command} ${args[0]}`)
}

async function install(name: string, source: string) {
  const folder = join(scratch.path, name)
  mkdirSync(folder)
  await run(folder, 'npm', 'install', '--prefix', folder, source)
  return folder
}

async function expectToConsume(folder: string) {
  expect(readdirSync(join(folder, 'node_modules')).filter((name) => !name.startsWith('.'))).toEqual(['odradek'])
  const program = `import { Consumer } from 'odradek'
    const consumer = new Consumer({ brokers: '${cluster.brokers}', groupId: process.cwd(), topics: ['orders'], until: 'end' })
    for await (const { value } of consumer) console.log(String(value))`
  writeFileSync(join(folder, 'read.mjs'), program)
  expect(await run(folder, 'node', 'read.mjs')).toBe('tea\njam\n')
  const bin = join(folder, 'node_modules/.bin/odradek')
  expect(await run(folder, bin, 'consume', '-b', cluster.brokers, '-t', 'orders', '--until', 'end')).toBe('tea\njam\n')
  expect(await run(folder, bin, '--version')).toBe(`${manifest.version}\n`)
}

// A copy, since packing builds dist/ again and other tests run from it.
beforeAll(async () => {
  cluster.createTopic('orders')
  cluster.produce('orders', ['tea', 'jam'])
  const sources = [
    'src',
    'docs',
    'package.json',
    'package-lock.json',
    'tsconfig.json',
    'rolldown.config.js',
    '.gitignore',
    'LICENSE',
  ]
  for (const name of [...sources, 'README.md', 'CHANGELOG.md'].filter((each) => existsSync(join(ROOT, each)))) {
    cpSync(join(ROOT, name), join(checkout, name), { recursive: true })
  }
  await run(checkout, 'git', 'init')
  await run(checkout, 'git', 'add', '.')
  const settings = ['user.name=test', 'user.email=test@example.invalid', 'commit.gpgsign=false']
  await run(checkout, 'git', ...settings.flatMap((setting) => ['-c', setting]), 'commit', '-m', 'Copy')
  symlinkSync(join(ROOT, 'node_modules'), join(checkout, 'node_modules'))
})

afterAll(() => Promise.all([cluster.close(), scratch.remove()]))

describe('the tarball', () => {
  let folder: string

  beforeAll(async () => {
    await run(checkout, 'npm', 'pack')
    folder = await install('from-tarball', tarball)
  }, INSTALL_MS)

  test('installs alone in an empty folder, and consumes', () => expectToConsume(folder))

  test('gives the same entry points to import and require', async () => {
    const entries = {
      odradek: 'Consumer',
      'odradek/protocol': 'encodeBatch',
      'odradek/testing': 'startCluster',
      'odradek/kafkajs': 'Kafka',
      'odradek/otel': 'instrument',
    }
    const exported = Object.keys(manifest.exports).map((path) => join('odradek', path))
    expect(exported).toEqual([...Object.keys(entries), 'odradek/package.json'])
    const load = async (name: string, member: string) => {
      const program = `const required = require('${name}').${member}
        import('${name}').then((imported) => console.log(typeof required, required === imported.${member}))`
      expect(await run(folder, 'node', '--input-type=commonjs', '-e', program), name).toBe('function true\n')
    }
    for (const [name, member] of Object.entries(entries)) {
      if (name === 'odradek/otel') {
        // Its optional peer goes in a folder above, so that the install itself stays bare.
        const peer = 'node_modules/@opentelemetry/api'
        cpSync(join(ROOT, peer), join(scratch.path, peer), { recursive: true })
      }
      await load(name, member)
    }
  })

  test('passes publint', async () => {
    expect(await run(ROOT, 'node_modules/.bin/publint', tarball, '--strict')).toContain('All good')
  })

  test(
    'has types that resolve in every mode',
    async () => {
      // The one rule left out assumes that require cannot load ESM, which the test above shows it does.
      const flags = ['--profile', 'strict', '--ignore-rules', 'cjs-resolves-to-esm', '--no-definitely-typed']
      expect(await run(ROOT, 'node_modules/.bin/attw', tarball, ...flags)).toContain('No problems found')
    },
    INSTALL_MS,
  )
})

test(
  'a git URL installs in an empty folder, builds itself, and consumes',
  async () => {
    await expectToConsume(await install('from-git', `git+${pathToFileURL(checkout).href}`))
  },
  INSTALL_MS,
)
