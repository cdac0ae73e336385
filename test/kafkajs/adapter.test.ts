// Where odradek/kafkajs keeps Odradek's promises, and so differs from kafkajs.
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import original from 'kafkajs'
import { Consumer, type Delivery } from 'odradek'
import adapter, { AssignerProtocol, Kafka, type KafkaMessage, PartitionAssigners } from 'odradek/kafkajs'
import { startCluster, type TestCluster } from 'odradek/testing'
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { deferred } from '../../src/async.ts'
import { waitFor } from '../support/index.ts'
import { freePort } from '../support/kafka/index.ts'
import { numbered, Rig } from './harness.ts'

let cluster: TestCluster
let rig: Rig
const committed = () => cluster.committed(rig.groupId).map(({ offset }) => Number(offset))
const idle = { eachMessage: async () => {} }

beforeEach(async () => {
  cluster = await startCluster()
  rig = new Rig(adapter, cluster.brokers)
  cluster.createTopic(rig.topic, { partitions: 2 })
})
afterEach(async () => {
  await rig.close()
  await cluster.close()
})

test('settings that kafkajs takes as "not set" work', async () => {
  const kafka = new Kafka({ brokers: [cluster.brokers], ssl: '', connectionTimeout: 0, requestTimeout: 0 } as never)
  const producer = kafka.producer({ metadataMaxAge: Infinity })
  await expect(producer.connect().finally(() => producer.disconnect())).resolves.toBeUndefined()
})

test('a wrong setting is refused under its kafkajs name, and numbers may be text', async () => {
  expect(() => rig.consumer({ sessionTimeout: Number.NaN })).toThrow(/"sessionTimeout" must be a whole number/)
  const consumer = await rig.subscribed({ sessionTimeout: '20000' as never, rackId: '' }, { ssl: null as never })
  await expect(consumer.run({ partitionsConsumedConcurrently: 0 })).rejects.toThrow(/partitionsConsumedConcurrently/)
  await consumer.run(idle)
  expect(consumer.lifecycle).toEqual(['CONNECT', 'CONNECT', 'GROUP_JOIN'])
})

test('headers may have the names that objects inherit', async () => {
  const names = ['__proto__', 'constructor', 'toString', '__proto__']
  cluster.produce(rig.topic, [{ value: 'v', headers: names.map((key, index) => ({ key, value: `${index}` })) }])
  const got = deferred<KafkaMessage>()
  await (await rig.subscribed()).run({ eachMessage: async ({ message }) => got.resolve(message) })
  const { headers } = await got.promise
  expect(Object.getPrototypeOf(headers)).toBe(Object.prototype)
  expect(Object.entries(headers!).map((entry) => entry.join('='))).toEqual([
    '__proto__=0,3',
    'constructor=1',
    'toString=2',
  ])
})

test('a batch that is left because of a stop is not resolved as a whole', async () => {
  cluster.produce(rig.topic, numbered(5))
  const consumer = await rig.subscribed()
  await consumer.run({
    eachBatch: async ({ batch, resolveOffset, isRunning }) => {
      for (const { offset } of batch.messages) {
        if (!isRunning()) break
        resolveOffset(offset)
        if (offset === '1') void consumer.stop()
      }
    },
  })
  await waitFor(() => consumer.lifecycle.includes('STOP'))
  expect(committed()).toEqual([2])
})

test.each(['eachMessage', 'eachBatch'] as const)('a rebalance under %s neither repeats nor skips', async (way) => {
  for (const partition of [0, 1]) cluster.produce(rig.topic, numbered(50, partition))
  const seen: string[] = []
  const [first, second] = [await rig.subscribed(), await rig.subscribed()]
  const handle = async (partition: number, { offset }: KafkaMessage) => {
    if (seen.length === 10) await waitFor(() => first.lifecycle.includes('REBALANCING'))
    seen.push(`${partition}:${offset}`)
  }
  const start = (consumer: typeof first) =>
    consumer.run(
      way === 'eachMessage'
        ? { eachMessage: ({ partition, message, heartbeat }) => handle(partition, message).then(heartbeat) }
        : {
            eachBatch: async ({ batch, resolveOffset, heartbeat }) => {
              for (const message of batch.messages) {
                await handle(batch.partition, message)
                resolveOffset(message.offset)
                await heartbeat()
              }
            },
          },
    )
  await start(first)
  await waitFor(() => seen.length === 10)
  await start(second)
  await waitFor(() => committed().join() === '50,50')
  expect([seen.length, new Set(seen).size]).toEqual([100, 100])
  expect(first.lifecycle).not.toContain('CRASH')
})

