import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { type ClusterOptions, Coordinator, listOffsets } from '../../src/cluster/index.ts'
import { Heartbeat, KafkaCode, Metadata } from '../../src/protocol/index.ts'
import { type Call, startCluster, type TestClusterOptions } from '../../src/testing/index.ts'
import { failureOf, heartbeat, observed } from './helpers.ts'

// Everything here runs in memory under virtual time, so delays are exact.
beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

const pass = (ms: number) => vi.advanceTimersByTimeAsync(ms)
const orders = { topic: 'orders', partition: 0 }
const latest = { ...orders, timestamp: -1n }
const noTopics = { topics: [] }
const uncommitted = { readCommitted: false }

/** Lets time pass until the promise settles. */
async function settled<T>(promise: Promise<T>, limitMs = 5000): Promise<T> {
  let done = false
  void promise.catch(() => {}).then(() => (done = true))
  for (const start = performance.now(); !done; await pass(5)) {
    if (performance.now() - start > limitMs) throw new Error(`Not settled within ${limitMs} virtual ms`)
  }
  return promise
}

async function setUp(options: Partial<ClusterOptions> = {}, kafkaOptions: TestClusterOptions = {}) {
  const kafka = await startCluster({ brokers: 3, listen: false, ...kafkaOptions })
  onTestFinished(() => kafka.close())
  kafka.createTopic('orders', { partitions: 3 })
  const calls: Call[] = []
  kafka.intercept('*', (call) => void calls.push(call))
  const socketFactory = vi.fn(kafka.socketFactory)
  const seen = observed({ brokers: kafka.brokers, socketFactory, ...options })
  const { metadata } = seen.cluster
  metadata.watch(seen, ['orders'])
  await settled(seen.cluster.connect())
  const count = (api: string) => calls.filter((call) => call.api === api).length
  return { ...seen, kafka, metadata, calls, count, socketFactory, refresh: () => settled(metadata.refresh()) }
}

