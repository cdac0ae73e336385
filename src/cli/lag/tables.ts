import type { GroupPartitionLag } from '../../admin/index.ts'
import { type Cell, table } from '../terminal/table.ts'
import { duration } from '../terminal/words.ts'
import { trendLine } from './trend.ts'

export interface WatchedLag extends GroupPartitionLag {
  /** Of the oldest unread record. */
  ageMs: number | null
  /** Offsets committed a second. */
  rate: number | null
  catchUpMs: number | null
  /** The last few lags, oldest first. */
  trend: number[]
}

const TITLES = ['TOPIC', '>PARTITION', 'OWNER', '>COMMITTED', '>END', '>LAG']
/** Member ids end in a UUID, which would leave a watch no room for its other columns. */
const UUID_TAIL = /(?<=[\da-f]{8})(-[\da-f]{4}){3}-[\da-f]{12}$/

function ownerOf({ owner }: GroupPartitionLag): string | null {
  return owner && (owner.instanceId ?? owner.memberId)
}

function cells(row: GroupPartitionLag, owner = ownerOf(row)): Cell[] {
  return [row.topic, row.partition, owner, row.committed, row.end, row.lag]
}

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0)
}

function totalCells(rows: readonly GroupPartitionLag[]): Cell[] {
  return ['TOTAL', '', '', '', '', sum(rows.map(({ lag }) => lag))]
}

export function lagTable(rows: readonly GroupPartitionLag[]): string {
  return table(TITLES, [...rows.map((row) => cells(row)), totalCells(rows)])
}

export function watchTable(rows: readonly WatchedLag[]): string {
  const pace = ({
    ageMs,
    rate,
    catchUpMs,
    trend,
  }: Pick<WatchedLag, 'ageMs' | 'rate' | 'catchUpMs' | 'trend'>): Cell[] => [
    ageMs === null ? null : duration(ageMs),
    rate === null ? null : `${rate.toFixed(rate > 0 && rate < 10 ? 1 : 0)}/s`,
    catchUpMs === null ? null : duration(catchUpMs),
    trendLine(trend),
  ]
  const known = (name: 'ageMs' | 'rate' | 'catchUpMs'): number[] => rows.flatMap((row) => row[name] ?? [])
  const highest = (values: number[]): number | null =>
    values.length > 0 ? values.reduce((a, b) => Math.max(a, b)) : null
  const length = rows.reduce((least, { trend }) => Math.min(least, trend.length), Infinity)
  const total = pace({
    ageMs: highest(known('ageMs')),
    rate: known('rate').length > 0 ? sum(known('rate')) : null,
    // A group has caught up when its slowest partition has.
    catchUpMs: known('catchUpMs').length === rows.length ? highest(known('catchUpMs')) : null,
    trend: Array.from({ length }, (_, index) => sum(rows.map(({ trend }) => trend.at(index - length) ?? 0))),
  })
  const body = rows.map((row) => [...cells(row, ownerOf(row)?.replace(UUID_TAIL, '') ?? null), ...pace(row)])
  return table([...TITLES, '>AGE', '>RATE', '>CATCH-UP', 'TREND'], [...body, [...totalCells(rows), ...total]])
}
