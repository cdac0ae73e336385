// Records written a second, with acks=all, to six partitions of one broker. Each run is a fresh process and topic.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { obtainKafka } from '../../test/support/kafka/index.ts'
import { runChild } from '../shared/child.ts'
import { buildConfluent, installPeers } from '../shared/peers.ts'
import { median, spread } from '../shared/stats.ts'
import { compact, plusMinus, table } from '../shared/table.ts'
import { candidatesFor, clientNames, type Row, rows, type Settings } from './rows.ts'

const usage = `Usage: npm run bench:produce -- [flags]

  --rows a,b     Of: ${rows.map(({ name }) => name).join(' ')}
  --clients a,b  Of: ${clientNames.join(' ')}
  --runs N       Runs per client (default 3)
  --sweep        Only find each peer's best settings, and store them in bench/produce/tuning.json
  --profile      Write a .cpuprofile of each run of Odradek`

const text = { type: 'string' } as const
const flag = { type: 'boolean' } as const
const flags = parseArgs({
  options: { rows: text, clients: text, runs: text, sweep: flag, profile: flag, help: flag },
}).values
const clients = flags.clients?.split(',') ?? clientNames
const chosenRows = (flags.rows?.split(',') ?? rows.map(({ name }) => name)).map((name) =>
  rows.find((row) => row.name === name),
)
const runs = Number(flags.runs ?? 3)
if (
  flags.help ||
  chosenRows.includes(undefined) ||
  clients.some((client) => !clientNames.includes(client)) ||
  !(runs >= 1)
) {
  console.error(usage)
  process.exit(flags.help ? 0 : 2)
}

const INPUT = 'produce-input'
const BACKLOG = 5_000_000

interface Run {
  rate: number
  cpuNs: number
  rssMb: number
}

const tuningFile = join(import.meta.dirname, 'tuning.json')
const tuning: Record<string, Settings> = JSON.parse(readFileSync(tuningFile, 'utf8'))
installPeers()
if (clients.includes('confluent') && !buildConfluent()) throw new Error("Confluent's addon could not be built")
const kafka = await obtainKafka({ tuned: true })

const isOurs = (client: string): boolean => client.startsWith('odradek')
const chosen = (row: Row): [string, Settings[]][] =>
  candidatesFor(row).filter(([client]) => clients.includes(client.split(' ')[0]!))

/** The topic to copy. It is kept and used again if KAFKA_BROKERS is set. */
async function fillInput(): Promise<void> {
  if (await kafka.describeTopic(INPUT).then(Boolean, () => false)) return
  await kafka.createTopic(INPUT, { partitions: 6 })
  await kafka.fill(INPUT, { count: BACKLOG, valueBytes: 100, keys: 4096 })
}

async function measure(row: Row, client: string, settings: Settings, windowMs: number): Promise<Run> {
  const topic = `produce-${Date.now()}`
  await kafka.createTopic(topic, { partitions: 6, config: { 'file.delete.delay.ms': 0 } })
  try {
    const copying = { from: INPUT, backlog: BACKLOG, groupId: topic }
    const job = { ...row, ...copying, client, settings, topic, brokers: kafka.brokers, warmUpMs: 1000, windowMs }
    const nodeArgs = flags.profile && isOurs(client) ? ['--cpu-prof'] : []
    const script = join(import.meta.dirname, row.copies ? 'measure-copy.mjs' : 'measure.mjs')
    const result = await runChild<Record<string, number>>(script, job, { nodeArgs, timeoutMs: 30_000 })
    const { records = 0, total = 0, wallMs = 0, cpuMs = 0, peakRssBytes = 0 } = result
    const inLog = Number((await kafka.endOffsets(topic)).reduce((sum, end) => sum + end))
    // A copier is stopped in the middle of its work, and transaction markers have offsets too.
    if (row.copies ? inLog < total : inLog !== total)
      throw new Error(`${client} counted ${total} records, and the log has ${inLog}`)
    return { rate: (records / wallMs) * 1000, cpuNs: (cpuMs * 1e6) / records, rssMb: peakRssBytes / 2 ** 20 }
  } finally {
    await kafka.deleteTopic(topic)
  }
}

async function sweep(row: Row): Promise<void> {
  for (const [client, candidates] of chosen(row).filter(([, candidates]) => candidates.length > 1)) {
    let best = 0
    for (const settings of candidates) {
      const { rate } = await measure(row, client, settings, 700)
      console.log(`${row.name} ${client} ${JSON.stringify(settings)}: ${compact(rate)}`)
      if (rate > best) tuning[`${row.name} ${client}`] = settings
      best = Math.max(best, rate)
    }
    writeFileSync(tuningFile, `${JSON.stringify(tuning, null, 2)}\n`)
  }
}

async function compare(row: Row): Promise<void> {
  const results = new Map(chosen(row).map(([client]) => [client, [] as Run[]]))
  // The clients take turns, so that a slow minute falls on all of them.
  for (let run = 0; run < runs; run++) {
    for (const [client, [first]] of chosen(row)) {
      results.get(client)!.push(await measure(row, client, tuning[`${row.name} ${client}`] ?? first!, 1000))
    }
  }
  const rateOf = (client: string): number => median(results.get(client)?.map(({ rate }) => rate) ?? [])
  const lines = Array.from(results, ([client, all]) => [
    client,
    compact(rateOf(client)),
    plusMinus(spread(all.map(({ rate }) => rate))),
    median(all.map(({ cpuNs }) => cpuNs)).toFixed(0),
    median(all.map(({ rssMb }) => rssMb)).toFixed(0),
  ])
  console.log(`\n${row.title}\n${table(['Client', 'Records/s', 'Spread', 'CPU ns/record', 'RSS MB'], lines)}`)
  const ratio = rateOf('odradek') / Math.max(...[...results.keys()].filter((name) => !isOurs(name)).map(rateOf))
  if (ratio > 0) console.log(`${ratio.toFixed(2)}x the best peer${row.target ? ` (target ${row.target}x)` : ''}`)
  const share = rateOf('odradek') / rateOf('odradek at least once')
  if (share > 0) console.log(`${share.toFixed(2)}x our own without exactlyOnce (target 0.8x)`)
}

try {
  if (chosenRows.some((row) => row?.copies)) await fillInput()
  // The broker's JIT must be warm before the first client that counts.
  if (!process.env.KAFKA_BROKERS) for (const row of rows.slice(0, 3)) await measure(row, 'odradek', {}, 3000)
  for (const row of chosenRows as Row[]) await (flags.sweep ? sweep(row) : compare(row))
} finally {
  await kafka.stop()
}
