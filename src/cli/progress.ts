import type { Consumer } from '../consumer/consumer.ts'
import { portOf } from '../consumer/port.ts'
import { CLEAR_LINE } from './messages.ts'

const REDRAW_MS = 250

/** A line on the terminal that says how far a bounded read has come. */
export class Progress {
  readonly #consumer: Consumer
  readonly #limit: number
  readonly #startedAt = performance.now()
  readonly #timer = setInterval(() => this.#draw(), REDRAW_MS)
  #records = 0
  #bytes = 0
  #visible = false

  constructor(consumer: Consumer, limit: number) {
    this.#consumer = consumer
    this.#limit = limit
  }

  add(records: number, bytes: number): void {
    this.#records += records
    this.#bytes += bytes
  }

  clear(): void {
    if (this.#visible) process.stderr.write(CLEAR_LINE)
    this.#visible = false
  }

  /** With `summary`, the totals stay on the screen. */
  end(summary: boolean): void {
    clearInterval(this.#timer)
    this.clear()
    const seconds = (performance.now() - this.#startedAt) / 1000
    if (summary) process.stderr.write(`${this.#totals()} in ${seconds.toFixed(1)} s\n`)
  }

  #totals(): string {
    const size = this.#bytes < 1e6 ? `${this.#bytes.toLocaleString('en-US')} B` : `${(this.#bytes / 1e6).toFixed(1)} MB`
    return `${this.#records.toLocaleString('en-US')} ${this.#records === 1 ? 'record' : 'records'}, ${size}`
  }

  #draw(): void {
    // An estimate, since compaction and transactions leave offsets without records.
    const total = Math.min(this.#limit, this.#records + portOf(this.#consumer).remaining())
    const percent = Math.floor((100 * this.#records) / Math.max(1, total))
    // A line that wraps could not be erased.
    const line = `${percent}%  ${this.#totals()}`.slice(0, (process.stderr.columns || 80) - 1)
    process.stderr.write(`${CLEAR_LINE}${line}`)
    this.#visible = true
  }
}