describe('channels', () => {
  test('a deadline replaces the socket', async () => {
    const { kafka, cluster, warnings, socketFactory } = await setUp({ requestTimeoutMs: 2000 })
    const channel = cluster.channel(2, 'fetch')
    kafka.intercept('Metadata', (call) => call.drop(), { times: 1 })
    const error = await settled(failureOf(channel.send(Metadata, noTopics)))
    expect(error).toMatchObject({ code: 'REQUEST_TIMED_OUT', retriable: true, broker: channel.address })
    await settled(channel.send(Metadata, noTopics))
    expect(socketFactory).toHaveBeenCalledTimes(3)
    expect(warnings).toMatchObject([{ code: 'REQUEST_TIMED_OUT' }])
  })

  test('a request behind a parked one gets its full time', async () => {
    const { kafka, cluster } = await setUp({ requestTimeoutMs: 1000 })
    const channel = cluster.channel(2, 'fetch')
    kafka.intercept('Heartbeat', () => new Promise((resolve) => setTimeout(resolve, 3000)))
    const both = [channel.send(Heartbeat, heartbeat, { timeoutMs: 4000 }), channel.send(Metadata, noTopics)]
    await expect(settled(Promise.all(both))).resolves.toHaveLength(2)
  })

  test("a request's own timeout covers connecting", async () => {
    const { kafka, cluster } = await setUp()
    kafka.intercept('ApiVersions', (call) => call.drop())
    const sending = cluster.channel(2, 'fetch').send(Metadata, noTopics, { timeoutMs: 500 })
    expect((await settled(failureOf(sending), 600)).code).toBe('REQUEST_TIMED_OUT')
  })

  test.each([
    [6, 2000],
    [5, 0],
  ])('after a throttled Metadata v%i, the next request waits %i ms', async (maxVersion, waitMs) => {
    const { kafka, cluster } = await setUp({ requestTimeoutMs: 1000 })
    const channel = cluster.channel(2, 'fetch')
    kafka.intercept('Metadata', async (call) => ({ ...(await call.next()), throttleTimeMs: 2000 }), { times: 1 })
    await settled(channel.send(Metadata, noTopics, { maxVersion }))
    const start = performance.now()
    await settled(channel.send(Metadata, noTopics, { timeoutMs: 500 }))
    expect(Math.abs(performance.now() - start - waitMs)).toBeLessThan(50)
  })

  test.each([
    [2000, []],
    [60_000, ['THROTTLED', 'THROTTLED']],
  ])('a throttle of %i ms warns with %j', async (throttleTimeMs, codes) => {
    const { kafka, cluster, warnings } = await setUp()
    const channel = cluster.channel(2, 'fetch')
    kafka.intercept('Metadata', async (call) => ({ ...(await call.next()), throttleTimeMs }), { times: 1 })
    await settled(channel.send(Metadata, noTopics))
    const held = channel.send(Metadata, noTopics)
    await pass(throttleTimeMs)
    await settled(held)
    expect(warnings.map(({ code }) => code)).toEqual(codes)
  })

  test('a request already sent gets its full time after a throttle', async () => {
    const { kafka, cluster } = await setUp({ requestTimeoutMs: 1000 })
    const channel = cluster.channel(2, 'fetch')
    kafka.intercept('Metadata', async (call) => ({ ...(await call.next()), throttleTimeMs: 3000 }), { times: 1 })
    kafka.intercept('Heartbeat', () => new Promise((resolve) => setTimeout(resolve, 3000)))
    const both = [channel.send(Metadata, noTopics), channel.send(Heartbeat, heartbeat)]
    await expect(settled(Promise.all(both))).resolves.toHaveLength(2)
  })

  test('an idle socket is retired before four minutes, and a busy one is kept', async () => {
    const { kafka, cluster, socketFactory } = await setUp({ metadataMaxAgeMs: 100_000 })
    await settled(cluster.channel(2, 'fetch').send(Metadata, noTopics))
    await pass(170_000)
    expect(kafka.nodes.map((node) => node.connections)).toEqual([1, 1, 0])
    await pass(60_000)
    expect(kafka.nodes.map((node) => node.connections)).toEqual([1, 0, 0])
    expect(socketFactory).toHaveBeenCalledTimes(2)
  })

  test('a broker is followed to its new address', async () => {
    const { kafka, cluster, refresh } = await setUp()
    const channel = cluster.channel(2, 'fetch')
    await settled(channel.send(Metadata, noTopics))
    await settled(kafka.stopBroker(2))
    await settled(kafka.startBroker(2, { newPort: true }))
    await refresh()
    expect(channel.address).toBe(kafka.brokers.split(',')[1])
    await settled(channel.send(Metadata, noTopics))
  })

  test('a request to a frozen broker ends when the cluster drops that broker', async () => {
    const { kafka, cluster, refresh } = await setUp()
    kafka.intercept('Heartbeat', (call) => call.drop())
    const failure = failureOf(cluster.channel(2, 'fetch').send(Heartbeat, heartbeat))
    await pass(100)
    kafka.intercept('Metadata', async (call) => {
      const response = await call.next()
      return { ...response, brokers: response.brokers.filter(({ nodeId }) => nodeId !== 2) }
    })
    await refresh()
    expect((await settled(failure, 10)).retriable).toBe(true)
  })

  test('a port taken over by something else is an outage, not the end', async () => {
    const { kafka, cluster, warnings } = await setUp()
    kafka.intercept('ApiVersions', (call) => call.raw(Buffer.from('HTTP/1.1 503')))
    const error = await settled(failureOf(cluster.channel(2, 'fetch').version(Metadata)))
    expect(error).toMatchObject({ code: 'NOT_KAFKA', retriable: true })
    expect(warnings[0]?.message).toContain('advertised.listeners')
  })

  test('close ends every wait and timer, and nothing reconnects', async () => {
    const { kafka, cluster, metadata, socketFactory, fatals } = await setUp()
    await settled(kafka.stopBroker(2, { failover: false }))
    kafka.intercept('*', (call) => call.drop())
    const waits = [
      metadata.refresh(),
      cluster.channel(3, 'fetch').send(Metadata, noTopics, { timeoutMs: 60_000 }),
      new Coordinator(cluster, 'g').send(Heartbeat, heartbeat, { timeoutMs: 60_000 }),
      listOffsets(cluster, [latest, { ...latest, partition: 1 }], uncommitted),
      cluster.channel(1, 'produce').send(Metadata, noTopics, { timeoutMs: 60_000 }),
    ].map(failureOf)
    metadata.requestRefresh()
    await pass(1500)
    cluster.close()
    socketFactory.mockClear()
    waits.push(...[metadata.refresh(), cluster.connect(), cluster.anyChannel().version(Metadata)].map(failureOf))
    for (const error of await settled(Promise.all(waits), 20)) expect(error.code).toBe('CLOSED')
    await settled(kafka.close())
    await pass(20)
    expect([vi.getTimerCount(), socketFactory.mock.calls, fatals]).toEqual([0, [], []])
  })
})