test('pausing a partition leaves the pause of its topic as it is', async () => {
  const consumer = await rig.subscribed()
  await consumer.run(idle)
  consumer.pause([{ topic: rig.topic }, { topic: rig.topic, partitions: [1] }])
  expect(consumer.paused()).toEqual([{ topic: rig.topic, partitions: [0, 1] }])
})

test('a partition that waits to retry holds up no other', async () => {
  cluster.produce(rig.topic, numbered(1, 0))
  const consumer = await rig.subscribed({ retry: { initialRetryTime: 600_000, maxRetryTime: 600_000 } })
  const seen: number[] = []
  await consumer.run({
    eachMessage: async ({ partition }) => {
      if (seen.push(partition) === 1) throw new Error('down')
    },
  })
  await waitFor(() => seen.length === 1)
  cluster.produce(rig.topic, numbered(2, 1))
  await waitFor(() => committed().join() === '2')
  expect(seen).toEqual([0, 1, 1])
})

test('only failures at the same message count towards a crash', async () => {
  for (const partition of [0, 1]) cluster.produce(rig.topic, numbered(4, partition))
  const consumer = await rig.subscribed({ retry: { retries: 1, initialRetryTime: 1 } })
  const failed = new Set<string>()
  await consumer.run({
    eachMessage: async ({ partition, message }) => {
      if (partition === 0 && failed.size < failed.add(message.offset).size) throw new Error('once')
    },
  })
  await waitFor(() => committed().join() === '4,4')
  expect([failed.size, consumer.lifecycle]).toEqual([4, ['CONNECT', 'CONNECT', 'GROUP_JOIN']])
})

test('disconnect during restartOnFailure calls the restart off', async () => {
  cluster.produce(rig.topic, numbered(1))
  const restartOnFailure = () => consumer.disconnect().then(() => true)
  const consumer: Awaited<ReturnType<Rig['subscribed']>> = await rig.subscribed({
    retry: { retries: 0, restartOnFailure },
  })
  const crash = deferred<boolean>()
  consumer.on(consumer.events.CRASH, ({ payload }) => crash.resolve(payload.restart))
  await consumer.run({ eachMessage: () => Promise.reject(new Error('down')) })
  expect(await crash.promise).toBe(false)
})

test('without fromBeginning, what arrives between two runs is not skipped', async () => {
  cluster.produce(rig.topic, numbered(3))
  const consumer = rig.consumer()
  await consumer.subscribe({ topics: [rig.topic] })
  const seen: string[] = []
  const run = () => consumer.run({ eachMessage: async ({ message }) => void seen.push(message.offset) })
  await run()
  await waitFor(() => committed().length === 2)
  await consumer.stop()
  cluster.produce(rig.topic, numbered(1))
  await run()
  await waitFor(() => seen.length > 0)
  expect(seen).toEqual(['3'])
})

test.each([[[]], [[/^later/]], [['later']]])('run resolves with nothing to read yet: %o', async (topics) => {
  const consumer = rig.consumer({ metadataMaxAge: 100 })
  await consumer.subscribe({ topics })
  const seen: string[] = []
  await consumer.run({ eachMessage: async ({ message }) => void seen.push(message.offset) })
  expect(consumer.lifecycle).toEqual(['CONNECT', 'GROUP_JOIN'])
  if (topics.length === 0) return
  cluster.createTopic('later')
  cluster.produce('later', numbered(2))
  await waitFor(() => seen.join() === '0,1')
})

test('brokers that cannot be reached at run are a crash with a restart', async () => {
  let brokers = [`127.0.0.1:${await freePort()}`]
  const consumer = rig.consumer({ retry: { initialRetryTime: 1 } }, { brokers: () => brokers, connectionTimeout: 500 })
  const crash = deferred<unknown>()
  consumer.on(consumer.events.CRASH, ({ payload }) => crash.resolve(payload))
  await consumer.run(idle)
  expect(await crash.promise).toMatchObject({ error: { name: 'KafkaJSConnectionError' }, restart: true })
  brokers = [cluster.brokers]
  await waitFor(() => consumer.lifecycle.includes('GROUP_JOIN'))
})

test('commitOffsets refuses a partition that the member does not own', async () => {
  const consumer = await rig.subscribed()
  await consumer.run(idle)
  const commit = consumer.commitOffsets([{ topic: 'other', partition: 0, offset: '1' }])
  await expect(commit).rejects.toMatchObject({ name: 'KafkaJSProtocolError', cause: { code: 'PARTITION_NOT_OWNED' } })
})

