// The manual's step that replaces kafkajs, run in a project that has it, with the built package as a tarball.
import { spawn } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import original from 'kafkajs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { describeKafka, unique } from '../support/index.ts'
import { outputOf, temporaryFolder, tieToParent } from '../support/kafka/index.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const SLOW_MS = 300_000

describeKafka('the stand-in for kafkajs', (kafka) => {
  const scratch = temporaryFolder()
  const project = join(scratch.path, 'project')
  const modules = join(project, 'node_modules')
  let compilerErrors: string

  function run(cwd: string, script: string, extra: NodeJS.ProcessEnv = {}) {
    const inherited = Object.entries(process.env).filter(([name]) => name !== 'npm_config_local_prefix')
    const quick = { npm_config_prefer_offline: 'true', npm_config_audit: 'false', npm_config_update_notifier: 'false' }
    const env = { ...Object.fromEntries(inherited), ...quick, ...extra }
    return outputOf(tieToParent(spawn('sh', ['-ec', script], { cwd, env })), script)
  }

  function create(name: string, manifest: object) {
    const folder = join(scratch.path, name)
    mkdirSync(folder)
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ name, version: '1.0.0', ...manifest }))
    return folder
  }

  async function runApp(script: string) {
    const PREFIX = unique('nest')
    const topics = ['orders', 'sums', 'sums.reply']
    await Promise.all(topics.map((topic) => kafka.createTopic(`${PREFIX}.${topic}`, { partitions: 2 })))
    const output = await run(project, script, { PREFIX, KAFKA_BROKERS: kafka.brokers })
    return JSON.parse(output.replaceAll(`${PREFIX}.`, ''))
  }

  beforeAll(async () => {
    // Without its scripts, since packing would build dist/ again while other tests run from it.
    const manifest = { ...JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')), scripts: {} }
    const odradek = create('odradek', manifest)
    for (const name of ['dist', 'stand-in']) cpSync(join(ROOT, name), join(odradek, name), { recursive: true })
    const library = create('library', { dependencies: { kafkajs: '2.2.3' } })
    writeFileSync(join(library, 'index.js'), "module.exports = require('kafkajs')")
    create('project', { type: 'module' })
    await run(project, 'npm pack ../odradek ../library && npm install kafkajs@2.2.4 ./odradek-*.tgz ./library-*.tgz')
    expect(existsSync(join(modules, 'library/node_modules/kafkajs/src'))).toBe(true)

    const manual = readFileSync(join(ROOT, 'docs/migrating.md'), 'utf8')
    await run(project, /```sh\n([^`]*stand-in[^`]*)```/.exec(manual)![1]!)
    await run(project, 'npm ci')

    // Nest is copied, since from where a link leads it would find this repository's kafkajs.
    cpSync(join(ROOT, 'node_modules/@nestjs'), join(modules, '@nestjs'), { recursive: true })
    for (const name of readdirSync(join(ROOT, 'node_modules'))) {
      if (!name.startsWith('.') && !existsSync(join(modules, name))) {
        symlinkSync(join(ROOT, 'node_modules', name), join(modules, name))
      }
    }
    cpSync(join(import.meta.dirname, 'nest-app'), project, { recursive: true })
    for (const name of ['program.ts', 'clients.ts'])
      cpSync(join(import.meta.dirname, 'typed', name), join(project, name))
    compilerErrors = await run(project, 'node node_modules/typescript/bin/tsc || true')
  }, SLOW_MS)
  afterAll(() => scratch.remove())

  test('takes the place of every kafkajs, for require and for import', async () => {
    const program = `import { createRequire } from 'node:module'
      import * as imported from 'kafkajs'
      import * as ours from 'odradek/kafkajs'
      const require = createRequire(import.meta.url)
      const ways = [imported, imported.default, require('kafkajs'), require('library')]
      console.log(JSON.stringify(ways.map((way) => Object.keys(ours.default).filter((name) => way[name] === ours[name]).sort())))`
    writeFileSync(join(project, 'load.js'), program)
    expect(JSON.parse(await run(project, 'node load.js'))).toEqual(Array(4).fill(Object.keys(original).sort()))
    expect(
      ['kafkajs/src', 'library/node_modules/kafkajs/src'].filter((path) => existsSync(join(modules, path))),
    ).toEqual([])
  })

  test('loads under stock Jest, and can be mocked', async () => {
    const body = `const { Kafka } = require('kafkajs')
      test('real', () => expect(new Kafka({ brokers: ['localhost:9092'] }).producer().isIdempotent()).toBe(false))
      test('mocked', () => expect(jest.createMockFromModule('kafkajs').Kafka.prototype.admin.mock.calls).toEqual([]))`
    writeFileSync(join(project, 'stock.cjs'), body)
    const config = JSON.stringify({ testMatch: ['<rootDir>/stock.cjs'], transform: {}, watchman: false })
    const report = await run(project, `node node_modules/jest/bin/jest.js --json --config '${config}'`)
    expect(JSON.parse(report)).toMatchObject({ success: true, numPassedTests: 2 })
  })

  test('lets kafkajs programs and a NestJS application compile unchanged', () => {
    expect([compilerErrors, existsSync(join(project, 'out/clients.js'))]).toEqual(['', true])
  })

  test(
    'lets the application pass its Jest test',
    async () => {
      const config = JSON.stringify({ testMatch: ['<rootDir>/out/*.spec.js'], transform: {}, watchman: false })
      const report = await runApp(
        `node --experimental-vm-modules node_modules/jest/bin/jest.js --json --config '${config}'`,
      )
      expect(report).toMatchObject({ success: true, numPassedTests: 1 })
    },
    SLOW_MS,
  )

  test("gives one trace from a request to its reply, through OpenTelemetry's kafkajs instrumentation", async () => {
    expect(await runApp('node out/traced.js')).toEqual({
      names: ['CONSUMER process sums', 'CONSUMER process sums.reply', 'PRODUCER send sums', 'PRODUCER send sums.reply'],
      traces: 1,
    })
  })
})
