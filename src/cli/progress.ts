import { Consumer } from '../consumer/consumer.ts'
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

  /** An estimate, since compaction and transactions leave offsets without records. */
  #left(): number {
    let left = 0
    for (const { cursor, progress } of Consumer.engineOf(this.#consumer).ownership.partitions) {
      if (cursor.endOffset === undefined) return Infinity
      left += Math.max(0, Number(cursor.endOffset - (progress.delivered?.offset ?? 0n)))
    }
    return left
  }

  #draw(): void {
    const total = Math.min(this.#limit, this.#records + this.#left())
    const percent = Math.floor((100 * this.#records) / Math.max(1, total))
    // A line that wraps could not be erased.
    const line = `${percent}%  ${this.#totals()}`.slice(0, (process.stderr.columns || 80) - 1)
    process.stderr.write(`${CLEAR_LINE}${line}`)
    this.#visible = true
  }
}
