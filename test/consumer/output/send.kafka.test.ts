// Handlers' send and exactlyOnce on real Kafka. Java writes the inputs and reads the outputs.
import { expect } from 'vitest'
import { range, test } from '../../fetch/harness.ts'
import { describeKafka, unique, waitFor } from '../../support/index.ts'
import { fail, turn } from '../support.ts'

const INPUTS = 1500
const ascending = (numbers: number[]) => numbers.toSorted((a, b) => a - b)

describeKafka('send', (kafka) => {
  if (kafka.version === '2.1.1') return test.skip('exactlyOnce needs Kafka 2.5', () => {})

  async function setUp() {
    const [input, output, dead, groupId] = ['in', 'out', 'dead', 'group'].map(unique)
    await Promise.all([
      kafka.createTopic(input, { partitions: 4 }),
      kafka.createTopic(output, { partitions: 2, config: { 'max.message.bytes': 200_000 } }),
      kafka.createTopic(dead),
    ])
    await kafka.produce(
      input,
      range(0, INPUTS).map((n) => ({ partition: n % 4, key: `k${n % 20}`, value: String(n) })),
    )
    const read = async (topic: string) =>
      (await kafka.readWithJava(topic)).map(({ key, value }) => ({ key: String(key), n: Number(String(value)) }))
    const lag = async () =>
      INPUTS - (await kafka.groupOffsets(groupId)).reduce((sum, { offset }) => sum + Number(offset), 0)
    return { output, dead, read, lag, options: { topics: [input], groupId, deadLetterTopic: dead } }
  }

  const WAYS = [
    ['partition', 'classic'],
    ['key', 'consumer'],
    ['none', 'classic'],
    ['eachBatch', 'consumer'],
    ['eachPoll', 'classic'],
  ] as const

  function handlerOf(way: string, handle) {
    const all = async (records, context) => {
      for (const record of records) await handle(record, context)
    }
    if (way === 'eachBatch') return { maxRecords: 20, eachBatch: ({ records }, context) => all(records, context) }
    return way === 'eachPoll' ? { maxRecords: 20, eachPoll: all } : { ordering: way, eachRecord: handle }
  }

  test.concurrent.for(WAYS)(
    'each input has one output or one dead letter, through a rebalance and aborts (%s, %s)',
    async ([way, groupProtocol], { scope }) => {
      const { output, dead, read, lag, options } = await setUp()
      const [THROWS, TOO_LARGE] = [333, 777]
      const joined = scope.gate()
      const failedOnce = new Set<number>()
      const handle = async ({ key, value }, { send, stopping }) => {
        const n = Number(value)
        send({ topic: output, key, value: n === TOO_LARGE ? Buffer.alloc(300_000) : value })
        if (n > 500)
          await Promise.race([
            joined.passed,
            stopping.aborted || new Promise((resolve) => stopping.addEventListener('abort', resolve)),
          ])
        if (n % 3 === 0) await turn()
        if (n === THROWS || (n % 400 === 50 && !failedOnce.has(n) && failedOnce.add(n))) fail()
      }
      const start = () => {
        const { consumer } = scope.open(kafka, { ...options, groupProtocol })
        const running = consumer.run({
          exactlyOnce: true,
          concurrency: 4,
          retry: { attempts: 2, backoffMs: 1 },
          ...handlerOf(way, handle),
        })
        running.catch(() => {})
        return { consumer, running }
      }
      const first = start()
      await waitFor(() => first.consumer.stats().commits > 0)
      const second = start()
      await waitFor(() => second.consumer.assignment().length > 0)
      joined.open()
      await Promise.race([first.running, second.running, waitFor(async () => (await lag()) === 0)])
      for (const { consumer } of [first, second]) consumer.stop()
      await Promise.all([first.running, second.running])

      const outputs = await read(output)
      expect(ascending(outputs.map(({ n }) => n))).toEqual(
        range(0, INPUTS).filter((n) => n !== THROWS && n !== TOO_LARGE),
      )
      expect(ascending((await read(dead)).map(({ n }) => n))).toEqual([THROWS, TOO_LARGE])
      const ofKey = outputs.filter(({ key }) => key === 'k7').map(({ n }) => n)
      if (way !== 'none') expect(ofKey).toEqual(ascending(ofKey))
    },
  )

  test.concurrent.for(WAYS.slice(0, 4))(
    'without exactlyOnce, only the attempt that succeeds is written (%s)',
    async ([way], { scope }) => {
      const { output, read, lag, options } = await setUp()
      const { consumer } = scope.open(kafka, { ...options, until: 'end' })
      const handle = ({ key, value }, { send, attempt }) => {
        send({ topic: output, key, value })
        if (Number(value) % 100 === 0 && attempt === 1) fail()
      }
      await consumer.run({ compression: 'lz4', retry: { backoffMs: 1 }, ...handlerOf(way, handle) })
      expect(ascending((await read(output)).map(({ n }) => n))).toEqual(range(0, INPUTS))
      expect(await lag()).toBe(0)
    },
  )
})
