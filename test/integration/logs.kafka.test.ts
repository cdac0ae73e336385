// Logs with transactions, holes, deleted beginnings and outsize batches.
import { describe, expect } from 'vitest'
import { KiB, numbered, range, test } from '../fetch/harness.ts'
import { comparable } from '../fetch/samples.ts'
import { describeKafka, unique, waitFor } from '../support/index.ts'
import { describeBoth } from './backends.ts'

describeBoth('logs', (backend) => {
  async function setUp(partitions = 1) {
    const [topic, groupId] = [unique('log'), unique('group')]
    await backend.createTopic(topic, { partitions })
    const committed = async () => (await backend.committed(groupId)).map(({ offset }) => offset)
    return { topic, options: { topics: [topic], groupId }, committed }
  }

  describe.concurrent('with transactions', () => {
    test('more aborted data than many fetches hold is passed, and lag reaches zero', async ({ scope }) => {
      const { topic, options, committed } = await setUp()
      await backend.produce(topic, numbered(0, 200, { bytes: KiB }), { transaction: 'abort', recordsPerBatch: 10 })
      await backend.produce(topic, numbered(200, 201), { transaction: 'commit' })
      await backend.produce(topic, numbered(201, 300, { bytes: KiB }), { transaction: 'abort', recordsPerBatch: 10 })
      const reading = scope.read(backend, {
        ...options,
        autoCommitIntervalMs: 50,
        fetch: { maxPartitionBytes: 16 * KiB },
      })
      await reading.until(async () => (await committed())[0] === 303n)
      expect([reading.numbers(), await reading.consumer.lag()]).toMatchObject([[200], [{ lag: 0 }]])
      const all = await scope.read(backend, { topics: [topic], isolation: 'read_uncommitted', until: 'end' }).finished()
      expect(all.numbers()).toEqual(range(0, 300))
    })

    test.for([undefined, 1])(
      'of interleaved producers, only the committed show (limit: %s)',
      async (maxPartitionBytes, { scope }) => {
        const { topic, options } = await setUp()
        const [kept, dropped, open] = [backend.transaction(), backend.transaction(), backend.transaction()]
        for (const n of [0, 3]) {
          await dropped.produce(topic, numbered(n, n + 1))
          await kept.produce(topic, numbered(n + 1, n + 2))
          await backend.produce(topic, numbered(n + 2, n + 3))
        }
        await dropped.abort()
        await kept.commit()
        await open.produce(topic, numbered(6, 7))
        await backend.produce(topic, numbered(7, 8))
        const fetch = { maxPartitionBytes }
        // The open transaction is the end for now.
        expect((await scope.read(backend, { ...options, fetch, until: 'end' }).finished()).numbers()).toEqual([
          1, 2, 4, 5,
        ])
        const reading = scope.read(backend, { ...options, fetch })
        await reading.fetches(2)
        expect(reading.records).toEqual([])
        await open.commit()
        expect((await reading.received(2)).numbers()).toEqual([6, 7])
      },
    )
  })

  describe.concurrent('whose beginning is deleted', () => {
    /** The group stands at 10 in both partitions, and the first then loses all before 60. */
    async function overtaken(scope) {
      const { topic, options, committed } = await setUp(2)
      const write = (from, to) =>
        backend.produce(
          topic,
          [0, 1].flatMap((partition) => numbered(from, to, { partition })),
        )
      await write(0, 10)
      await scope.read(backend, { ...options, until: 'end' }).finished()
      await write(10, 100)
      await backend.deleteRecords(topic, 0, 60n)
      return { topic, options, committed }
    }

    test.for(['earliest', 'latest'] as const)(
      'the rest is read, and the gap reported (from %s)',
      async (from, { scope }) => {
        const { topic, options, committed } = await overtaken(scope)
        const reading = await scope.read(backend, { ...options, from, until: 'end' }).finished()
        expect([reading.numbers(0), reading.numbers(1)]).toEqual([range(60, 100), range(10, 100)])
        expect(reading.gaps).toEqual([{ topic, partition: 0, from: 10n, to: 60n, reason: 'deleted' }])
        expect(reading.warnings).toMatchObject([{ code: 'OFFSET_OUT_OF_RANGE', topic, partition: 0, offset: 10n }])
        expect(await committed()).toEqual([100n, 100n])
      },
    )

    test("'fail' stops there and keeps the commit, until the advice is followed", async ({ scope }) => {
      const { topic, options, committed } = await overtaken(scope)
      const failed = scope.read(backend, { ...options, onOutOfRange: 'fail' })
      const error = await failed.failure()
      expect(error).toMatchObject({ code: 'OFFSET_OUT_OF_RANGE', topic, partition: 0, offset: 10n })
      expect([failed.numbers(0), failed.gaps, (await committed())[0]]).toEqual([[], [], 10n])
      const offset = BigInt(/to offset (\d+)/.exec(error.message)![1])
      const onAssigned = () => next.consumer.seek({ topic, partition: 0, offset })
      const next = scope.read(backend, { ...options, onOutOfRange: 'fail', until: 'end', onAssigned })
      expect((await next.finished()).numbers(0)).toEqual(range(60, 100))
    })
  })

  describe.concurrent('with limits that fit no batch', () => {
    test('a record far past every limit arrives, in each partition', async ({ scope }) => {
      const { topic, options } = await setUp(3)
      for (const partition of range(0, 3)) {
        await backend.produce(topic, [
          ...numbered(0, 2, { partition, bytes: 900 * KiB }),
          ...numbered(2, 3, { partition }),
        ])
      }
      const limits = { maxBufferedBytes: KiB, fetch: { maxPartitionBytes: KiB } }
      const reading = await scope.read(backend, { ...options, ...limits, until: 'end' }).finished()
      expect(range(0, 3).map((partition) => reading.numbers(partition))).toEqual(Array(3).fill([0, 1, 2]))
    })

    test('a limit that falls inside batches loses and repeats nothing', async ({ scope }) => {
      const { topic, options } = await setUp(2)
      const records = [0, 1].flatMap((partition) => numbered(0, 200, { partition, bytes: 100 }))
      await backend.produce(topic, records, { recordsPerBatch: 10 })
      const reading = await scope
        .read(backend, { ...options, fetch: { maxPartitionBytes: 3000 }, until: 'end' })
        .finished()
      expect([reading.numbers(0), reading.numbers(1)]).toEqual([range(0, 200), range(0, 200)])
      expect(reading.consumer.stats().fetches).toBeGreaterThan(8)
    })
  })
})

