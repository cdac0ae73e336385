// The tests share the process's threads and its environment, so they run in order.
import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { type AddressInfo, connect } from 'node:net'
import tls from 'node:tls'
import type { Worker } from 'node:worker_threads'
import { encodeBatch } from 'odradek/protocol'
import { afterEach, beforeEach, describe, expect, vi } from 'vitest'
import { fixture, javaLogs, sample } from '../../protocol/records/support.ts'
import { temporaryFolder } from '../../support/kafka/index.ts'
import { alterFetches, KiB, MiB, numbered, type Reading, range, test } from '../harness.ts'

vi.mock('../../../src/fetch/thread/source.ts', async () => {
  const { workerSource } = await import('../../../rolldown.config.js')
  return { WORKER_SOURCE: await workerSource('src/fetch/thread/worker.ts') }
})

let started = 0
const alive = new Set<Worker>()
/** What the threads have sent to the main one. */
let messages: { type: string; verified?: boolean }[] = []
const count = (type: string) => messages.filter((message) => message.type === type).length

function watch(worker: Worker) {
  started++
  alive.add(worker.on('exit', () => alive.delete(worker)))
  worker.on('message', ({ type, verified }) => messages.push({ type, verified }))
}

beforeEach(() => {
  started = 0
  messages = []
  process.on('worker', watch)
})
afterEach(async () => {
  process.off('worker', watch)
  vi.unstubAllEnvs()
})

const onThreads = (reading: Reading) => reading.until(() => messages.some(({ verified }) => verified))
const allEnded = () => expect.poll(() => alive.size).toBe(0)

describe('by default', () => {
  test('a trickle and a short backlog start no thread', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 4000, { bytes: KiB }))
    const reading = await scope.read(cluster, { threads: 2 }).received(4000)
    for (const n of range(4000, 4020)) {
      cluster.produce('t', numbered(n, n + 1))
      await reading.received(n + 1)
    }
    expect(started).toBe(0)
  })

  test('a backlog that is read quickly starts them, and they end once it is read', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 2 })
    const batch = encodeBatch({ compression: 'gzip', records: [{ value: Buffer.alloc(4 * MiB), timestamp: 0 }] })
    const { consumer } = scope.open(cluster, { threads: 2, fetch: { maxPartitionBytes: 1 } })
    let written = 0
    let read = 0
    while (started === 0 || read < written) {
      if (read === written) for (const _ of range(0, 20)) cluster.appendRaw('t', written++ % 2, batch)
      read += (await consumer.poll(100)).length
    }
    expect(started).toBe(2)
    await allEnded()
    cluster.produce('t', numbered(0, 1))
    await expect.poll(async () => (read += (await consumer.poll(100)).length)).toBe(written + 1)
  })
})