describe('metadata', () => {
  test('describes watched topics, tells missing ones, and creates none', async () => {
    const { kafka, metadata, calls, refresh } = await setUp()
    kafka.createTopic('other')
    metadata.watch(kafka, ['missing'])
    await refresh()
    expect(Array.from(metadata.topics(), ({ name, errorCode }) => [name, errorCode])).toEqual([
      ['orders', 0],
      ['missing', KafkaCode.UNKNOWN_TOPIC_OR_PARTITION],
    ])
    expect(metadata.topicById(kafka.describeTopic('orders').id)?.partitions.map(({ leader }) => leader)).toEqual([
      1, 2, 3,
    ])
    metadata.watch(calls, 'all')
    await refresh()
    expect(Array.from(metadata.topics(), ({ name }) => name)).toEqual(['orders', 'other', 'missing'])
    const asked = calls.filter((call) => call.api === 'Metadata') as Call<'Metadata'>[]
    expect(asked.map(({ request }) => request.allowAutoTopicCreation)).toEqual([false, false, false, false])
  })

  test('refreshes by itself, and reports only changes', async () => {
    const { kafka, metadata, count } = await setUp()
    const listener = vi.fn()
    metadata.onChange(listener)
    await pass(31_000)
    expect([count('Metadata'), listener.mock.calls.length]).toEqual([3, 0])
    kafka.addPartitions('orders', 4)
    await pass(15_000)
    expect([metadata.topic('orders')?.partitions.length, listener.mock.calls.length]).toEqual([4, 1])
  })

  test('a refresh does not settle for a request that was already sent', async () => {
    const { kafka, metadata, refresh } = await setUp()
    const late = async (call: Call<'Metadata'>) => {
      await call.next()
      await new Promise((resolve) => setTimeout(resolve, 500))
    }
    kafka.intercept('Metadata', late, { times: 1 })
    metadata.requestRefresh()
    await pass(100)
    kafka.moveLeader('orders', 0, 3)
    await refresh()
    expect(metadata.partition(orders)?.leader).toBe(3)
  })

  test('callers that keep asking cause about one request a second', async () => {
    const { metadata, count } = await setUp()
    const timer = setInterval(() => metadata.requestRefresh(), 5)
    await pass(20_000)
    clearInterval(timer)
    expect(count('Metadata')).toBeLessThan(30)
  })

  test('older epochs, lost partitions and passing errors do not replace what is known', async () => {
    const { kafka, metadata, cluster, refresh } = await setUp()
    const stale = await settled(cluster.anyChannel().send(Metadata, { topics: [{ name: 'orders' }] }))
    kafka.moveLeader('orders', 0, 3)
    kafka.addPartitions('orders', 4)
    await refresh()
    const known = metadata.topic('orders')
    kafka.intercept('Metadata', () => ({ ...stale, brokers: stale.brokers.slice(0, 2) }), { times: 1 })
    await refresh()
    expect(metadata.topic('orders')).toEqual(known)
    expect(metadata.broker(3)).toBeDefined()
    kafka.intercept('Metadata', (call) => call.fail('LEADER_NOT_AVAILABLE'), { times: 1 })
    await refresh()
    expect(metadata.topic('orders')).toEqual(known)
  })

  test('one broker that is behind cannot make a topic look deleted', async () => {
    const { kafka, metadata, refresh } = await setUp()
    kafka.intercept('Metadata', (call) => (call.nodeId === 1 ? call.fail('UNKNOWN_TOPIC_OR_PARTITION') : undefined))
    await refresh()
    expect(metadata.topic('orders')?.errorCode).toBe(0)
    kafka.deleteTopic('orders')
    await refresh()
    expect(metadata.topic('orders')).toMatchObject({ errorCode: KafkaCode.UNKNOWN_TOPIC_OR_PARTITION, partitions: [] })
  })

  test('a broker that is cut off and never changes its answer is left for another', async () => {
    const { kafka, metadata, cluster, refresh } = await setUp()
    const stale = await settled(cluster.anyChannel().send(Metadata, { topics: [{ name: 'orders' }] }))
    kafka.intercept('Metadata', (call) => (call.nodeId === 1 ? stale : undefined))
    kafka.moveLeader('orders', 0, 3)
    await pass(50_000)
    expect(metadata.partition(orders)?.leader).toBe(1)
    await refresh()
    await refresh()
    expect(metadata.partition(orders)?.leader).toBe(3)
  })

  test.each([13, 9, 7])('a recreated topic starts over under Metadata v%i', async (version) => {
    const { kafka, metadata, refresh } = await setUp({}, { maxVersions: { Metadata: version } })
    kafka.moveLeader('orders', 0, 3)
    await refresh()
    expect(metadata.partition(orders)?.leaderEpoch).toBe(version >= 9 ? 1 : -1)
    kafka.deleteTopic('orders')
    kafka.createTopic('orders')
    await refresh()
    expect(metadata.topic('orders')?.partitions).toMatchObject([{ leader: 1 }])
  })

  test('a leader hint counts only if it is newer and has an address', async () => {
    const { metadata, cluster } = await setUp()
    const endpoint = { nodeId: 9, host: '127.0.0.1', port: 9, rack: null }
    expect(metadata.applyLeaderHint(orders, { leaderId: 2, leaderEpoch: 0 }, [])).toBe(false)
    expect(metadata.applyLeaderHint(orders, { leaderId: 9, leaderEpoch: 1 }, [])).toBe(false)
    expect(metadata.applyLeaderHint(orders, { leaderId: 9, leaderEpoch: 1 }, [endpoint])).toBe(true)
    expect(metadata.partition(orders)).toMatchObject({ leader: 9, leaderEpoch: 1 })
    expect(cluster.channel(9, 'fetch').address).toBe('127.0.0.1:9')
  })

  test('the hints of one response reach listeners as one change', async () => {
    const { metadata } = await setUp()
    const listener = vi.fn()
    metadata.onChange(listener)
    for (const partition of [0, 1, 2])
      metadata.applyLeaderHint({ ...orders, partition }, { leaderId: 2, leaderEpoch: 5 }, [])
    await pass(0)
    expect(listener).toHaveBeenCalledTimes(1)
  })

  test('a frozen broker delays a refresh by a second, not by the request timeout', async () => {
    const { kafka, metadata } = await setUp()
    kafka.intercept('*', (call) => (call.nodeId === 1 ? call.drop() : undefined))
    await settled(metadata.refresh(), 2100)
    await expect(settled(metadata.refresh(), 200)).resolves.toBeUndefined()
  })

  test('a total outage is retried at a bounded rate, with few warnings, until it ends', async () => {
    const { kafka, metadata, socketFactory, warnings, fatals } = await setUp()
    for (const nodeId of [1, 2, 3]) await settled(kafka.stopBroker(nodeId))
    const refreshing = metadata.refresh()
    await pass(100_000)
    expect(socketFactory.mock.calls.length).toBeLessThan(100 * 7)
    expect(warnings.length).toBeGreaterThan(3)
    expect(warnings.length).toBeLessThanOrEqual(3 * 4)
    await settled(kafka.startBroker(3))
    await settled(refreshing, 3000)
    expect([metadata.partition(orders)?.leader, fatals]).toEqual([3, []])
  })

  test('known brokers serve when the seed is gone, and new seeds when all have moved', async () => {
    const kafka = await startCluster({ brokers: 2, listen: false })
    onTestFinished(() => kafka.close())
    const brokers = vi.fn(() => kafka.brokers.split(',')[0]!)
    const { cluster } = observed({ brokers, socketFactory: kafka.socketFactory })
    await settled(cluster.connect())
    await settled(kafka.stopBroker(1))
    await settled(cluster.metadata.refresh())
    expect(brokers).toHaveBeenCalledTimes(1)
    await settled(kafka.stopBroker(2))
    await settled(kafka.startBroker(1, { newPort: true }))
    brokers.mockImplementationOnce(() => {
      throw new Error('The registry is down')
    })
    await settled(cluster.metadata.refresh())
    expect(cluster.metadata.broker(1)?.port).toBe(kafka.nodes[0]?.port)
  })

  test('REBOOTSTRAP_REQUIRED leads back to the seeds', async () => {
    const { kafka, refresh, requests } = await setUp()
    const refuse = async (call: Call<'Metadata'>) => ({
      ...(await call.next()),
      errorCode: KafkaCode.REBOOTSTRAP_REQUIRED,
    })
    kafka.intercept('Metadata', refuse, { times: 1 })
    requests.length = 0
    await refresh()
    expect(requests.map(({ api }) => api)).toEqual(['Metadata', 'ApiVersions', 'Metadata'])
    expect(requests.map(({ nodeId }) => nodeId)).toEqual([-1, -1, -1])
  })
})

