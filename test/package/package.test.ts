import { spawn } from 'node:child_process'
import {
  cpSync,
  type Dirent,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { startCluster } from 'odradek/testing'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { linksOf, pages } from '../docs/pages.ts'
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

async function install(name: string, ...sources: string[]) {
  const folder = join(scratch.path, name)
  mkdirSync(folder)
  await run(folder, 'npm', 'install', '--prefix', folder, ...sources)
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
  const needed = (entry: Dirent) =>
    entry.isFile() ? entry.name !== '.git' : ['src', ...manifest.files].includes(entry.name)
  for (const { name } of readdirSync(ROOT, { withFileTypes: true }).filter(needed)) {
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

  test('has every file that its pages link to', () => {
    const missing = pages
      .flatMap(linksOf)
      .filter(({ target }) => !existsSync(join(folder, 'node_modules/odradek', target)))
    expect(missing.map(({ page, link }) => `${page} ${link}`)).toEqual([])
  })

  test('passes publint', async () => {
    expect(await run(ROOT, 'node_modules/.bin/publint', tarball, '--strict')).toContain('All good')
  })

  test(
    'has types that resolve in every mode',
    async () => {
      // The one rule left out misreads a default export beside `export *`. The type checks below import that default.
      const flags = ['--profile', 'strict', '--ignore-rules', 'missing-export-equals', '--no-definitely-typed']
      expect(await run(ROOT, 'node_modules/.bin/attw', tarball, ...flags)).toContain('No problems found')
    },
    INSTALL_MS,
  )

  describe('in a CommonJS project', () => {
    let project: string
    const write = (name: string, text: string) => writeFileSync(join(project, name), text)
    const tools = { theirs: () => join(project, 'node_modules'), ours: () => join(ROOT, 'node_modules') }

    beforeAll(async () => {
      const versions = ['jest@29.7.0', 'ts-jest@29.4.16', '@types/jest@29.5.14', 'typescript@5.9.3', '@types/node@20']
      project = await install('commonjs', tarball, '@opentelemetry/api@1', ...versions)
      const body = `
        test('reads and commits', async () => {
          const cluster = await startCluster()
          cluster.createTopic('orders')
          cluster.produce('orders', ['{"id":1}', '{"id":2}'])
          const options = { brokers: cluster.brokers, groupId: 'g', topics: ['orders'] }
          const consumer = new Consumer({ ...options, deserializers: { value: json() }, until: 'end' })
          const eachRecord = jest.fn()
          const warning = jest.fn()
          consumer.on('warning', warning)
          await consumer.run({ eachRecord })
          expect(eachRecord.mock.calls.map(([record]) => record.value)).toEqual([{ id: 1 }, { id: 2 }])
          expect(cluster.committed('g').map(({ offset }) => Number(offset))).toEqual([2])
          expect(warning).not.toHaveBeenCalled()
          await cluster.close()
          const refused = new Consumer({ ...options, brokers: cluster.brokers }).poll(30_000)
          await expect(refused).rejects.toThrow(/nothing listens on that port/)
          await expect(refused).rejects.toBeInstanceOf(OdradekError)
          expect([typeof Kafka, typeof instrument]).toEqual(['function', 'function'])
        }, 50_000)`
      const imports = Object.entries({
        odradek: 'Consumer, json, OdradekError',
        'odradek/testing': 'startCluster',
        'odradek/kafkajs': 'Kafka',
        'odradek/otel': 'instrument',
      })
      write('read.test.js', imports.map(([from, names]) => `const { ${names} } = require('${from}')\n`).join('') + body)
      write('read.test.ts', imports.map(([from, names]) => `import { ${names} } from '${from}'\n`).join('') + body)
      write('jest.config.js', "module.exports = { preset: 'ts-jest', testMatch: ['**/*.test.[jt]s'] }")
      write(
        'tsconfig.json',
        JSON.stringify({ compilerOptions: { target: 'es2022', module: 'commonjs', strict: true } }),
      )
    }, INSTALL_MS)

    test.each([
      [29, tools.theirs],
      [30, tools.ours],
    ])('Jest %i runs a consumer test, in JavaScript and through ts-jest', async (major, modules) => {
      const jest = join(modules(), 'jest/bin/jest.js')
      expect(await run(project, 'node', jest, '--version')).toMatch(new RegExp(`^${major}\\.`))
      const report = JSON.parse(
        await run(project, 'node', jest, '--json', '--runInBand', '--no-cache', '--no-watchman'),
      )
      expect(report).toMatchObject({ numPassedTests: 2, numFailedTestSuites: 0 })
    })

    test('a fetch thread starts and reads under Jest', async () => {
      // Jest gives a test a copy of `process`, which gets no events, so this watches from outside.
      write(
        'watch.cjs',
        `process.env.ODRADEK_FORCE_THREADS = '1'
        let messages = 0
        process.on('worker', (worker) => worker.on('message', () => ++messages === 20 && require('fs').writeFileSync('busy', '')))`,
      )
      write(
        'threads.spec.js',
        `test('reads', async () => {
          const cluster = await require('odradek/testing').startCluster()
          cluster.createTopic('orders')
          const consumer = new (require('odradek').Consumer)({ brokers: cluster.brokers, topics: ['orders'] })
          const warning = jest.fn()
          consumer.on('warning', warning)
          for (let count = 0; !require('fs').existsSync('busy'); count++) {
            cluster.produce('orders', [String(count)])
            expect((await consumer.poll(30_000)).map(({ value }) => String(value))).toEqual([String(count)])
            expect(warning).not.toHaveBeenCalled()
          }
          await consumer.close()
          await cluster.close()
        }, 40_000)`,
      )
      const jest = [join(tools.ours(), 'jest/bin/jest.js'), '--json', '--runInBand', '--no-watchman', '--forceExit']
      const report = await run(
        project,
        'node',
        '--require',
        './watch.cjs',
        ...jest,
        '--testMatch',
        '**/threads.spec.js',
      )
      expect(JSON.parse(report)).toMatchObject({ numPassedTests: 1 })
    })

    test.each([
      ['5.9', tools.theirs],
      ['7', tools.ours],
    ])('TypeScript %s checks the types whole, from both module systems', async (version, modules) => {
      const tsc = join(modules(), 'typescript/bin/tsc')
      expect(await run(project, 'node', tsc, '--version')).toContain(`Version ${version}.`)
      const entries = Object.keys(manifest.exports).filter((path) => !path.endsWith('.json'))
      const imports = entries
        .map((path, index) => `export * as entry${index} from '${join('odradek', path)}'\n`)
        .join('')
      write(
        'make.cts',
        `${imports} import { Consumer } from 'odradek'\n export const made = new Consumer({ brokers: 'localhost', onRevoked: () => made.commit() })`,
      )
      write(
        'use.mts',
        `${imports} import type { Consumer } from 'odradek'\n import kafkajs from 'odradek/kafkajs'
        import { made } from './make.cjs'\n export const both: [Consumer, object] = [made, kafkajs.Kafka]`,
      )
      const compilerOptions = { target: 'es2022', module: 'node16', strict: true, noEmit: true, types: ['node'] }
      write('types.json', JSON.stringify({ compilerOptions, files: ['make.cts', 'use.mts'] }))
      expect(await run(project, 'node', tsc, '--project', 'types.json')).toBe('')
    })

    test('every type in a public signature is exported', async () => {
      cpSync(new URL('unexported.fixture.cjs', import.meta.url), join(project, 'unexported.cjs'))
      expect(await run(project, 'node', 'unexported.cjs')).toBe('')
    })

    test('every public name has a comment that an editor shows', async () => {
      cpSync(new URL('uncommented.fixture.cjs', import.meta.url), join(project, 'uncommented.cjs'))
      expect(await run(project, 'node', 'uncommented.cjs')).toBe('')
    })
  })
})

test(
  'a git URL installs in an empty folder, builds itself, and consumes',
  async () => {
    await expectToConsume(await install('from-git', `git+${pathToFileURL(checkout).href}`))
  },
  INSTALL_MS,
)
