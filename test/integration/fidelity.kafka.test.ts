// What other clients wrote comes back exactly as the Java consumer reads it.
import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { header, string } from 'odradek'
import { describe, expect } from 'vitest'
import { range, test } from '../fetch/harness.ts'
import { awkwardRecords, comparable } from '../fetch/samples.ts'
import { hasZstd } from '../protocol/records/support.ts'
import { describeKafka, describeKcat, describeUnless, unique } from '../support/index.ts'
import { freePort } from '../support/kafka/index.ts'
import { onPath } from '../support/kafka/jvm.ts'

const CODECS = (['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const).filter((codec) => codec !== 'zstd' || hasZstd)

describeKafka('fidelity', (kafka) => {
  async function createTopic(options = {}) {
    const topic = unique('fidelity')
    await kafka.createTopic(topic, options)
    return topic
  }
  const readAll = (scope, topic: string, options = {}) =>
    scope.read(kafka, { topics: [topic], until: 'end', ...options })

  async function expectAsJavaReads(scope, topic: string, count: number, options = {}) {
    const { records } = await readAll(scope, topic, options).finished()
    expect(records).toHaveLength(count)
    expect(comparable(records)).toEqual(comparable(await kafka.readWithJava(topic)))
    return records
  }

  describe.concurrent('from the Java producer', () => {
    test.for(CODECS)('%s, in several batches of one response', async (compression, { scope }) => {
      const topic = await createTopic()
      await kafka.produce(topic, awkwardRecords, { compression, recordsPerBatch: 7 })
      const records = await expectAsJavaReads(scope, topic, awkwardRecords.length)
      const written = awkwardRecords.map(({ key, value, headers, timestamp }, offset) => {
        return {
          topic,
          partition: 0,
          offset: BigInt(offset),
          timestamp,
          timestampType: 'CreateTime',
          key,
          value,
          headers,
        }
      })
      expect(comparable(records)).toEqual(comparable(written))
    })

    test('a partition that changes codec from batch to batch', async ({ scope }) => {
      const topic = await createTopic()
      for (const compression of [...CODECS, ...CODECS.toReversed()]) {
        await kafka.produce(topic, awkwardRecords.slice(0, 12), { compression, oneBatch: true })
      }
      await expectAsJavaReads(scope, topic, CODECS.length * 24)
    })

    test.for(['none', 'lz4'] as const)(
      "LogAppendTime replaces the producer's timestamps (%s)",
      async (compression, { scope }) => {
        const topic = await createTopic({ config: { 'message.timestamp.type': 'LogAppendTime' } })
        const before = Date.now()
        await kafka.produce(topic, awkwardRecords, { compression, recordsPerBatch: 7 })
        for (const { timestamp, timestampType } of await expectAsJavaReads(scope, topic, awkwardRecords.length)) {
          expect([timestampType, timestamp >= before]).toEqual(['LogAppendTime', true])
        }
      },
    )

    test('null and empty stay apart through deserializers, and header() gives the last of a name', async ({
      scope,
    }) => {
      const topic = await createTopic()
      await kafka.produce(topic, awkwardRecords.slice(0, 10))
      const kinds = [null, '', 'naïve']
      const pairs = kinds.flatMap((key) => kinds.map((value) => [key, value]))
      for (const deserializer of [string(), async (bytes: Buffer) => String(bytes)]) {
        const { records } = await readAll(scope, topic, {
          deserializers: { key: deserializer, value: deserializer },
        }).finished()
        expect(records.slice(0, 9).map(({ key, value }) => [key, value])).toEqual(pairs)
        const values = ['a', '__proto__', 'null', 'toString'].map((name) => header(records[9], name))
        expect(values).toEqual([Buffer.from('3'), Buffer.from('p'), null, undefined])
      }
    })

    test.for(CODECS)(
      'a commit or a seek inside a %s batch does not replay its beginning',
      async (compression, { scope }) => {
        const [topic, groupId] = [await createTopic(), unique('group')]
        await kafka.produce(
          topic,
          range(0, 100).map((n) => ({ value: String(n) })),
          { compression, oneBatch: true },
        )
        const first = scope.open(kafka, { topics: [topic], groupId })
        for await (const { offset } of first.consumer) if (offset === 50n) break
        let sought = false
        const second = scope.read(kafka, { topics: [topic], groupId, until: 'end' }, ({ offset }) => {
          if (offset === 60n && !sought) second.consumer.seek({ topic, partition: 0, offset: 25n })
          sought ||= offset === 60n
        })
        expect((await second.finished()).numbers()).toEqual([...range(50, 61), ...range(25, 100)])
      },
    )
  })

  describeKcat('from librdkafka', () => {
    test.concurrent.for(CODECS)('%s', async (compression, { scope }) => {
      const topic = await createTopic()
      const headers = [
        { key: 'a', value: '1' },
        { key: '__proto__', value: '' },
        { key: 'a', value: null },
      ]
      await kafka.produceWithKcat(topic, awkwardRecords, { compression, headers, config: { 'batch.num.messages': 7 } })
      const [record] = await expectAsJavaReads(scope, topic, awkwardRecords.length)
      expect(record.headers.map(({ key, value }) => ({ key, value: value && String(value) }))).toEqual(headers)
    })
  })

  describeUnless(onPath('zstd') ? undefined : 'zstd not found on PATH', 'zstd through the zstd tool', () => {
    test('a decoder in codecs reads it, on any Node.js', async ({ scope }) => {
      const topic = await createTopic()
      await kafka.produce(topic, awkwardRecords, { compression: 'zstd', oneBatch: true })
      let calls = 0
      const zstd = (input: Buffer) => {
        calls++
        return execFileSync('zstd', ['--decompress', '--stdout'], { input })
      }
      await expectAsJavaReads(scope, topic, awkwardRecords.length, { codecs: { zstd } })
      expect(calls).toBe(1)
    })
  })

  test.skipIf(hasZstd)('zstd on a Node.js without it is an error that names both cures', async ({ scope }) => {
    const topic = await createTopic()
    await kafka.produce(topic, [{ value: 'plain' }])
    await kafka.produce(topic, awkwardRecords, { compression: 'zstd', oneBatch: true })
    const reading = readAll(scope, topic)
    const error = await reading.failure()
    expect(error).toMatchObject({ code: 'UNSUPPORTED_CODEC', topic, partition: 0, offset: 1n })
    expect([error.message, reading.offsets()]).toEqual([expect.stringMatching(/22\.15.*codecs\.zstd/), [0]])
  })

  describe.concurrent('bad input', () => {
    test('a port where nothing listens is named', async ({ scope }) => {
      const brokers = `127.0.0.1:${await freePort()}`
      const { code, message } = await scope.read({ brokers }).failure()
      expect([code, message]).toEqual(['BROKERS_UNREACHABLE', expect.stringContaining(brokers)])
    })

    test('a web server is not taken for Kafka', async ({ scope }) => {
      const server = createServer().listen(0, '127.0.0.1')
      scope.defer(() => once(server.close(), 'close'))
      await once(server, 'listening')
      const { code, message } = await scope
        .read({ brokers: `127.0.0.1:${(server.address() as AddressInfo).port}` })
        .failure()
      expect([code, message]).toEqual(['NOT_KAFKA', expect.stringContaining('HTTP')])
    })

    test('a dead first seed, a scheme and stray commas do no harm', async ({ scope }) => {
      const topic = await createTopic()
      await kafka.fill(topic, { count: 3 })
      const brokers = ` PLAINTEXT://127.0.0.1:${await freePort()}, ${kafka.brokers} ,`
      expect((await scope.read({ brokers }, { topics: [topic], until: 'end' }).finished()).numbers()).toEqual([0, 1, 2])
    })
  })
})