describe('coordinator', () => {
  test.each([6, 2])('is found again after a move or a crash (FindCoordinator v%i)', async (version) => {
    const { kafka, cluster } = await setUp({}, { maxVersions: { FindCoordinator: version } })
    const coordinator = new Coordinator(cluster, 'g')
    const beat = async () => (await settled(coordinator.send(Heartbeat, heartbeat))).errorCode
    expect(await beat()).toBe(KafkaCode.UNKNOWN_MEMBER_ID)
    const nodeId = kafka.moveCoordinator('g')
    expect(await beat()).toBe(KafkaCode.NOT_COORDINATOR)
    coordinator.invalidate()
    expect(await beat()).toBe(KafkaCode.UNKNOWN_MEMBER_ID)
    await settled(kafka.stopBroker(nodeId))
    expect((await failureOf(beat())).retriable).toBe(true)
    expect(await beat()).toBe(KafkaCode.UNKNOWN_MEMBER_ID)
  })

  test('any number of them share one socket, and a transactional id has its key type', async () => {
    const { kafka, cluster, socketFactory, calls } = await setUp({}, { brokers: 1 })
    const beat = (group: string) => settled(new Coordinator(cluster, group).send(Heartbeat, heartbeat))
    await beat('first')
    socketFactory.mockClear()
    for (let index = 0; index < 20; index++) await beat(`group-${index}`)
    expect(socketFactory).not.toHaveBeenCalled()
    kafka.intercept('FindCoordinator', (call) => call.fail('TRANSACTIONAL_ID_AUTHORIZATION_FAILED'))
    const denial = await settled(failureOf(new Coordinator(cluster, 'tx', 'transaction').version(Heartbeat)))
    expect(denial.message).toContain('transactional id "tx"')
    const lookup = calls.findLast(({ api }) => api === 'FindCoordinator')
    expect(lookup?.request).toMatchObject({ keyType: 1, coordinatorKeys: ['tx'] })
  })

  test('may have the node id 0', async () => {
    const { kafka, cluster } = await setUp()
    kafka.intercept('FindCoordinator', async (call) => {
      for (const found of (await call.next()).coordinators) found.nodeId = 0
    })
    expect(await settled(new Coordinator(cluster, 'g').version(Heartbeat))).toBe(Heartbeat.maxVersion)
  })

  test('is waited for with backoff, unless the request has a timeout', async () => {
    const { kafka, cluster, count, warnings } = await setUp()
    const restore = kafka.intercept('FindCoordinator', (call) => call.fail('COORDINATOR_NOT_AVAILABLE'))
    const coordinator = new Coordinator(cluster, 'g')
    const patient = coordinator.send(Heartbeat, heartbeat)
    const hurried = failureOf(coordinator.send(Heartbeat, heartbeat, { timeoutMs: 1000 }))
    await pass(60_000)
    expect((await hurried).code).toBe('REQUEST_TIMED_OUT')
    expect(count('FindCoordinator')).toBeLessThan(80)
    expect(warnings[0]?.kafkaCode).toBe('COORDINATOR_NOT_AVAILABLE')
    expect(warnings[0]?.message).toContain('offsets.topic.replication.factor')
    restore()
    await settled(patient)
    expect(count('Heartbeat')).toBe(1)
  })

  test('a denied group fails at once, by name', async () => {
    const { kafka, cluster } = await setUp()
    kafka.intercept('FindCoordinator', (call) => call.fail('GROUP_AUTHORIZATION_FAILED'))
    const error = await settled(failureOf(new Coordinator(cluster, 'billing').version(Heartbeat)), 50)
    expect(error).toMatchObject({ code: 'AUTHORIZATION_FAILED', message: expect.stringContaining('"billing"') })
  })
})

