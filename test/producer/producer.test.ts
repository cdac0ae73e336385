import { setImmediate } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { jsonSerializer, Producer, stringSerializer } from '../../src/producer/index.ts'
import { sendTracingOf } from '../../src/producer/tracing.ts'
import { decodeBatches } from '../../src/protocol/records/index.ts'
import { spawnNode } from '../support/index.ts'
import { errorOf, failure, numbers, producerFor, testCluster, texts } from './support.ts'

type Cluster = Awaited<ReturnType<typeof testCluster>>

/** Each Produce request, as its batches. */
function requestsTo(cluster: Cluster) {
  const requests: (ReturnType<typeof decodeBatches>[number] & { acks: number })[][] = []
  cluster.intercept('Produce', ({ request: { acks, topicData } }) => {
    const partitions = topicData.flatMap(({ partitionData }) => partitionData)
    requests.push(partitions.map(({ records }) => ({ ...decodeBatches(Buffer.from(records!))[0], acks })))
  })
  return requests
}

/** Keeps Produce requests from the broker until the result is called. */
function holdWrites(cluster: Cluster) {
  let release = () => {}
  const held = new Promise<void>((resolve) => (release = resolve))
  cluster.intercept('Produce', () => held)
  return release
}

describe('batching', () => {
  test('the sends of one turn share a request, idempotent and for all replicas', async () => {
    const cluster = await testCluster({}, 3)
    const requests = requestsTo(cluster)
    const producer = producerFor(cluster)
    await Promise.all(numbers(300).map((n) => producer.send({ topic: 't', key: `${n}`, value: 'v' })))
    expect(requests).toMatchObject([numbers(3).map(() => ({ acks: -1, baseSequence: 0, producerEpoch: 0 }))])
  })

  test('five requests are in flight, and the next batch grows meanwhile', async () => {
    const cluster = await testCluster()
    const requests = requestsTo(cluster)
    const producer = producerFor(cluster)
    await producer.send({ topic: 't', value: '0' })
    const release = holdWrites(cluster)
    const sends = []
    for (const n of numbers(20, 1)) {
      sends.push(producer.send({ topic: 't', value: `${n}` }))
      await setImmediate()
    }
    release()
    await Promise.all(sends)
    expect(requests.map(([batch]) => batch.records.length)).toEqual([1, 1, 1, 1, 1, 1, 15])
    expect(texts(cluster.read('t')).map(Number)).toEqual(numbers(21))
  })

  test('records without a key share a batch, and spread over the partitions that have a leader', async () => {
    const cluster = await testCluster({}, 4)
    cluster.moveLeader('t', 2, -1)
    const producer = producerFor(cluster)
    const used = []
    for (const _ of numbers(6)) {
      const results = await producer.send(numbers(10).map(() => ({ topic: 't', value: 'v' })))
      used.push(...new Set(results.map(({ partition }) => partition)))
    }
    expect(used.sort((a, b) => a - b)).toEqual([0, 0, 1, 1, 3, 3])
  })

  test('a call chooses its own compression and acks, and keeps its place', async () => {
    const cluster = await testCluster()
    const requests = requestsTo(cluster)
    const producer = producerFor(cluster, { compression: 'gzip' })
    await Promise.all([
      producer.send({ topic: 't', value: 'a'.repeat(100_000) }),
      producer.send({ topic: 't', value: 'b' }, { compression: 'snappy', acks: 'leader' }),
      producer.send({ topic: 't', value: 'c' }, { compression: 'none' }),
    ])
    expect(requests.flat()).toMatchObject([
      { compression: 'gzip', acks: -1 },
      { compression: 'snappy', acks: 1 },
      { compression: 'none', acks: -1 },
    ])
    expect(texts(cluster.read('t')).map((text) => text[0])).toEqual(['a', 'b', 'c'])
  })

  test.for([false, true])('a record is copied when it is sent (topic known: %s)', async (known) => {
    const cluster = await testCluster()
    const producer = producerFor(cluster)
    if (known) await producer.partitions('t')
    const bytes = Buffer.from('before')
    const sent = producer.send({ topic: 't', key: bytes, value: bytes, headers: { h: bytes, absent: undefined } })
    bytes.fill('x')
    await sent
    const before = Buffer.from('before')
    expect(cluster.read('t')).toMatchObject([{ key: before, value: before, headers: [{ key: 'h', value: before }] }])
  })

  test('ready() waits while the buffer is full', async () => {
    const cluster = await testCluster()
    const release = holdWrites(cluster)
    const producer = producerFor(cluster, { maxBufferedBytes: 10_000 })
    let most = 0
    const writing = (async () => {
      for (const n of numbers(100)) {
        await producer.ready()
        void producer.send({ topic: 't', value: `${n}`.padEnd(1000) })
        most = Math.max(most, producer.stats().bufferedBytes)
      }
    })()
    await expect.poll(() => most).toBeGreaterThan(10_000)
    release()
    await writing
    await producer.flush()
    expect(most).toBeLessThan(11_100)
    expect(producer.stats()).toEqual({ bufferedBytes: 0 })
    expect(texts(cluster.read('t')).map(Number)).toEqual(numbers(100))
  })

  test('a caller that never waits is refused, far past the limit', async () => {
    const cluster = await testCluster()
    cluster.moveLeader('t', 0, -1)
    const producer = producerFor(cluster, { closeTimeoutMs: 0 })
    const value = Buffer.alloc(55 << 20)
    const sends = numbers(11).map(() => errorOf(producer.send({ topic: 't', value })))
    await producer.close()
    expect((await Promise.all(sends)).map(({ code }) => code)).toEqual([...Array(10).fill('CLOSED'), 'BUFFER_FULL'])
  })

  test('a partitioner chooses, declines or fails for each record', async () => {
    const cluster = await testCluster({}, 3)
    const producer = producerFor(cluster, {
      partitioner: ({ value, partitions }) =>
        String(value) === 'last' ? partitions.length - 1 : String(value) === 'bad' ? 3 : undefined,
    })
    const { results } = await errorOf(
      producer.send(['last', 'bad', 'any'].map((value) => ({ topic: 't', key: 'a', value }))),
    )
    expect(results).toMatchObject([{ partition: 2 }, { code: 'HOOK_FAILED' }, { partition: 1 }])
  })
})

