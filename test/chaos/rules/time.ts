// With healthy brokers, a stop or a handover ends within the longest running handler and a few seconds.
import type { Event, History } from '../history.ts'
import type { Judge, Verdict } from './judge.ts'

/** A second's drain, a heartbeat, the hooks, and the round trips for a commit and a join. */
const FEW_SECONDS_MS = 5000

interface Call {
  member: string
  from: number
  to: number
}

export class Time implements Judge {
  readonly #history: History
  readonly #verdict: Verdict
  readonly #calls: Call[] = []
  readonly #running = new Map<string, Call[]>()
  readonly #stoppingAt = new Map<string, number>()
  readonly #rebalancing = new Set<string>()
  /** A rebalance starts over when a member comes or goes. */
  #changedAt = 0

  constructor(history: History, verdict: Verdict) {
    this.#history = history
    this.#verdict = verdict
  }

  see(event: Event): void {
    if (!this.#history.calm) return
    const { member, at } = event
    switch (event.type) {
      case 'begin':
      case 'done':
      case 'threw': {
        const key = `${member} ${event.records[0]?.id}`
        const running = this.#running.get(key) ?? []
        this.#running.set(key, running)
        if (event.type !== 'begin') return void Object.assign(running.shift() ?? {}, { to: at })
        running.push({ member, from: at, to: Infinity })
        return void this.#calls.push(running.at(-1)!)
      }
      case 'stopping':
        if (!this.#stoppingAt.has(member)) this.#stoppingAt.set(member, at)
        return
      case 'closed':
        this.#expectEnd('the stop', this.#stoppingAt.get(member) ?? at, at, 0, member)
        this.#changedAt = at
        return
      case 'rebalancing':
        this.#rebalancing.add(member)
        this.#changedAt = at
        return
      case 'assigned':
        if (!this.#rebalancing.delete(member)) return
        return this.#expectEnd('the handover', this.#changedAt, at, this.#history.absenceMs ?? 0)
      default:
    }
  }

  #expectEnd(what: string, from: number, to: number, graceMs: number, member?: string): void {
    if (to - from <= FEW_SECONDS_MS + graceMs) return
    const calls = this.#calls.filter((call) => call.to >= from && call.member === (member ?? call.member))
    const longest = calls.reduce((most, call) => Math.max(most, Math.min(call.to, to) - call.from), 0)
    if (to - from <= longest + FEW_SECONDS_MS + graceMs) return
    this.#verdict.report('time', `${what} took ${to - from} ms, and the longest handler ${longest} ms`)
  }
}
