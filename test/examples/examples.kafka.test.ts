import { once } from 'node:events'
import { copyFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { createServer, type RequestListener } from 'node:http'
import type { AddressInfo } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { deferred, range, setUp } from '../consumer/support.ts'
import { describeBoth } from '../integration/backends.ts'
import { type Spawned, spawnNode, unique, waitFor } from '../support/index.ts'

const start = (name: string, env: NodeJS.ProcessEnv) =>
  spawnNode(new URL(`../../examples/${name}.ts`, import.meta.url), [], {
    NO_COLOR: '1',
    FORCE_COLOR: undefined,
    ...env,
  })

async function endsCleanly(example: Spawned, signal?: NodeJS.Signals) {
  if (signal) example.child.kill(signal)
  expect({ ...(await example.exited), stderr: example.stderr }).toEqual({ code: 0, signal: null, stderr: '' })
}

async function serve(listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
}

const orders = (count: number) => range(0, count).map((id) => ({ key: `k${id}`, value: JSON.stringify({ id }) }))

describeBoth('examples', (backend) => {
  async function createTopic(partitions = 1) {
    const topic = unique('example')
    await backend.createTopic(topic, { partitions })
    const committed = async () => (await backend.committed(topic)).map(({ offset }) => Number(offset))
    return { topic, committed, env: { KAFKA_BROKERS: backend.brokers, TOPIC: topic, GROUP_ID: topic } }
  }

  test('the poll loop prints its assignment, commits each record, and leaves on Ctrl-C', async () => {
    const { topic, env, committed } = await createTopic()
    await backend.produce(topic, [{ key: 'ada', value: 'tea' }, { value: 'jam' }])
    const loop = start('poll-loop', env)
    await loop.waitForLine('offset 1')
    await expect.poll(committed).toEqual([2])
    await endsCleanly(loop, 'SIGINT')
    expect(loop.lines).toEqual([
      `assigned ${topic}-0`,
      'partition 0 offset 0 {"key":"ada","value":"tea"}',
      'partition 0 offset 1 {"key":null,"value":"jam"}',
      `revoked ${topic}-0`,
      'closed',
    ])
    expect((await backend.describeGroup(topic)).members).toEqual([])
  })

  test('offsets in the database count each record once, through a SIGKILL and a restored backup', async () => {
    const { topic, env, committed } = await createTopic(2)
    const folder = mkdtempSync(join(tmpdir(), 'odradek-ledger-'))
    onTestFinished(() => rmSync(folder, { recursive: true }))
    const [file, backup] = [join(folder, 'ledger.json'), join(folder, 'backup.json')]
    const totals = () => JSON.parse(readFileSync(file, 'utf8')).totals
    const ledger = () => start('offsets-in-database', { ...env, DATABASE: file, INSTANCE_ID: 'ledger' })
    const produce = (from: number, to: number) =>
      backend.produce(
        topic,
        range(from, to).map((cents) => ({ partition: cents % 2, value: JSON.stringify({ cents }) })),
      )

    await produce(0, 3000)
    const killed = ledger()
    killed.child.stdout?.once('data', () => killed.child.kill('SIGKILL'))
    expect(await killed.exited).toMatchObject({ signal: 'SIGKILL' })
    expect(totals().orders).toBeGreaterThan(0)
    copyFileSync(file, backup)
    await produce(3000, 4000)

    // The group's commits are first behind the database, and then ahead of it.
    for (let run = 0; run < 2; run++) {
      copyFileSync(backup, file)
      const restarted = ledger()
      await waitFor(
        () => totals().orders >= 4000,
        () => `all orders: ${restarted.stderr}`,
      )
      await endsCleanly(restarted, 'SIGTERM')
      expect(totals()).toEqual({ orders: 4000, cents: (3999 * 4000) / 2 })
      expect(await committed()).toEqual([2000, 2000])
    }
  })

  test('the cache is complete when it is ready, drops deleted keys, and follows the topic', async () => {
    const { topic, env } = await createTopic(3)
    const changes = [
      { key: 'k1', value: 'new' },
      { key: 'k2', value: null },
    ]
    await backend.produce(topic, [...orders(2000), ...changes])
    const cache = start('cache', env)
    cache.child.stdin?.write('k1\nk2\n')
    await cache.waitForLine('k2')
    expect(cache.lines).toEqual(['ready with 1999 keys', '{"key":"k1","value":"new"}', '{"key":"k2","value":null}'])
    await backend.produce(topic, [{ key: 'k2', value: 'back' }])
    await waitFor(() => cache.child.stdin?.write('k2\n') && cache.lines.at(-1)?.includes('back'), 'the new value')
    cache.child.stdin?.end()
    await endsCleanly(cache)
  })
})

async function onTestBroker(records: Parameters<Awaited<ReturnType<typeof setUp>>['cluster']['produce']>[1]) {
  const world = await setUp()
  world.cluster.produce('orders', records)
  return { ...world, env: { KAFKA_BROKERS: world.cluster.brokers, TOPIC: 'orders', GROUP_ID: 'billing' } }
}

test('the service is live before it is ready, and commits and leaves on SIGTERM', async () => {
  const { cluster, env, committed, members } = await onTestBroker(orders(20))
  const mayJoin = deferred()
  cluster.intercept('JoinGroup', () => mayJoin.promise)
  const service = start('service', { ...env, HOST: '127.0.0.1', PORT: '0' })
  const port = (await service.waitForLine('listening')).split(' ').at(-1)
  const get = async (path: string) => {
    const response = await fetch(`http://127.0.0.1:${port}${path}`)
    return { status: response.status, body: await response.json() }
  }
  expect([await get('/live'), await get('/ready')]).toMatchObject([{ status: 200 }, { status: 503 }])
  mayJoin.resolve()
  await expect.poll(() => get('/stats')).toMatchObject({ body: { records: 20 } })
  await expect.poll(() => get('/ready')).toEqual({ status: 200, body: { live: true, ready: true, reason: 'idle' } })
  await endsCleanly(service, 'SIGTERM')
  expect([committed(), members()]).toEqual([[20], []])
})

test('the batching sink retries a refused write, and sees an open one through on SIGTERM', async () => {
  const { env, committed } = await onTestBroker(orders(620))
  const writes: { id: string }[][] = []
  const mayAnswer = deferred()
  const url = await serve(async (request, response) => {
    const count = writes.push((await json(request)) as { id: string }[])
    if (count === 3) await mayAnswer.promise
    response.writeHead(count === 1 ? 503 : 200).end()
  })
  const sink = start('batching-sink', { ...env, SINK_URL: url })
  await waitFor(
    () => writes.length === 3,
    () => `three writes: ${sink.stderr}`,
  )
  sink.child.kill('SIGTERM')
  expect(committed()[0] ?? 0).toBeLessThanOrEqual(500)
  mayAnswer.resolve()
  await endsCleanly(sink)
  expect(writes.map((rows) => rows.length)).toEqual([500, 500, 120])
  expect(writes.slice(1).flat()).toEqual(range(0, 620).map((id) => ({ id: `orders-0-${id}`, value: { id } })))
  expect(committed()).toEqual([620])
})

test('Avro is decoded with schemas from the registry, and an unknown schema stops the consumer at its record', async () => {
  // A zero, the schema's id, then an int and a string's length as zigzag varints.
  const order = (schemaId: number, id: number, item: string) =>
    Buffer.from([0, 0, 0, 0, schemaId, 2 * id, 2 * item.length, ...Buffer.from(item)])
  const { env, committed } = await onTestBroker([
    order(7, 1, 'tea'),
    { value: null },
    order(7, 2, 'jam'),
    order(8, 3, 'rye'),
  ])
  const fields = [
    { name: 'id', type: 'int' },
    { name: 'item', type: 'string' },
  ]
  const schema = JSON.stringify({ type: 'record', name: 'Order', namespace: 'shop', fields })
  const url = await serve((request, response) => {
    const known = request.url === '/schemas/ids/7'
    response.writeHead(known ? 200 : 404, { 'content-type': 'application/vnd.schemaregistry.v1+json' })
    response.end(JSON.stringify(known ? { schema } : { error_code: 40403, message: 'Schema not found' }))
  })
  const avro = start('avro', { ...env, SCHEMA_REGISTRY_URL: url })
  expect(await avro.exited).toMatchObject({ code: 1 })
  expect(avro.lines).toEqual(['offset 0 {"id":1,"item":"tea"}', 'offset 1 null', 'offset 2 {"id":2,"item":"jam"}'])
  expect(avro.stderr).toMatch(/DESERIALIZATION_FAILED: The record at offset 3 .*Schema not found/)
  expect(committed()).toEqual([3])
})