describe('trouble', () => {
  test.for(['NOT_LEADER_OR_FOLLOWER', 'NOT_ENOUGH_REPLICAS', 'UNKNOWN_SERVER_ERROR', 'UNKNOWN_PRODUCER_ID'] as const)(
    'the order survives %s on the first of several requests',
    async (code) => {
      const cluster = await testCluster()
      const producer = producerFor(cluster, { maxRequestBytes: 1024 })
      const send = (n: number) => producer.send({ topic: 't', value: `${n}`.padEnd(400) })
      for (const first of [0, 30]) {
        cluster.intercept('Produce', (call) => call.fail(code), { times: 1 })
        await Promise.all(numbers(30, first).map(send))
      }
      expect(texts(cluster.read('t')).map(Number)).toEqual(numbers(60))
    },
  )

  test('it turns to a new leader without waiting for a silent one', async () => {
    const cluster = await testCluster({ brokers: 2 })
    const producer = producerFor(cluster, { requestTimeoutMs: 600_000 })
    cluster.intercept('Produce', async (call) => {
      if (call.nodeId !== 1) return
      await call.next()
      cluster.moveLeader('t', 0, 2)
      return call.drop()
    })
    expect(await producer.send({ topic: 't', value: 'a' })).toMatchObject({ offset: 0n })
    expect(texts(cluster.read('t'))).toEqual(['a'])
  })

  test('a send that was never written times out as such, and other partitions go on', async () => {
    const cluster = await testCluster({}, 2)
    cluster.moveLeader('t', 0, -1)
    const producer = producerFor(cluster, { sendTimeoutMs: 1500 })
    const stuck = errorOf(producer.send({ topic: 't', partition: 0, value: 'stuck' }))
    await producer.send({ topic: 't', partition: 1, value: 'free' })
    expect(await stuck).toEqual(failure('SEND_TIMED_OUT', { message: expect.stringContaining('LEADER_NOT_AVAILABLE') }))
    cluster.moveLeader('t', 0, 1)
    await producer.flush()
    expect(texts(cluster.read('t'))).toEqual(['free'])
  })

  test('a denied write fails that send, and a later one works', async () => {
    const cluster = await testCluster()
    const producer = producerFor(cluster)
    for (const [api, code] of [
      ['InitProducerId', 'CLUSTER_AUTHORIZATION_FAILED'],
      ['Produce', 'TOPIC_AUTHORIZATION_FAILED'],
    ] as const) {
      cluster.intercept(api, (call) => call.fail(code), { times: 1 })
      await expect(producer.send({ topic: 't', value: 'no' })).rejects.toEqual(
        failure('AUTHORIZATION_FAILED', { topic: 't' }),
      )
    }
    await producer.send({ topic: 't', value: 'yes' })
    expect(texts(cluster.read('t'))).toEqual(['yes'])
  })

  test('a refusal after a lost reply leaves the outcome unknown', async () => {
    const cluster = await testCluster()
    let attempts = 0
    cluster.intercept('Produce', async (call) => {
      if (++attempts === 2) return call.fail('TOPIC_AUTHORIZATION_FAILED')
      const response = await call.next()
      return attempts === 1 ? call.disconnect() : response
    })
    const producer = producerFor(cluster)
    await expect(producer.send({ topic: 't', value: 'a' })).rejects.toEqual(failure('SEND_OUTCOME_UNKNOWN'))
    await producer.send({ topic: 't', value: 'b' })
    expect(texts(cluster.read('t'))).toEqual(['a', 'b'])
  })

  test('a first send that finds no broker does not doom the next', async () => {
    const cluster = await testCluster()
    const producer = producerFor(cluster, { connectTimeoutMs: 500 })
    await cluster.stopBroker(1)
    await expect(producer.send({ topic: 't', value: 'a' })).rejects.toEqual(failure('BROKERS_UNREACHABLE'))
    await cluster.startBroker(1)
    expect(await producer.send({ topic: 't', value: 'b' })).toMatchObject({ offset: 0n })
  })

  test('a partition that was just added can be written', async () => {
    const cluster = await testCluster()
    const producer = producerFor(cluster)
    await producer.send({ topic: 't', value: 'a' })
    cluster.addPartitions('t', 2)
    expect(await producer.send({ topic: 't', partition: 1, value: 'b' })).toMatchObject({ partition: 1 })
  })

  test('it waits out a throttle', async () => {
    const cluster = await testCluster()
    const arrivals: number[] = []
    cluster.intercept('Produce', async (call) => {
      arrivals.push(performance.now())
      return { ...(await call.next()), throttleTimeMs: arrivals.length === 1 ? 300 : 0 }
    })
    const producer = producerFor(cluster)
    for (const value of 'ab') await producer.send({ topic: 't', value })
    expect(arrivals[1] - arrivals[0]).toBeGreaterThan(295)
  })

  test('a compressor that throws fails its batch', async () => {
    const cluster = await testCluster()
    const producer = producerFor(cluster, { codecs: { zstd: () => expect.unreachable('Broken') } })
    const [broken, plain] = [
      producer.send({ topic: 't', value: 'a' }, { compression: 'zstd' }),
      producer.send({ topic: 't', value: 'b' }),
    ]
    await expect(broken).rejects.toEqual(failure('HOOK_FAILED'))
    expect(await plain).toMatchObject({ offset: 0n })
  })
})

