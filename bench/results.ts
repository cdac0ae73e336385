import { advantage, type MetricName, metrics, type Sample } from './metrics.ts'
import type { Entry, Row } from './row.ts'
import { median } from './shared/stats.ts'

export interface Cell extends Pick<Entry, 'label' | 'role' | 'target'> {
  samples: Sample[]
  failure?: string
}

/** One interleaved run of one row. Ratios are never taken across two of these. */
export interface Result extends Pick<Row, 'name' | 'group' | 'title' | 'metrics' | 'limits'> {
  machine: string
  cells: Cell[]
}

export function valuesOf(cell: Cell, name: MetricName): number[] {
  return cell.failure ? [] : cell.samples.map(metrics[name].of)
}

export function medianOf(cell: Cell, name: MetricName): number {
  return median(valuesOf(cell, name))
}

export function bestBaseline(result: Result, name: MetricName = result.metrics[0]): Cell | undefined {
  return result.cells
    .filter((cell) => cell.role === 'baseline' && !cell.failure)
    .toSorted((a, b) => 1 - advantage(name, medianOf(a, name), medianOf(b, name)))[0]
}

/** How many times better than the best baseline a cell is; NaN if either is missing. */
export function ratioOf(result: Result, cell: Cell, name: MetricName = result.metrics[0]): number {
  const best = bestBaseline(result, name)
  return best ? advantage(name, medianOf(cell, name), medianOf(best, name)) : Number.NaN
}

/** The metrics in which one of our cells is short of its target or over a limit. */
export function missesOf(result: Result, cell: Cell): MetricName[] {
  return result.metrics.filter((name) => {
    const compared = name === result.metrics[0] || name === 'p99'
    if (compared && ratioOf(result, cell, name) < (cell.target ?? 0)) return true
    return medianOf(cell, name) > (result.limits?.[name] ?? Number.POSITIVE_INFINITY)
  })
}
