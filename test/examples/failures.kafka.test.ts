import { execFile, execFileSync, spawn } from 'node:child_process'
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { Consumer, json } from 'odradek'
import pg from 'pg'
import { expect, onTestFinished, test } from 'vitest'
import { collect, range, setUp } from '../consumer/support.ts'
import { describeKafka, describeUnless, spawnNode, unique, waitFor } from '../support/index.ts'
import { tieToParent } from '../support/kafka/lifetime.ts'
import { watch } from '../support/spawn.ts'

const OUTAGE_MS = 20_000
const RECORDS = 3000
const POSTGRES = '/usr/lib/postgresql'
const missingPostgres = existsSync(POSTGRES) ? undefined : `PostgreSQL is not in ${POSTGRES}`
const example = (name: string) => new URL(`../../examples/${name}.ts`, import.meta.url)

/** Debian's PostgreSQL, on a socket in a folder of its own. It refuses to run as root. */
async function startPostgres() {
  const bin = join(POSTGRES, readdirSync(POSTGRES).at(-1) as string, 'bin')
  const host = mkdtempSync(join(tmpdir(), 'odradek-pg-'))
  onTestFinished(() => rmSync(host, { recursive: true, force: true }))
  const uid = process.getuid?.() === 0 ? Number(execFileSync('id', ['-u', 'nobody'])) : undefined
  if (uid !== undefined) chownSync(host, uid, -1)
  const data = ['-D', join(host, 'data')]
  await promisify(execFile)(join(bin, 'initdb'), [...data, '-U', 'shop', '-A', 'trust', '--no-sync'], {
    uid,
    cwd: host,
  })
  async function query(database: string, sql: string) {
    const client = new pg.Client({ host, user: 'shop', database })
    await client.connect()
    return (await client.query(sql).finally(() => client.end())).rows
  }
  async function start() {
    const args = [...data, '-k', host, '-h', '', '-F']
    const server = watch(tieToParent(spawn(join(bin, 'postgres'), args, { uid, cwd: host })))
    const stop = () => (server.child.kill('SIGINT'), server.exited)
    onTestFinished(() => stop().then(() => {}))
    await waitFor(() => server.stderr.includes('ready to accept connections'))
    return stop
  }
  return { env: { PGHOST: host, PGUSER: 'shop' }, query, start }
}

describeUnless(missingPostgres, 'the PostgreSQL example', () =>
  describeKafka('on Kafka', (kafka) => {
    test('loses at most 10 good records to a 20 s outage in which its members are replaced', {
      timeout: 180_000,
    }, async () => {
      const postgres = await startPostgres()
      const stop = await postgres.start()
      const isBad = (id: number) => id % 97 === 50

      const runs = await Promise.all(
        ['partition', 'key', 'none', undefined].map(async (ordering) => {
          const topic = unique('postgres')
          const database = `by_${ordering ?? 'poll'}`
          await Promise.all([kafka.createTopic(topic, { partitions: 6 }), kafka.createTopic(`${topic}.dead`)])
          await postgres.query('postgres', `CREATE DATABASE ${database}`)
          await postgres.query(
            database,
            'CREATE TABLE orders (id bigint PRIMARY KEY, cents integer NOT NULL CHECK (cents >= 0))',
          )
          const env = { ...postgres.env, KAFKA_BROKERS: kafka.brokers, TOPIC: topic, GROUP_ID: topic }
          const member = () => spawnNode(example('postgres'), [], { ...env, PGDATABASE: database, ORDERING: ordering })
          const produce = (from: number, to: number) => {
            const order = (id: number) => JSON.stringify({ id, cents: isBad(id) ? -1 : id })
            return kafka.produce(
              topic,
              range(from, to).map((id) => ({ partition: id % 6, key: `k${id % 60}`, value: order(id) })),
            )
          }
          const rows = async () => (await postgres.query(database, 'SELECT id::int FROM orders')).map(({ id }) => id)
          await produce(0, RECORDS / 2)
          return { topic, database, member, produce, rows, first: member() }
        }),
      )
      for (const { rows } of runs)
        await expect.poll(async () => (await rows()).length, { timeout: 60_000 }).toBeGreaterThan(1000)

      await stop()
      const stoppedAt = performance.now()
      const back = waitFor(() => performance.now() - stoppedAt > OUTAGE_MS).then(() => postgres.start())
      await Promise.all(
        runs.map(async ({ topic, database, member, produce, rows, first }) => {
          await produce(RECORDS / 2, RECORDS)
          await waitFor(() => first.stderr.includes('OUTAGE'))
          const second = member()
          first.child.kill('SIGTERM')
          expect((await first.exited).code).toBe(0)
          await back
          const committed = async () =>
            (await kafka.groupOffsets(topic)).reduce((sum, { offset }) => sum + Number(offset), 0)
          await expect.poll(committed, { timeout: 90_000, interval: 500 }).toBe(RECORDS)
          second.child.kill('SIGTERM')
          expect((await second.exited).code).toBe(0)

          const deserializers = { value: json<{ id: number }>() }
          const letters = await collect(
            new Consumer({ brokers: kafka.brokers, topics: `${topic}.dead`, until: 'end', deserializers }),
          )
          const lettered = letters.map(({ value }) => value?.id as number)
          const placed = new Set([...(await rows()), ...lettered])
          expect(
            range(0, RECORDS).filter((id) => !placed.has(id)),
            database,
          ).toEqual([])
          expect(lettered.filter((id) => !isBad(id)).length, database).toBeLessThanOrEqual(10)
        }),
      )
    })
  }),
)

test('the Prometheus example serves counts and lag', async () => {
  const { cluster } = await setUp({ records: 7 })
  const service = spawnNode(example('prometheus'), [], {
    KAFKA_BROKERS: cluster.brokers,
    HOST: '127.0.0.1',
    PORT: '0',
    NO_COLOR: '1',
    FORCE_COLOR: undefined,
  })
  const port = (await service.waitForLine('listening')).split(' ').at(-1)
  const scrape = async () =>
    (await fetch(`http://127.0.0.1:${port}/metrics`, { headers: { connection: 'close' } })).text()
  await expect
    .poll(scrape, { timeout: 20_000 })
    .toMatch(/^odradek_records_total 7$.*^odradek_lag 0$.*^odradek_ready 1$/ms)
  service.child.kill('SIGTERM')
  expect((await service.exited).code).toBe(0)
})
