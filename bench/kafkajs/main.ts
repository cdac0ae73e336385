// One kafkajs program on kafkajs and on odradek/kafkajs: messages of 100 bytes, six partitions, a fresh process each run.
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { obtainKafka } from '../../test/support/kafka/index.ts'
import { runChild } from '../shared/child.ts'
import { median, spread } from '../shared/stats.ts'
import { compact, plusMinus, table } from '../shared/table.ts'

const usage = `Usage: npm run bench:kafkajs -- [flags]

  --only send|read  One half
  --runtime PATH    Run the programs with this, such as Bun or another Node
  --runs N          Runs per library (default 3)`

const text = { type: 'string' } as const
const flags = parseArgs({ options: { only: text, runtime: text, runs: text, help: { type: 'boolean' } } }).values
const runs = Number(flags.runs ?? 3)
if (flags.help || !['send', 'read', undefined].includes(flags.only) || !(runs >= 1)) {
  console.error(usage)
  process.exit(flags.help ? 0 : 2)
}

type Library = 'kafkajs' | 'odradek'
type Result = Record<'records' | 'wallMs' | 'total' | 'bytes', number>

const BACKLOG = 2_000_000
const SENDS = [
  { perCall: 1000, calls: 4 },
  { perCall: 100, calls: 16 },
  { perCall: 1, calls: 1000 },
]
/** The best that `npm run bench` has found for kafkajs. It does not commit, while the adapter runs on its defaults. */
const TUNED = {
  eachBatch: { config: { maxBytesPerPartition: 65_536, maxWaitTimeInMs: 100 }, run: { autoCommit: false } },
  eachMessage: {
    config: { maxBytesPerPartition: 32_768, maxWaitTimeInMs: 100 },
    run: { autoCommit: false, partitionsConsumedConcurrently: 3 },
  },
}

const kafka = await obtainKafka({ tuned: true })
const lines: string[][] = []

function measure(script: string, job: object): Promise<Result> {
  const options = { node: flags.runtime, timeoutMs: 60_000 }
  return runChild(join(import.meta.dirname, script), { ...job, brokers: kafka.brokers }, options)
}

async function withTopic<T>(work: (topic: string) => Promise<T>): Promise<T> {
  const topic = `kafkajs-${Date.now()}`
  await kafka.createTopic(topic, { partitions: 6, config: { 'file.delete.delay.ms': 0 } })
  return work(topic).finally(() => kafka.deleteTopic(topic))
}

function send(library: Library, shape: object): Promise<Result> {
  return withTopic(async (topic) => {
    const result = await measure('send.mjs', { library, topic, ...shape })
    const inLog = Number((await kafka.endOffsets(topic)).reduce((sum, end) => sum + end))
    if (inLog !== result.total) throw new Error(`${library} saw ${result.total} acknowledged, and the log has ${inLog}`)
    return result
  })
}

/** The libraries take turns, so that a slow minute falls on both. */
async function compare(title: string, run: (library: Library) => Promise<Result>): Promise<void> {
  const rates: Record<Library, number[]> = { kafkajs: [], odradek: [] }
  for (let left = runs; left > 0; left--) {
    for (const library of ['kafkajs', 'odradek'] as const) {
      const { records, wallMs } = await run(library)
      rates[library].push((records / wallMs) * 1000)
    }
  }
  const cells = Object.values(rates).map((all) => `${compact(median(all))} ${plusMinus(spread(all))}`)
  lines.push([title, ...cells, `${(median(rates.odradek) / median(rates.kafkajs)).toFixed(1)}x`])
}

try {
  // The broker's JIT must be warm before the first run that counts.
  if (!process.env.KAFKA_BROKERS)
    for (const shape of SENDS) for (const library of ['kafkajs', 'odradek'] as const) await send(library, shape)
  for (const shape of flags.only === 'read' ? [] : SENDS) {
    await compare(`send: ${shape.perCall} a call, ${shape.calls} calls at once`, (library) => send(library, shape))
  }
  if (flags.only !== 'send') {
    await withTopic(async (topic) => {
      await kafka.fill(topic, { count: BACKLOG, valueBytes: 100 })
      for (const [way, tuned] of Object.entries(TUNED)) {
        await compare(way, async (library) => {
          const result = await measure('read.mjs', {
            library,
            topic,
            count: BACKLOG,
            way,
            ...(library === 'kafkajs' && tuned),
          })
          if (result.bytes !== BACKLOG * 100) throw new Error(`${library} read ${result.bytes} bytes`)
          return result
        })
      }
    })
  }
} finally {
  console.log(table(['Messages a second', 'kafkajs', 'odradek/kafkajs', 'Ratio'], lines))
  await kafka.stop()
}