test('it joins a group that a native consumer started', async () => {
  const native = new Consumer({
    brokers: cluster.brokers,
    groupId: rig.groupId,
    topics: rig.topic,
    heartbeatIntervalMs: 100,
  })
  const running = native.run({ eachRecord() {} })
  await waitFor(() => native.assignment().length === 2)
  await (await rig.subscribed()).run(idle)
  const shares = () => cluster.describeGroup(rig.groupId).members.map(({ assignment }) => assignment.length)
  await waitFor(() => shares().join() === '1,1')
  native.stop()
  await running
})

test('a wrapped round robin assigner works', async () => {
  const consumer = await rig.subscribed({
    partitionAssigners: [(config) => ({ ...PartitionAssigners.roundRobin(config), name: 'Mine' })],
  })
  const joined = deferred<unknown>()
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => joined.resolve(payload))
  await consumer.run(idle)
  expect(await joined.promise).toMatchObject({ groupProtocol: 'Mine', memberAssignment: { [rig.topic]: [0, 1] } })
})

test('AssignerProtocol writes and reads the bytes of kafkajs', () => {
  const metadata = { version: 9, topics: ['a', 'b'], userData: Buffer.from('x') }
  const assignment = { version: 1, assignment: { a: [0, 2], b: [] }, userData: Buffer.alloc(0) }
  const theirs = original.AssignerProtocol
  expect(AssignerProtocol.MemberMetadata.encode(metadata)).toEqual(theirs.MemberMetadata.encode(metadata))
  expect(AssignerProtocol.MemberMetadata.decode(theirs.MemberMetadata.encode(metadata))).toEqual(metadata)
  expect(AssignerProtocol.MemberAssignment.encode(assignment)).toEqual(theirs.MemberAssignment.encode(assignment))
  expect(AssignerProtocol.MemberAssignment.decode(theirs.MemberAssignment.encode(assignment))).toEqual(assignment)
})

test('the default log is one line of JSON, whatever it is given', () => {
  const spy = vi.spyOn(console, 'error').mockImplementation(() => {})
  onTestFinished(() => spy.mockRestore())
  const error = Object.assign(new Error('bad'), { request: { password: 'secret' } })
  const logger = new Kafka({ brokers: [], logLevel: adapter.logLevel.ERROR }).logger()
  logger.namespace('App').error('one\ntwo\u009b', { error, offset: 1n })
  const [line] = spy.mock.calls[0] as [string]
  expect(line).toMatch(/^[ -~]+$/)
  expect(line).not.toContain('secret')
  expect(JSON.parse(line)).toMatchObject({ level: 'ERROR', message: '[App] one\ntwo\u009b', error: 'bad', offset: '1' })
})

test('health and lag follow the consumer through a restart to its last crash', async () => {
  cluster.produce(rig.topic, numbered(5))
  const restarts = [true, false]
  const consumer = await rig.subscribed({
    retry: { retries: 0, initialRetryTime: 1, restartOnFailure: async () => restarts.shift()! },
  })
  const atCrash: unknown[] = []
  consumer.on(consumer.events.CRASH, () => atCrash.push(consumer.health()))
  expect([consumer.health(), await consumer.lag()]).toEqual([{ live: true, ready: false, reason: 'not running' }, []])
  const [reached, proceed] = [deferred(), deferred()]
  await consumer.run({
    eachMessage: async ({ message }) => {
      if (message.offset !== '2') return
      reached.resolve()
      await proceed.promise
      throw new Error('down')
    },
  })
  await reached.promise
  expect(consumer.health()).toMatchObject({ live: true, ready: true })
  expect((await consumer.lag()).map(({ lag }) => lag)).toEqual([3, 0])
  proceed.resolve()
  await waitFor(() => atCrash.length === 2)
  expect(atCrash).toEqual([
    { live: true, ready: false, reason: 'restarting: down' },
    { live: false, ready: false, reason: 'crashed: down' },
  ])
})

test('the diagnostics channels show each call of a handler', async () => {
  cluster.produce(rig.topic, numbered(2))
  const seen: string[] = []
  const ended = (message: unknown) => {
    const { records, outcome, attempt } = message as Delivery
    seen.push(`${records[0]?.offset} ${attempt} ${outcome}`)
  }
  subscribe('odradek:process:end', ended)
  onTestFinished(() => void unsubscribe('odradek:process:end', ended))
  const consumer = await rig.subscribed({ retry: { initialRetryTime: 1 } })
  await consumer.run({ eachMessage: async () => (seen.length === 1 ? Promise.reject(new Error('once')) : undefined) })
  await waitFor(() => seen.length === 3)
  expect(seen).toEqual(['0 1 done', '1 1 failed', '1 2 done'])
})