describe('listOffsets', () => {
  test('answers in query order, across moved leaders, repeats and missing partitions', async () => {
    const { kafka, cluster } = await setUp()
    kafka.moveLeader('orders', 0, 2)
    kafka.produce('orders', [{ value: 'tea', partition: 0, timestamp: 1000 }])
    kafka.moveLeader('orders', 0, -1)
    setTimeout(() => kafka.moveLeader('orders', 0, 3), 1000)
    const queries = [
      latest,
      { ...latest, partition: 7 },
      { ...orders, timestamp: -2n },
      { ...orders, timestamp: 2000n },
      { ...latest, partition: 2 },
    ]
    const results = await settled(listOffsets(cluster, queries, { readCommitted: true }))
    expect(results.map((result) => result?.offset)).toEqual([1n, undefined, 0n, -1n, 0n])
  })

  test('stops at a denial and at an abort', async () => {
    const { kafka, cluster } = await setUp()
    kafka.intercept('ListOffsets', (call) => call.fail('TOPIC_AUTHORIZATION_FAILED'), { times: 1 })
    expect(await settled(failureOf(listOffsets(cluster, [latest], uncommitted)))).toMatchObject({
      code: 'AUTHORIZATION_FAILED',
      ...orders,
    })
    kafka.intercept('ListOffsets', (call) => call.drop())
    const aborter = new AbortController()
    const failure = failureOf(listOffsets(cluster, [latest], { ...uncommitted, signal: aborter.signal }))
    aborter.abort()
    expect((await failure).code).toBe('CLOSED')
  })
})
