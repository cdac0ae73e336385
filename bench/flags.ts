import { parseArgs } from 'node:util'
import { clients } from './clients.ts'
import type { Entry, Row } from './row.ts'
import { rows } from './rows.ts'
import { isBehind } from './sweep.ts'

const groups = [...new Set(rows.map((row) => row.group))].map(
  (group) => `  ${group}: ${rows.flatMap((row) => (row.group === group ? row.name : [])).join(' ')}`,
)

const usage = `Usage: npm run bench -- [flags]

  --rows a,b       Rows or groups (default: all; "none" only redraws from --json)
  --clients a,b    Only these: ${Object.keys(clients).join(' ')}
  --all-peers      Also the peers that the sweep found under half as fast as the best
  --near-peers     Only the peers that it found within a fifth of the best
  --runs N         Runs per client (default 5)
  --seconds N      Stop a read that has not ended by then (default 3)
  --sweep          First find each peer's best settings, and store them in bench/tuning.json
  --seed N         Repeat a draw of the fresh rows
  --node20 PATH    The Node 20 binary for the node20 row
  --json FILE      Add the results to this file, replacing rows that were run again
  --markdown FILE  Write the summary tables
  --chart FILE     Draw the matrix as an SVG
  --profile        Write a .cpuprofile of each Odradek entry's timed window
  --fill           Only write the topics. They are kept and reused if KAFKA_BROKERS is set

Groups and their rows:
${groups.join('\n')}
  fresh: fresh-1 fresh-2 fresh-3`

function refuse(problem: string): never {
  console.error(`${problem}\n\n${usage}`)
  process.exit(2)
}

function wholeNumber(flag: string, text: string): number {
  return /^\d+$/.test(text) ? Number(text) : refuse(`--${flag} takes a whole number, not "${text}"`)
}

function read() {
  const text = { type: 'string' } as const
  const flag = { type: 'boolean', default: false } as const
  const options = {
    ...{
      rows: text,
      clients: text,
      runs: text,
      seconds: text,
      seed: text,
      node20: text,
      json: text,
      markdown: text,
      chart: text,
    },
    ...{ 'all-peers': flag, 'near-peers': flag, sweep: flag, profile: flag, fill: flag, help: flag },
  }
  try {
    return parseArgs({ options }).values
  } catch (error) {
    return refuse((error as Error).message)
  }
}

export function parseFlags() {
  const values = read()
  if (values.help) {
    console.log(usage)
    process.exit(0)
  }
  const chosenClients = values.clients?.split(',')
  for (const name of chosenClients ?? []) if (!(name in clients)) refuse(`There is no client "${name}"`)
  return {
    ...values,
    rows: values.rows?.split(','),
    clients: chosenClients,
    runs: wholeNumber('runs', values.runs ?? '5'),
    seconds: wholeNumber('seconds', values.seconds ?? '3'),
    seed: values.seed === undefined ? undefined : wholeNumber('seed', values.seed),
  }
}

export type Flags = ReturnType<typeof parseFlags>

export function selectRows(all: readonly Row[], { rows: names }: Flags): Row[] {
  const matches = (row: Row, name: string): boolean => row.name === name || row.group === name
  for (const name of names ?? []) {
    if (name !== 'none' && !all.some((row) => matches(row, name))) refuse(`There is no row or group "${name}"`)
  }
  return all.filter((row) => names?.some((name) => matches(row, name)) ?? true)
}

export function selectEntries(row: Row, flags: Flags): Entry[] {
  const times = flags['near-peers'] ? 1.25 : 2
  return row.entries.filter((entry) => {
    if (flags.clients) return flags.clients.includes(entry.client)
    return flags['all-peers'] || flags.sweep || entry.role !== 'baseline' || !isBehind(row, entry, times)
  })
}
