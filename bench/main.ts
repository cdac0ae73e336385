import { randomInt } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { availableParallelism, cpus } from 'node:os'
import { chart } from './chart.ts'
import { Clusters } from './clusters.ts'
import { parseFlags, selectEntries, selectRows } from './flags.ts'
import { freshRows } from './fresh.ts'
import { detail, summary } from './report.ts'
import type { Cell, Result } from './results.ts'
import type { Entry, Row } from './row.ts'
import { rows } from './rows.ts'
import { Runner } from './runner.ts'
import { installPeers } from './shared/peers.ts'
import { settingsFor, sweep } from './sweep.ts'

const flags = parseFlags()
const allRows = [...rows, ...freshRows(flags.seed ?? randomInt(1_000_000))]
const chosen = selectRows(allRows, flags)
const earlier: Result[] = flags.json && existsSync(flags.json) ? JSON.parse(readFileSync(flags.json, 'utf8')) : []
const results = new Map(earlier.map((result) => [result.name, result]))
const ordered = (): Result[] => allRows.flatMap((row) => results.get(row.name) ?? [])

function fail(what: string, error: unknown): string {
  const message = error instanceof Error ? error.message : String(error)
  console.error(`${what} failed: ${message}`)
  process.exitCode = 1
  return message
}

const timing = { measureMs: flags.seconds * 1000 }

async function measure(row: Row, entries: readonly Entry[], runner: Runner): Promise<Result> {
  const cells = entries.map(({ label, role, target }): Cell => ({ label, role, target, samples: [] }))
  for (let run = 0; run < Math.min(flags.runs, row.maxRuns ?? flags.runs); run++) {
    for (const [index, entry] of entries.entries()) {
      const cell = cells[index] as Cell
      try {
        if (!cell.failure) cell.samples.push(await runner.run(entry, settingsFor(row, entry), timing))
      } catch (error) {
        cell.failure = fail(`${row.name}, ${entry.label}`, error)
      }
    }
  }
  const machine = `Node ${runner.nodeVersion} on ${availableParallelism()} cores of ${cpus()[0]?.model}`
  return {
    name: row.name,
    group: row.group,
    title: row.title,
    metrics: row.metrics,
    limits: row.limits,
    machine,
    cells,
  }
}

async function runRow(row: Row, clusters: Clusters): Promise<void> {
  const node = row.node20 ? flags.node20 : process.execPath
  if (!node) return console.error(`Skipping ${row.name}: give --node20 PATH`)
  const candidates = selectEntries(row, flags)
  if (candidates.length === 0) return
  const runner = new Runner(row, await clusters.get(row.cluster), node, flags.profile)
  const entries = candidates.filter((entry) => {
    const reason = runner.whyNot(entry)
    if (reason) console.error(`${row.name}: leaving out ${entry.label}, as ${reason}`)
    return !reason
  })
  try {
    await runner.fill(entries)
    if (flags.fill) return
    await runner.warm()
    if (flags.sweep && (row.once || !row.tunedAs)) {
      for (const entry of entries) await sweep(row, entry, runner).catch((error) => fail(entry.label, error))
    }
    if (flags.runs === 0) return
    const result = await measure(row, entries, runner)
    console.log(detail(result))
    results.set(row.name, result)
    if (flags.json) writeFileSync(flags.json, `${JSON.stringify(ordered())}\n`)
  } finally {
    await runner.close()
  }
}

installPeers()
const clusters = new Clusters()
try {
  for (const row of chosen) await runRow(row, clusters).catch((error) => fail(row.name, error))
} finally {
  await clusters.stop()
}
if (results.size > 1 && !flags.clients) console.log(summary(ordered()))
if (flags.markdown) writeFileSync(flags.markdown, summary(ordered()))
if (flags.chart) writeFileSync(flags.chart, chart(ordered()))
