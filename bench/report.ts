import { type MetricName, metrics } from './metrics.ts'
import { bestBaseline, type Cell, medianOf, missesOf, type Result, ratioOf, valuesOf } from './results.ts'
import { spread } from './shared/stats.ts'
import { plusMinus, table } from './shared/table.ts'

const headings: Record<string, string> = {
  matrix: 'Workloads',
  interfaces: 'Ways to read',
  costs: 'What features cost',
  threads: 'Without threads',
  http: 'Beside an HTTP server',
  shapes: 'Production shapes',
  limit: 'Beside Java, and the limit',
  latency: 'Latency',
  guest: 'Idling',
  ordering: 'Key ordering',
  cli: 'Command line',
  stall: 'Memory',
  growth: 'Growth',
  fresh: 'Freshly drawn shapes',
}

function figure(cell: Cell, name: MetricName): string {
  const value = medianOf(cell, name)
  return Number.isNaN(value) ? '' : metrics[name].format(value)
}

function figures(result: Result, cell: Cell): string[] {
  const values = valuesOf(cell, result.metrics[0])
  const [first = '', ...rest] = result.metrics.map((name) => figure(cell, name))
  return [cell.failure ? 'failed' : values.length > 1 ? `${first} ${plusMinus(spread(values))}` : first, ...rest]
}

function verdict(result: Result, cell: Cell): string[] {
  if (cell.role !== 'ours') return []
  const times = (ratio = Number.NaN): string =>
    Number.isNaN(ratio) ? '' : `${Number(ratio.toFixed(ratio < 10 ? 2 : 0))}x`
  const misses = missesOf(result, cell).map((name) => metrics[name].title)
  return [times(ratioOf(result, cell)), times(cell.target), misses.join(', ')]
}

const titles = (result: Result): string[] => result.metrics.map((name) => metrics[name].title)
const verdictTitles = ['Ratio', 'Target', 'Missed']

/** Every client of one row. */
export function detail(result: Result): string {
  const lines = result.cells.map((cell) => [cell.label, ...figures(result, cell), ...verdict(result, cell)])
  return `${result.title} (${result.name})\n${table(['Client', ...titles(result), ...verdictTitles], lines)}\n`
}

function summaryLines(result: Result): string[][] {
  const best = bestBaseline(result)
  const shown: MetricName[] = result.metrics.filter(
    (name, index) => index === 0 || ['main', 'p50', 'p99'].includes(name),
  )
  const rival = best ? `${best.label}: ${shown.map((name) => figure(best, name)).join(', ')}` : ''
  return result.cells
    .filter((cell) => cell.role !== 'baseline')
    .map((cell) => {
      const variant = cell.label.replace(/^odradek( |$)/, '')
      const title = variant ? `${result.title}: ${variant}` : result.title
      return [title, ...figures(result, cell), cell.role === 'ours' ? rival : '', verdict(result, cell)[0] ?? '']
    })
}

/** Markdown: a line for each of our entries beside its best baseline, and a table for each group. */
export function summary(results: readonly Result[]): string {
  const sections = new Map<string, Result[]>()
  for (const result of results) {
    const key = `${result.group} ${result.metrics.join()}`
    sections.set(key, [...(sections.get(key) ?? []), result])
  }
  let group = ''
  const blocks = [...sections.values()].map((section) => {
    const first = section[0] as Result
    const head = ['Workload', ...titles(first), 'Against', 'Ratio']
    const lines = section.flatMap(summaryLines)
    const used = (_: string, column: number): boolean => lines.some((line) => line[column])
    const heading = first.group === group ? '' : `### ${headings[first.group]}\n\n`
    group = first.group
    return (
      heading +
      table(
        head.filter(used),
        lines.map((line) => line.filter(used)),
      )
    )
  })
  return `${[...blocks, [...new Set(results.map((result) => result.machine))].join('  \n')].join('\n\n')}\n`
}
