import { CLEAR_LINE } from '../messages.ts'
import { counted } from './words.ts'

const REDRAW_MS = 250

/** A line on standard error that says how far long work has come. It shows only on a terminal. */
export class Progress {
  readonly isShown: boolean
  /** How much is done, from 0 to 1, if that is known. */
  fraction: () => number | undefined = () => undefined
  /** Follows the totals. */
  note: () => string = () => ''
  readonly #label: string
  readonly #startedAt = performance.now()
  readonly #timer: NodeJS.Timeout | undefined
  #records = 0
  #bytes = 0
  #visible = false

  constructor(quiet: boolean | undefined, label = '') {
    this.isShown = process.stderr.isTTY && !quiet
    this.#label = label && `${label}  `
    this.#timer = this.isShown ? setInterval(() => this.#draw(), REDRAW_MS).unref() : undefined
  }

  get records(): number {
    return this.#records
  }

  add(records: number, bytes = 0): void {
    this.#records += records
    this.#bytes += bytes
  }

  clear(): void {
    if (this.#visible) process.stderr.write(CLEAR_LINE)
    this.#visible = false
  }

  /** With `summary`, the totals stay on the screen. */
  end(summary = false): void {
    clearInterval(this.#timer)
    this.clear()
    const seconds = (performance.now() - this.#startedAt) / 1000
    if (summary && this.isShown) process.stderr.write(`${this.#label}${this.#totals()} in ${seconds.toFixed(1)} s\n`)
  }

  #totals(): string {
    const size = this.#bytes < 1e6 ? `${this.#bytes.toLocaleString('en-US')} B` : `${(this.#bytes / 1e6).toFixed(1)} MB`
    return `${counted(this.#records, 'record')}${this.#bytes > 0 ? `, ${size}` : ''}${this.note()}`
  }

  #draw(): void {
    const fraction = this.fraction()
    const percent = fraction === undefined ? '' : `${Math.floor(100 * Math.min(1, fraction))}%  `
    // A line that wraps could not be erased.
    const line = `${this.#label}${percent}${this.#totals()}`.slice(0, (process.stderr.columns || 80) - 1)
    process.stderr.write(`${CLEAR_LINE}${line}`)
    this.#visible = true
  }
}
