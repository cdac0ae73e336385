// What a member holds while it runs, and how it ends.
import type { Event, History, Traits } from '../history.ts'
import type { Judge, Verdict } from './judge.ts'

export class Resources implements Judge {
  readonly #history: History
  readonly #verdict: Verdict
  /** With the records of each partition that are with a handler, or wait to be tried again. */
  readonly #members = new Map<string, { traits: Traits; inHand: Map<string, Set<number>>; reported?: boolean }>()

  constructor(history: History, verdict: Verdict) {
    this.#history = history
    this.#verdict = verdict
  }

  see(event: Event): void {
    if (event.type === 'started') this.#members.set(event.member, { traits: event.traits, inHand: new Map() })
    const member = this.#members.get(event.member)
    if (!member) return
    const { traits, inHand } = member
    switch (event.type) {
      case 'begin':
        if (!inHand.has(event.partition)) inHand.set(event.partition, new Set())
        for (const { offset } of event.records) inHand.get(event.partition)?.add(offset)
        return
      case 'done':
        for (const { offset } of event.records) inHand.get(event.partition)?.delete(offset)
        return
      case 'skipped':
        return void inHand.get(event.partition)?.delete(event.offset)
      case 'sample': {
        const { brokers, batchBytes } = this.#history
        const reading = [...inHand.values()].filter(({ size }) => size > 0).length
        // One oversized batch for each broker, those in hand, and the one that is about to be.
        // While records in hand fill the budget, a quarter more is open to the other partitions.
        const bound = traits.maxBufferedBytes * (reading > 0 ? 1.25 : 1) + (brokers + reading + 1) * batchBytes
        if (event.bufferedBytes <= bound || member.reported) return
        member.reported = true
        return this.#verdict.report('budget', `holds ${event.bufferedBytes} bytes, and the bound is ${bound}`)
      }
      case 'closed':
        if (event.bufferedBytes !== 0) this.#verdict.report('leak', `closed with ${event.bufferedBytes} bytes buffered`)
        if (event.error) this.#verdict.report('fatal', `${event.error.code}: ${event.error.message}`)
        return
      default:
    }
  }
}
