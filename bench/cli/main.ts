// Times the command beside kcat, from start to exit: tsx bench/cli/main.ts [--runs N] [--node PATH] [ROW...]
import { execFile } from 'node:child_process'
import { existsSync, mkdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { parseArgs, promisify } from 'node:util'
import { shellWord } from '../../src/errors.ts'
import { obtainKafka, temporaryFolder } from '../../test/support/kafka/index.ts'
import { type Input, MATCH, MATCH_EVERY, writeInput } from './input.ts'

const { values: flags, positionals: wanted } = parseArgs({
  allowPositionals: true,
  options: {
    runs: { type: 'string', default: '5' },
    node: { type: 'string', default: process.execPath },
    // With KAFKA_BROKERS, a folder for the input files keeps them, and the topics, for the next time.
    keep: { type: 'string' },
  },
})

const INPUTS = {
  '100b': { lines: 10_000_000, lineBytes: 100 },
  '1kb': { lines: 1_000_000, lineBytes: 1000 },
  '100kb': { lines: 10_000, lineBytes: 100_000 },
} satisfies Record<string, Input>
/** The last one's only plain text is in most records, so those must all be decoded. */
const PATTERNS = { grep: MATCH, regex: 'order-A[0-9]+', 'hard-regex': 'order-[A-Z][0-9]+' }
const PARTITIONS = 6
const ODRADEK = `${shellWord(flags.node)} ${shellWord(join(import.meta.dirname, '../../dist/cli/main.js'))}`
const tuned = (...settings: string[]): string => `kcat -q ${settings.map((setting) => `-X ${setting}`).join(' ')}`
const KCAT_READS = tuned('queued.min.messages=10000000', 'queued.max.messages.kbytes=2000000', 'fetch.wait.max.ms=10')
const KCAT_WRITES = tuned('queue.buffering.max.messages=2000000', 'batch.num.messages=100000', 'linger.ms=10')

const rows = Object.entries(INPUTS).flatMap(([size, input]) =>
  (['dump', 'grep', 'regex', 'hard-regex', 'produce'] as const).map((job) => ({
    name: `${job}-${size}`,
    job,
    size,
    input,
  })),
)
const unknown = wanted.find((name) => !rows.some((row) => row.name === name))
if (unknown) throw new Error(`The rows are ${rows.map(({ name }) => name).join(', ')}`)

const kafka = await obtainKafka({ tuned: true })
const scratch = temporaryFolder()
const folder = flags.keep ?? scratch.path
const place = (topic: string): string => `-b ${shellWord(kafka.brokers)} -t ${topic}`
const createTopic = (topic: string): Promise<void> =>
  kafka.createTopic(topic, { partitions: PARTITIONS, config: { 'file.delete.delay.ms': '0' } })
const sizeOf = async (topic: string): Promise<number> => Number((await kafka.endOffsets(topic)).reduce((a, b) => a + b))

async function timed(command: string): Promise<{ ms: number; output: string }> {
  const startedAt = performance.now()
  const { stdout } = await promisify(execFile)('bash', ['-o', 'pipefail', '-c', command], {
    env: { ...process.env, LC_ALL: 'C' },
  })
  return { ms: performance.now() - startedAt, output: stdout.trim().split(/\s+/).join(' ') }
}

/** Each contender gives its time, having checked its result. */
async function contenders({ job, size, input }: (typeof rows)[number]): Promise<(() => Promise<number>)[]> {
  const file = join(folder, `${size}.jsonl`)
  if (!existsSync(file)) writeInput(file, input)
  if (job === 'produce') {
    return [`${ODRADEK} produce`, `${KCAT_WRITES} -P -l`].map((command) => async () => {
      const topic = `odradek-bench-cli-${Date.now()}`
      await createTopic(topic)
      const { ms } = await timed(`${command} ${place(topic)} ${shellWord(file)}`)
      const written = await sizeOf(topic)
      await kafka.deleteTopic(topic)
      if (written !== input.lines) throw new Error(`${command} wrote ${written} of ${input.lines} records`)
      return ms
    })
  }
  const topic = `odradek-bench-cli-${size}`
  if (!(await kafka.describeTopic(topic).catch(() => undefined))) {
    await createTopic(topic)
    await timed(`${KCAT_WRITES} -P -l ${place(topic)} ${shellWord(file)}`)
  }
  const [ours, theirs] = [`${ODRADEK} consume ${place(topic)} --until end`, `${KCAT_READS} -C -e ${place(topic)}`]
  const pattern = job === 'dump' ? undefined : shellWord(PATTERNS[job])
  const lines = pattern ? input.lines / MATCH_EVERY : input.lines
  return (pattern ? [`${ours} --grep ${pattern}`, `${theirs} | grep -E ${pattern}`] : [ours, theirs]).map(
    (command) => async () => {
      const { ms, output } = await timed(`${command} | wc -lc`)
      if (output !== `${lines} ${lines * (input.lineBytes + 1)}`) throw new Error(`${command} printed ${output}`)
      return ms
    },
  )
}

function summary(times: number[]): { median: number; text: string } {
  const sorted = times.toSorted((a, b) => a - b).map(Math.round)
  const median = sorted[sorted.length >> 1] ?? Number.NaN
  return { median, text: `${median} ms (${sorted[0]}-${sorted.at(-1)})` }
}

try {
  mkdirSync(folder, { recursive: true })
  console.log('| 1 GB | odradek | kcat | Ratio |\n|---|--:|--:|--:|')
  const chosen = rows.filter(({ name }) => wanted.length === 0 || wanted.includes(name))
  for (const [index, row] of chosen.entries()) {
    const runs = await contenders(row)
    const times = runs.map((): number[] => [])
    // They take turns, and the first round only warms the broker and the page cache.
    for (let round = 0; round <= Number(flags.runs); round++) {
      for (const [which, run] of runs.entries()) times[which]?.push(await run())
    }
    const [ours, theirs] = times.map((all) => summary(all.slice(1)))
    if (ours && theirs)
      console.log(`| ${row.name} | ${ours.text} | ${theirs.text} | ${(theirs.median / ours.median).toFixed(2)}x |`)
    if (flags.keep || chosen[index + 1]?.size === row.size) continue
    rmSync(join(folder, `${row.size}.jsonl`))
    await kafka.deleteTopic(`odradek-bench-cli-${row.size}`).catch(() => {})
  }
} finally {
  await scratch.remove()
  await kafka.stop()
}
