import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { clientOf, type Settings } from './clients.ts'
import { advantage, metrics } from './metrics.ts'
import type { Entry, Row } from './row.ts'
import type { Runner } from './runner.ts'

/** Settings, and the row's first metric under them. */
type Found = { score: number; settings: Settings }
/** By row and client. Settings without a score are where the next sweep starts, and never leave a peer out. */
type Tuning = Record<string, Record<string, Partial<Found>>>

const file = join(import.meta.dirname, 'tuning.json')
const tuning: Tuning = JSON.parse(readFileSync(file, 'utf8'))

/** A step must win by this much, so that noise does not steer. */
const MIN_GAIN = 1.02
/** Steps without a gain before a direction is given up. */
const PATIENCE = 2
/** No setting closes a gap this wide, so a peer that starts so far behind is not swept. */
const HOPELESS = 2.5
const SHORT_RUN = { warmMs: 300, warmRecords: Number.MAX_SAFE_INTEGER, measureMs: 600 }

function tuningOf(row: Row): Tuning[string] {
  return tuning[row.name] ?? tuning[row.tunedAs ?? ''] ?? {}
}

export function settingsFor(row: Row, { client }: Entry): Settings {
  return { ...clientOf(client).start, ...tuningOf(row)[client]?.settings }
}

export function trailsBy(row: Row, score: number, times: number): boolean {
  return row.entries.some(({ client, role }) => {
    const rival = role === 'baseline' ? tuningOf(row)[client]?.score : undefined
    return rival !== undefined && advantage(row.metrics[0], rival, score) > times
  })
}

/** Whether the sweep found another peer to be more than so many `times` as good as this one in this row. */
export function isBehind(row: Row, { client }: Entry, times: number): boolean {
  const own = tuningOf(row)[client]?.score
  return own !== undefined && !row.once && trailsBy(row, own, times)
}

/** Walks each setting both ways from the best so far, and stores the best found. */
export async function sweep(row: Row, entry: Entry, runner: Runner): Promise<void> {
  const { axes } = clientOf(entry.client)
  if (!axes) return
  const name = row.metrics[0]
  const attempt = async (settings: Settings): Promise<Found> => {
    const score = metrics[name].of(await runner.run(entry, settings, SHORT_RUN))
    console.error(`${row.name} ${entry.client} ${JSON.stringify(settings)}: ${metrics[name].format(score)}`)
    return { score: Number(score.toPrecision(3)), settings }
  }
  // One lucky run must not decide.
  const confirm = async ({ score, settings }: Found): Promise<Found> => ({
    score: Number(((score + (await attempt(settings)).score) / 2).toPrecision(3)),
    settings,
  })
  const beats = (tried: Found, best: Found): boolean => advantage(name, tried.score, best.score) > MIN_GAIN

  let best = await attempt(settingsFor(row, entry))
  const worthSweeping = !trailsBy(row, best.score, HOPELESS)
  if (worthSweeping) best = await confirm(best)
  for (const [axis, values] of Object.entries(worthSweeping ? axes : {})) {
    const start = values.indexOf(best.settings[axis])
    for (const step of [-1, 1]) {
      for (let at = start + step, misses = 0; at in values && misses < PATIENCE; at += step) {
        const settings = { ...best.settings, [axis]: values[at] }
        // A limit on the whole fetch that the partitions' own limits cannot reach changes nothing.
        if (
          axis === 'fetchKb' &&
          at < start &&
          Number(values[at]) >= Number(settings.partitionKb) * row.data.partitions
        )
          continue
        let tried = await attempt(settings)
        if (beats(tried, best)) tried = await confirm(tried)
        const gained = beats(tried, best)
        misses = gained ? 0 : misses + 1
        if (gained) best = tried
      }
    }
  }
  remember(row, entry, best)
}

export function remember(row: Row, { client }: Entry, best: Found): void {
  tuning[row.name] = { ...tuningOf(row), [client]: best }
  const kept = Object.entries(tuning).filter(([rowName]) => !rowName.startsWith('fresh'))
  const lines = kept.map(([rowName, found]) => {
    const cells = Object.entries(found).map(([client, result]) => `    "${client}": ${JSON.stringify(result)}`)
    return `  "${rowName}": {\n${cells.join(',\n')}\n  }`
  })
  writeFileSync(file, `{\n${lines.join(',\n')}\n}\n`)
}