describe('when they are forced on', () => {
  beforeEach(() => void vi.stubEnv('ODRADEK_FORCE_THREADS', '1'))

  test.for([{ threads: 0 }, { threads: 2, socketFactory: connect }])(
    'none starts with %o',
    async (options, { scope }) => {
      const cluster = await scope.cluster()
      await scope.read(cluster, options).fetches(3)
      expect(started).toBe(0)
    },
  )

  test('every format and codec that Java writes comes out the same', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: javaLogs.length })
    const reading = scope.read(cluster, { threads: 2 })
    await onThreads(reading)
    const filler = encodeBatch({ compression: 'lz4', records: [{ value: randomBytes(8 * KiB), timestamp: 0 }] })
    javaLogs.forEach(({ name }, partition) => cluster.appendRaw('t', partition, Buffer.concat([fixture(name), filler])))
    await reading.received(javaLogs.reduce((sum, log) => sum + log.count + 1, 0))
    for (const [partition, { count: length, magic }] of javaLogs.entries()) {
      const records = reading.records.filter((record) => record.partition === partition).slice(0, -1)
      const text = ({ offset, key, value }) => [offset, key?.toString(), value?.toString()]
      expect(records.map(text)).toEqual(range(0, length).map((n) => text(sample(n, magic))))
    }
    expect(count('inflated')).toBeGreaterThan(0)
    expect(reading.warnings).toEqual([])
  })

  test.for(['none', 'gzip', 'lz4'] as const)(
    'a corrupt batch (%s) comes after all the good records before it',
    async (compression, { scope }) => {
      const cluster = await scope.cluster()
      const reading = scope.read(cluster, { threads: 1 })
      await onThreads(reading)
      const batches = range(0, 10).map((n) =>
        encodeBatch({ compression, records: [{ value: Buffer.from(`${n} ${randomBytes(2 * KiB).toString('hex')}`) }] }),
      )
      batches[7][100] ^= 1
      cluster.appendRaw('t', 0, Buffer.concat(batches))
      expect(await reading.failure()).toMatchObject({ code: 'CORRUPT_BATCH', offset: 7n })
      expect(reading.numbers()).toEqual(range(0, 7))
    },
  )

  test('a response over the limit is refused by name', async ({ scope }) => {
    const cluster = await scope.cluster()
    const reading = scope.read(cluster, { threads: 1, maxResponseBytes: 64 * KiB })
    await onThreads(reading)
    alterFetches(cluster, (data) => (data.records = Buffer.alloc(100 * KiB)))
    await reading.fetches(2)
    cluster.produce('t', numbered(0, 1))
    expect(await reading.failure()).toMatchObject({ code: 'RESPONSE_TOO_LARGE' })
  })

  test('one that dies costs a warning and no record, and others take its place', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 4 })
    const reading = scope.read(cluster, { threads: 2 })
    for (const round of range(0, 2)) {
      messages = []
      await onThreads(reading)
      for (const partition of range(0, 4)) {
        const compression = partition % 2 ? 'lz4' : 'none'
        cluster.produce('t', numbered(round * 3000, round * 3000 + 3000, { partition, bytes: 100 }), { compression })
      }
      await [...alive].at(-1).terminate()
      await reading.received(round * 12_000 + 12_000)
    }
    for (const partition of range(0, 4)) expect(reading.numbers(partition)).toEqual(range(0, 6000))
    expect(reading.warnings[0].message).toMatch(/fetch thread failed/)
  })

  test('fifty consumers share the same ones, and none outlives the last close', async ({ scope }) => {
    await allEnded()
    const cluster = await scope.cluster()
    const readings = range(0, 50).map(() => scope.read(cluster, { threads: 2, fetch: { maxWaitMs: 500 } }))
    await expect.poll(() => count('reached')).toBeGreaterThanOrEqual(100)
    await Promise.all(readings.slice(1).map(({ consumer }) => consumer.close()))
    cluster.produce('t', numbered(0, 10))
    await readings[0].received(10)
    expect([started, alive.size, readings[0].warnings]).toEqual([2, 2, []])
    await readings[0].consumer.close()
    await allEnded()
  })

  describe('under TLS', () => {
    /** The test broker behind a TLS listener, which it advertises. */
    async function secured(scope) {
      const folder = temporaryFolder()
      scope.defer(() => folder.remove())
      const [key, cert] = [`${folder.path}/key`, `${folder.path}/cert`]
      const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1'
      execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'pipe' })
      const cluster = await scope.cluster()
      const ca = readFileSync(cert)
      const server = tls.createServer({ key: readFileSync(key), cert: ca }, (socket) => {
        const inner = connect(Number(cluster.brokers.split(':')[1]), '127.0.0.1')
        socket.pipe(inner).pipe(socket)
        socket.on('error', () => {}).on('close', () => inner.destroy())
        inner.on('error', () => {}).on('close', () => socket.destroy())
      })
      await new Promise((resolve) => server.listen(0, '127.0.0.1', () => resolve(undefined)))
      scope.defer(() => new Promise((resolve) => server.close(resolve)))
      const { port } = server.address() as AddressInfo
      cluster.intercept('Metadata', async (call) => {
        const response = await call.next()
        return { ...response, brokers: response.brokers.map((broker) => ({ ...broker, port })) }
      })
      return { cluster, ca, target: { brokers: `127.0.0.1:${port}` } }
    }

    test('a thread connects with the same authority', async ({ scope }) => {
      const { cluster, ca, target } = await secured(scope)
      const reading = scope.read(target, { threads: 1, tls: { ca } })
      await onThreads(reading)
      cluster.produce('t', numbered(0, 1000, { bytes: KiB }))
      expect([(await reading.received(1000)).numbers(), reading.warnings]).toEqual([range(0, 1000), []])
    })

    test.for(['checkServerIdentity', 'secureContext'])(
      '%s keeps the socket on the main thread',
      async (name, { scope }) => {
        const { cluster, ca, target } = await secured(scope)
        const options =
          name === 'secureContext'
            ? { secureContext: tls.createSecureContext({ ca }) }
            : { ca, [name]: () => undefined }
        const reading = scope.read(target, { threads: 1, tls: options })
        await reading.until(() => count('started'))
        await reading.fetches(5)
        cluster.produce('t', numbered(0, 10))
        await reading.received(10)
        expect([count('reached'), count('lost'), reading.warnings]).toEqual([0, 0, []])
      },
    )
  })
})
