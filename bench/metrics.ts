import { compact } from './shared/table.ts'

/** What one run reports. Each measure fills in the fields that it has. */
export type Sample = Record<'records' | 'wallMs' | 'cpuMs' | 'mainMs' | 'peakRssBytes', number> &
  Record<'loopDelayMs' | 'p50Ms' | 'p99Ms' | 'lateGrowthBytes', number>

export interface Metric {
  title: string
  of(sample: Sample): number
  format(value: number): string
  higherIsBetter?: boolean
}

const ms = (value: number): string => `${value.toFixed(value < 1 ? 2 : value < 100 ? 1 : 0)} ms`
const megabytes = (value: number): string => `${Math.round(value)} MB`
const nanoseconds = (value: number): string => (value < 999.5 ? `${compact(value)} ns` : `${compact(value / 1000)} µs`)

export const metrics = {
  rate: { title: 'Records/s', of: (s) => (1000 * s.records) / s.wallMs, format: compact, higherIsBetter: true },
  cpu: { title: 'CPU/record', of: (s) => (1e6 * s.cpuMs) / s.records, format: nanoseconds },
  main: { title: 'Main thread/record', of: (s) => (1e6 * s.mainMs) / s.records, format: nanoseconds },
  rss: { title: 'Peak RSS', of: (s) => s.peakRssBytes / 1e6, format: megabytes },
  lateGrowth: { title: 'Late growth', of: (s) => s.lateGrowthBytes / 1e6, format: megabytes },
  loop: { title: 'Loop p99', of: (s) => s.loopDelayMs, format: ms },
  p50: { title: 'p50', of: (s) => s.p50Ms, format: ms },
  p99: { title: 'p99', of: (s) => s.p99Ms, format: ms },
  time: { title: 'Time', of: (s) => s.wallMs, format: ms },
  load: { title: 'CPU', of: (s) => (100 * s.cpuMs) / s.wallMs, format: (value) => `${value.toFixed(2)}%` },
} satisfies Record<string, Metric>

export type MetricName = keyof typeof metrics

/** How many times better `value` is than `other`. */
export function advantage(name: MetricName, value: number, other: number): number {
  const metric: Metric = metrics[name]
  return metric.higherIsBetter ? value / other : other / value
}