describeKafka('a compacted log', (kafka) => {
  test.concurrent.for(['none', 'snappy'] as const)(
    'is read from any offset as Java reads it (%s)',
    { timeout: 150_000 },
    async (compression, { scope }) => {
      const topic = unique('compacted')
      const config = { 'cleanup.policy': 'compact', 'segment.ms': 100, 'min.cleanable.dirty.ratio': 0 }
      await kafka.createTopic(topic, { config })
      const keyed = (from, to) => range(from, to).map((n) => ({ key: `key-${n}`, value: String(n) }))
      // The first batch loses its tail. The second loses all, but its header is kept as the last of its producer.
      await kafka.produce(topic, keyed(0, 10), { compression, oneBatch: true })
      await kafka.produce(topic, keyed(10, 20), { compression, oneBatch: true, config: { 'client.id': topic } })
      await kafka.produce(topic, keyed(0, 3), { compression, oneBatch: true, transaction: 'abort' })
      await kafka.produce(topic, keyed(4, 20), { compression, oneBatch: true })
      const expected = await waitFor(
        async () => {
          // Only a segment that a later write has closed is cleaned.
          await kafka.produce(topic, [{ key: 'roll', value: '-1' }])
          const records = await kafka.readWithJava(topic)
          return records.filter(({ offset }) => offset < 20n).length === 4 && records
        },
        'the log cleaner',
        100_000,
      )

      // From here on are the writes that closed segments, which the cleaner is still removing.
      const until = 40n
      for (const offset of [0n, 4n, 9n, 10n, 15n, 21n]) {
        const partitions = [{ topic, partition: 0, offset }]
        const { records } = await scope
          .read(kafka, { partitions, until: 'end', fetch: { maxPartitionBytes: 1 } })
          .finished()
        const wanted = (record) => record.offset >= offset && record.offset < until
        expect(comparable(records.filter((record) => record.offset < until))).toEqual(
          comparable(expected.filter(wanted)),
        )
      }
    },
  )
})
