// A share group has no order, owner or commit. Each record is done at least once, and accepted only then.
import type { Event, History, Written } from '../history.ts'
import type { Judge, Verdict } from './judge.ts'

type Entry = Written & { finished?: boolean; accepted?: boolean; holders: number }

export class ShareDelivery implements Judge {
  readonly #history: History
  readonly #verdict: Verdict
  readonly #aborted: Set<number>
  readonly #entries = new Map<string, Entry>()

  constructor(history: History, verdict: Verdict) {
    this.#history = history
    this.#verdict = verdict
    this.#aborted = new Set(history.aborted)
    for (const record of history.written) {
      this.#entries.set(`${record.partition}@${record.offset}`, { ...record, holders: 0 })
    }
  }

  see(event: Event): void {
    switch (event.type) {
      case 'begin':
        return event.records.forEach(({ offset, id }) => this.#begin(`${event.partition}@${offset}`, id))
      case 'done':
      case 'threw':
        for (const { offset } of event.records) {
          const entry = this.#entries.get(`${event.partition}@${offset}`)
          if (entry)
            Object.assign(entry, { holders: entry.holders - 1, finished: entry.finished || event.type === 'done' })
        }
        return
      case 'skipped':
        return void Object.assign(this.#entries.get(`${event.partition}@${event.offset}`) ?? {}, { finished: true })
      case 'accepted':
        for (const offset of event.offsets) {
          const entry = this.#entries.get(`${event.partition}@${offset}`)
          if (!entry || entry.finished) continue
          return this.#verdict.report('commit', `${event.partition}@${offset} is accepted, and not done`)
        }
        return
      default:
    }
  }

  conclude(): void {
    const lost = [...this.#entries].filter(([, { finished }]) => !finished)
    if (lost[0]) this.#verdict.report('lost', `${lost.length} records were never done, from ${lost[0][0]}`)
  }

  #begin(name: string, id: number): void {
    const verdict = this.#verdict
    const entry = this.#entries.get(name)
    if (this.#aborted.has(id)) return verdict.report('aborted', `got ${name}, of an aborted transaction`)
    if (entry?.id !== id) return verdict.report('value', `got ${id} at ${name}, which holds ${entry?.id ?? 'nothing'}`)
    if (entry.finished) verdict.counts.repeats++
    // Any failure can cost a lock or an acknowledgement.
    if (this.#history.calm && entry.finished) verdict.report('duplicate', `got ${name}, which is done`)
    if (this.#history.calm && entry.holders > 0) verdict.report('owner', `got ${name}, which a handler has`)
    entry.holders++
  }
}
