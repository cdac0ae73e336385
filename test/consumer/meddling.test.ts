// An application that seeks, pauses, commits and fails at random must still get each record in turn, and reach the end.
import { describe, expect, test } from 'vitest'
import { fail, range, setUp, turn } from './support.ts'

const [PARTITIONS, RECORDS, SEEDS] = [3, 400, Number(process.env.MEDDLING_SEEDS ?? 3)]
const isPoison = (offset: number) => offset % 97 === 50

describe.each(['records', 'batches', 'poll', 'partition', 'key', 'none', 'eachBatch'] as const)(
  'reading by %s',
  (way) => {
    test.each(range(1, SEEDS + 1))('seed %i', async (seed) => {
      let state = seed * 7919
      const below = (limit: number) => (state = (state * 48271) % 0x7fffffff) % limit
      const { cluster, member, committed } = await setUp({ partitions: PARTITIONS, brokers: 2 })
      for (const partition of range(0, PARTITIONS)) {
        const records = range(0, RECORDS).map((n) => ({ partition, key: `k${n % 5}`, value: String(n).padEnd(200) }))
        cluster.produce('orders', records, { batchRecords: 1 + below(60) })
      }
      const parse = (bytes: Buffer) => (isPoison(Number(bytes)) ? fail() : Number(bytes))
      const consumer = member({
        until: 'end',
        autoCommitIntervalMs: 5,
        maxBufferedBytes: [20_000, 100_000, 1_000_000][seed % 3],
        deserializers: { value: below(2) ? parse : (bytes) => turn().then(() => parse(bytes)) },
        onFailure: () => turn().then(() => 'skip' as const),
      })

      // A seek opens a new pass, which starts with the records below its target counted as done.
      const passOf = (from: number) => ({
        done: new Set(range(0, from)),
        rewinds: [] as number[],
        highestStarted: -Infinity,
      })
      const highestStarted = range(0, PARTITIONS).map(() => -Infinity)
      const passes = range(0, PARTITIONS).map(() => passOf(0))
      const missingBelow = (partition: number, end: number) =>
        range(0, end).filter((n) => !isPoison(n) && !passes[partition].done.has(n))
      const faults: string[] = []
      const resumes: Promise<void>[] = []
      let seeks = 6

      function meddle() {
        const tp = { topic: 'orders', partition: below(PARTITIONS) }
        const dice = below(150)
        if (dice === 0 && seeks-- > 0) {
          const offset = below(4) === 0 ? 0 : below(RECORDS)
          const pass = passes[tp.partition]
          // Where records are handled side by side, a seek among those handed out leaves the ones before it as they are.
          const rewinds = ['key', 'none'].includes(way) && offset > 0 && offset <= highestStarted[tp.partition] + 1
          // Past what this pass has handed out, that depends on whether a handler of an earlier pass was still running.
          if (rewinds && offset > pass.highestStarted + 1) return
          if (rewinds && consumer.position(tp) !== undefined) {
            pass.rewinds.push(offset)
            pass.highestStarted = offset - 1
            for (const n of pass.done) if (n >= offset) pass.done.delete(n)
          } else passes[tp.partition] = passOf(offset)
          consumer.seek({ ...tp, offset: offset === 0 ? 'earliest' : BigInt(offset) })
        } else if (dice === 1) {
          consumer.pause([tp])
          const waited = new Promise((resolve) => setTimeout(resolve, below(8) === 0 ? 120 : 1))
          resumes.push(waited.then(() => consumer.resume([tp])))
        }
      }

      async function handle(records: { partition: number; offset: bigint }[], mayFail = false) {
        const passesAtDelivery = [...passes]
        for (const { partition, offset } of records) {
          highestStarted[partition] = Math.max(highestStarted[partition], Number(offset))
          passes[partition].highestStarted = Math.max(passes[partition].highestStarted, Number(offset))
        }
        if (mayFail && below(100) === 0) fail()
        for (const { partition, offset } of records) {
          const [pass, n] = [passesAtDelivery[partition], Number(offset)]
          if (pass !== passes[partition]) continue
          const awaited =
            way === 'none' ? [] : missingBelow(partition, n).filter((m) => way !== 'key' || m % 5 === n % 5)
          if (pass.done.has(n) || awaited.length > 0) faults.push(`${partition}@${n} out of turn`)
          const { length } = pass.rewinds
          meddle()
          if (below(10) === 0) await turn()
          if (pass.rewinds.slice(length).every((target) => n < target)) pass.done.add(n)
        }
      }

      const fill = { minRecords: 1 + below(50), maxRecords: 50 + below(100), maxWaitMs: 5 }
      const retry = { attempts: 100, backoffMs: 1 }
      const concurrency = 1 + below(8)
      if (way === 'records') for await (const record of consumer) await handle([record])
      else if (way === 'batches') for await (const { records } of consumer.batches(fill)) await handle(records)
      else if (way === 'poll') {
        while (!consumer.isClosed) {
          await handle(await consumer.poll(below(20), fill))
          if (below(3) === 0) await consumer.commit()
        }
      } else if (way === 'eachBatch') {
        await consumer.run({ ...fill, retry, concurrency, eachBatch: ({ records }) => handle(records, true) })
      } else await consumer.run({ ordering: way, retry, concurrency, eachRecord: (record) => handle([record], true) })
      await Promise.all(resumes)

      const missing = range(0, PARTITIONS).flatMap((partition) => missingBelow(partition, RECORDS))
      expect({ faults, missing, committed: committed(), bufferedBytes: consumer.stats().bufferedBytes }).toEqual({
        faults: [],
        missing: [],
        committed: [RECORDS, RECORDS, RECORDS],
        bufferedBytes: 0,
      })
    })
  },
)
