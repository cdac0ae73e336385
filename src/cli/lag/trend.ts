/** Members commit every five seconds by default, so a rate must span several commits. */
const WINDOW_MS = 30_000
const BARS = '▁▂▃▄▅▆▇█'
const BARS_SHOWN = 12

export interface Sample {
  atMs: number
  committed: number | null
  lag: number
}

/** How one partition's commit and lag have moved lately. */
export class Trend {
  #samples: Sample[] = []

  add(sample: Sample): void {
    const { committed = null } = this.#samples.at(-1) ?? {}
    // After a first commit or a reset, the earlier figures say nothing about the pace.
    if ((committed === null) !== (sample.committed === null) || (sample.committed ?? 0) < (committed ?? 0)) {
      this.#samples = []
    }
    this.#samples = [...this.#samples.filter(({ atMs }) => sample.atMs - atMs <= WINDOW_MS), sample]
  }

  /** Offsets committed a second. Null until there are two samples. */
  get rate(): number | null {
    return this.#perSecond(({ committed }) => committed ?? 0)
  }

  /** By how much the lag falls in a second. */
  get gain(): number | null {
    return this.#perSecond(({ lag }) => -lag)
  }

  /** Oldest first. */
  get lags(): number[] {
    return this.#samples.slice(-BARS_SHOWN).map(({ lag }) => lag)
  }

  #perSecond(figure: (sample: Sample) => number): number | null {
    const [first, last] = [this.#samples[0], this.#samples.at(-1)]
    if (!first || !last || first.atMs === last.atMs) return null
    return (1000 * (figure(last) - figure(first))) / (last.atMs - first.atMs)
  }
}

/** Null while the lag is not falling. */
export function catchUpMs(lag: number, gain: number | null): number | null {
  if (lag === 0) return 0
  return gain !== null && gain > 0 ? Math.round((1000 * lag) / gain) : null
}

/** From the lowest value to the highest, so that a slow change in a large lag shows. */
export function trendLine(values: readonly number[]): string {
  const lowest = Math.min(...values)
  const span = Math.max(...values) - lowest || 1
  return values.map((value) => BARS[Math.round(((value - lowest) / span) * (BARS.length - 1))]).join('')
}