describe('closing', () => {
  test('close() writes what was sent, and refuses more', async () => {
    const cluster = await testCluster()
    const producer = producerFor(cluster, {
      closeTimeoutMs: undefined,
      serializers: { value: async (text: string) => text },
    })
    const sent = producer.send({ topic: 't', value: 'a' })
    const closed = producer.close()
    await expect(producer.send({ topic: 't', value: 'b' })).rejects.toEqual(failure('CLOSED'))
    await closed
    expect(texts(cluster.read('t'))).toEqual(['a'])
    await sent
  })

  test('when its time is up, each send says whether it may have been written', async () => {
    const cluster = await testCluster()
    const requests = requestsTo(cluster)
    cluster.intercept('Produce', (call) => call.drop())
    const producer = producerFor(cluster)
    const left = errorOf(producer.send({ topic: 't', value: 'a' }))
    await expect.poll(() => requests.length).toBe(1)
    const stayed = errorOf(producer.send({ topic: 't', value: 'b' }))
    await producer.close()
    expect([await left, await stayed]).toEqual([failure('SEND_OUTCOME_UNKNOWN'), failure('CLOSED')])
  })

  test('a process lives until its sends have settled, and ends after close()', async () => {
    const cluster = await testCluster()
    const child = spawnNode(new URL('send-and-close.ts', import.meta.url), [cluster.brokers])
    expect(await child.exited).toMatchObject({ code: 0 })
    expect(texts(cluster.read('t'))).toEqual(['a'])
  })
})

describe('serializers', () => {
  test('slow ones do not change the order, and one that fails stops only its own send', async () => {
    const cluster = await testCluster()
    const value = (n: number) => {
      if (n % 3 === 0) return `${n}`
      return numbers(20 - n)
        .reduce((before) => before.then(() => setImmediate()), Promise.resolve())
        .then(() => (n === 7 ? expect.unreachable('Seven') : `${n}`))
    }
    const producer = producerFor(cluster, { serializers: { value } })
    const errors = await Promise.all(numbers(20).map((n) => errorOf(producer.send({ topic: 't', value: n }))))
    expect(errors.filter(Boolean)).toEqual([
      failure('SERIALIZATION_FAILED', { message: expect.stringContaining('Seven') }),
    ])
    expect(texts(cluster.read('t')).map(Number)).toEqual(numbers(20).filter((n) => n !== 7))
  })

  test('one that writes every record into the same buffer works in an array', async () => {
    const cluster = await testCluster()
    const scratch = Buffer.alloc(1)
    const producer = producerFor(cluster, { serializers: { value: (text: string) => scratch.fill(text) } })
    await producer.send(['a', 'b', null].map((value) => ({ topic: 't', value })))
    expect(texts(cluster.read('t'))).toEqual(['a', 'b', 'null'])
  })

  test('one that never returns fails its send in time', async () => {
    const cluster = await testCluster()
    const producer = producerFor(cluster, {
      sendTimeoutMs: 50,
      serializers: { value: () => new Promise<string>(() => {}) },
    })
    await expect(producer.send({ topic: 't', value: 1 })).rejects.toEqual(failure('SERIALIZATION_FAILED'))
  })
})