test('without fromBeginning, a partition or a matching topic that came between two runs is read whole', async () => {
  cluster.produce(rig.topic, numbered(3))
  const seen: string[] = []
  const run = async () => {
    const consumer = rig.consumer()
    await consumer.subscribe({ topic: new RegExp(`^${rig.topic}`) })
    await consumer.run({
      eachMessage: async ({ topic, partition, message }) =>
        void seen.push(`${topic.replace(rig.topic, 't')} ${partition}:${message.offset}`),
    })
    return consumer
  }
  const first = await run()
  await waitFor(() => committed().length === 2)
  await first.disconnect()
  cluster.addPartitions(rig.topic, 3)
  cluster.createTopic(`${rig.topic}-new`)
  cluster.produce(rig.topic, numbered(2, 2))
  cluster.produce(`${rig.topic}-new`, numbered(1))
  await run()
  await waitFor(() => seen.length >= 3)
  expect(seen.sort()).toEqual(['t 2:0', 't 2:1', 't-new 0:0'])
})

test('a seek past the end without fromBeginning replays nothing, in this run or the next', async () => {
  cluster.produce(rig.topic, numbered(5))
  const consumer = rig.consumer()
  await consumer.subscribe({ topic: rig.topic })
  const seen: string[] = []
  const run = () => consumer.run({ eachMessage: async ({ message }) => void seen.push(message.offset) })
  await run()
  consumer.seek({ topic: rig.topic, partition: 0, offset: '6' })
  await consumer.stop()
  expect(committed()).not.toContain(6)
  await run()
  await waitFor(() => committed().length === 2)
  cluster.produce(rig.topic, numbered(1))
  await waitFor(() => seen.length > 0)
  expect(seen).toEqual(['5'])
})

test('what a handler does to its messages moves no commit, and empties no other message', async () => {
  cluster.produce(rig.topic, numbered(5))
  const consumer = await rig.subscribed({ retry: { retries: 0, restartOnFailure: async () => false } })
  let values: string[] = []
  await consumer.run({
    eachBatch: async ({ batch: { messages }, resolveOffset }) => {
      const memory = messages[0]!.value!.buffer as ArrayBuffer
      try {
        structuredClone(memory, { transfer: [memory] })
      } catch {
        // Newer versions of Node refuse, and older ones copy.
      }
      values = messages.map(({ value }) => String(value))
      resolveOffset(messages[1]!.offset)
      for (const message of messages.reverse().splice(1)) message.offset = '4'
      throw new Error('down')
    },
  })
  await waitFor(() => consumer.lifecycle.includes('CRASH'))
  expect([committed(), values.join()]).toEqual([[2], 'v0,v1,v2,v3,v4'])
})

test('partitions that wait to retry in front of a large backlog hold up neither another nor a stop', async () => {
  cluster.addPartitions(rig.topic, 3)
  const value = Buffer.alloc(100_000)
  for (let index = 0; index < 60; index++) cluster.produce(rig.topic, [{ partition: index % 2, value }])
  const retry = { initialRetryTime: 600_000, maxRetryTime: 600_000 }
  const consumer = await rig.subscribed({ retry, maxBytes: 400_000 })
  const seen: number[] = []
  await consumer.run({
    eachMessage: async ({ partition }) => {
      seen.push(partition)
      if (partition < 2) throw new Error('down')
    },
  })
  await waitFor(() => seen.length === 2)
  for (let index = 0; index < 30; index++) cluster.produce(rig.topic, [{ partition: 2, value }])
  await waitFor(() => seen.length === 32)
  await consumer.stop()
  expect(committed()).toEqual([30])
})

test('handlers that turn slow and never yield still let the event loop turn', async () => {
  cluster.produce(rig.topic, numbered(5020))
  let turns = 0
  const timer = setInterval(() => turns++, 1)
  onTestFinished(() => clearInterval(timer))
  const callsInTurn = new Map<number, number>()
  await (await rig.subscribed()).run({
    eachMessage: async ({ message }) => {
      if (Number(message.offset) < 5000) return
      callsInTurn.set(turns, (callsInTurn.get(turns) ?? 0) + 1)
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 25)
    },
  })
  await waitFor(() => committed().join() === '5020')
  expect(Math.max(...callsInTurn.values())).toBeLessThanOrEqual(4)
})