describe('bad input', () => {
  test.for([
    [{ lingerMs: 5 }, 'share batches'],
    [{ 'compression.type': 'lz4' }, 'Use "compression"'],
    [{ compression: 'brotli' }, "'lz4'"],
    [{ acks: 1 }, "'all' or 'leader'"],
    [{ transactionalId: 'x', acks: 'leader' }, "must be 'all'"],
    [{ transactionalId: 'x', idempotent: false }, 'cannot be false'],
    [{ transactionTimeoutMs: 5 }, 'needs a "transactionalId"'],
    [{ sendTimeoutMs: '5000' }, 'whole number'],
    [{ serializers: { value: 'json' } }, 'a function'],
  ] as const)('the options %o are refused', ([options, message]) => {
    expect(() => new Producer({ brokers: '127.0.0.1:1', ...options } as never)).toThrow(message)
  })

  test.for([
    [null, 'must be an object'],
    [{ value: 'v' }, 'record.topic'],
    [{ topic: 'a b', value: 'v' }, 'not a topic name'],
    [{ topic: 't' }, 'For a tombstone, pass null'],
    [{ topic: 't', messages: [{ value: 'v' }] }, 'Pass an array of records'],
    [{ topic: 't', value: {} }, 'set serializers.value'],
    [{ topic: 't', key: 5, value: 'v' }, 'is a number'],
    [{ topic: 't', value: 'v', partition: -1 }, 'record.partition'],
    [{ topic: 't', value: 'v', partition: '0' }, 'record.partition'],
    [{ topic: 't', value: 'v', partition: 0n }, 'record.partition'],
    [{ topic: 't', value: 'v', timestamp: 1.5 }, 'record.timestamp'],
    [{ topic: 't', value: 'v', timestamp: new Date(Number.NaN) }, 'record.timestamp'],
    [{ topic: 't', value: 'v', headers: { count: 5 } }, 'record.headers.count'],
    [{ topic: 't', value: 'v', headers: [['a', 'b']] }, 'record.headers[0].key'],
    [[{ topic: 't', value: 'v' }, { topic: 't' }], 'records[1].value'],
  ] as const)('the record %o is refused, and nothing is sent', async ([record, message]) => {
    const producer = producerFor({ brokers: '127.0.0.1:1' })
    await expect(producer.send(record as never)).rejects.toThrow(message)
    expect(producer.stats().bufferedBytes).toBe(0)
  })

  test('a record past the largest request is refused at once', async () => {
    const value = Buffer.allocUnsafe(65 << 20)
    await expect(producerFor({ brokers: '127.0.0.1:1' }).send({ topic: 't', value })).rejects.toEqual(
      failure('RECORD_TOO_LARGE'),
    )
  })

  test('a serializer without its parentheses is named', async () => {
    const producer = producerFor(
      { brokers: '127.0.0.1:1' },
      { serializers: { key: stringSerializer(), value: jsonSerializer as never } },
    )
    await expect(producer.send({ topic: 't', key: 'k', value: 'v' })).rejects.toThrow(
      'jsonSerializer() with its parentheses',
    )
  })
})

test('a tracer adds headers and hears of each end, and cannot fail a send', async () => {
  const cluster = await testCluster()
  const producer = producerFor(cluster)
  const ends: unknown[] = []
  sendTracingOf(producer)!.tracer = ({ value }) => {
    if (value === 'untraced') throw new Error('Broken')
    return { headers: [{ key: 'traceparent', value: 'new' }], end: (outcome) => ends.push(outcome) }
  }
  await producer.send(
    ['traced', 'untraced'].map((value) => ({ topic: 't', value, headers: { traceparent: 'old', other: 'kept' } })),
  )
  expect(ends).toEqual([{ topic: 't', partition: 0, offset: 0n }])
  expect(cluster.read('t').map(({ headers }) => texts([...headers]))).toEqual([
    ['kept', 'new'],
    ['old', 'kept'],
  ])
  expect(producer.warnings).toEqual([expect.stringContaining('HOOK_FAILED')])
})
