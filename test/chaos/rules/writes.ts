// What members write: through a `Producer` of their own, and from handlers.
import type { Event, History, Output } from '../history.ts'
import type { Judge, Verdict } from './judge.ts'

/** The one rejection that leaves open whether the record is in the log. */
const IN_DOUBT = 'SEND_OUTCOME_UNKNOWN'

export class Writes implements Judge {
  readonly #history: History
  readonly #verdict: Verdict
  readonly #inLog = new Map<string, Output>()
  readonly #unsettled = new Map<string, Set<number>>()
  readonly #skipped = new Set<string>()

  constructor(history: History, verdict: Verdict) {
    this.#history = history
    this.#verdict = verdict
    const last = new Map<string, number>()
    for (const record of history.sent ?? []) {
      const { member, partition, offset, id } = record
      const lane = `${member} ${partition}`
      const name = `record ${id} of ${member}, at ${partition}@${offset},`
      if (this.#inLog.has(`${member} ${id}`)) verdict.report('send', `${name} is in the log twice`)
      else if (id < (last.get(lane) ?? -1)) verdict.report('send', `${name} follows its record ${last.get(lane)}`)
      this.#inLog.set(`${member} ${id}`, record)
      last.set(lane, id)
    }
  }

  see(event: Event): void {
    const { member } = event
    const verdict = this.#verdict
    switch (event.type) {
      case 'sent':
        if (!this.#unsettled.has(member)) this.#unsettled.set(member, new Set())
        return event.ids.forEach((id) => this.#unsettled.get(member)?.add(id))
      case 'acknowledged':
        for (const { id, offset } of event.records) {
          const found = this.#inLog.get(`${member} ${id}`)
          this.#unsettled.get(member)?.delete(id)
          verdict.counts.sends++
          // A broker that has forgotten where it put a batch answers its retry with no offset.
          if (found?.partition === event.partition && (found.offset === offset || offset === -1)) continue
          const where = found ? `at ${found.partition}@${found.offset}` : 'not in the log'
          verdict.report('send', `record ${id} was acknowledged at ${event.partition}@${offset}, and is ${where}`)
        }
        return
      case 'rejected':
        this.#unsettled.get(member)?.delete(event.id)
        if (this.#history.calm) verdict.report('send', `nothing failed, and record ${event.id} got ${event.code}`)
        if (event.code === IN_DOUBT || !this.#inLog.has(`${member} ${event.id}`)) return
        return verdict.report('send', `record ${event.id} got ${event.code}, and is in the log`)
      case 'producer closed':
        if (this.#unsettled.get(member)?.size) verdict.report('send', 'closed with sends unsettled')
        return
      case 'skipped':
        // A dead letter may yet be aborted.
        if (event.id === undefined) this.#skipped.add(`${event.partition}@${event.offset}`)
        return
      default:
    }
  }

  conclude(): void {
    const { outputs, letters = [], written, events } = this.#history
    if (!outputs) return
    const exactly = events.every((event) => event.type !== 'started' || event.traits.writes === 'exactlyOnce')
    const inputs = new Map(written.map((record) => [record.id, record]))
    const seen = new Set<number>()
    const reached = new Map<string, number>()
    const ordered = events.every((event) => event.type !== 'started' || event.traits.ordering !== 'none')
    this.#verdict.counts.outputs = outputs.length
    for (const { id, partition, offset } of outputs) {
      const input = inputs.get(id)
      const name = `the output at ${partition}@${offset}`
      if (!input) this.#verdict.report('output', `${name} has no input`)
      else if (exactly && seen.has(id)) this.#verdict.report('output', `${name} is the second for record ${id}`)
      else if (exactly && ordered && input.key !== null) {
        const lane = `${input.partition} ${input.key}`
        if (input.offset < (reached.get(lane) ?? -1))
          this.#verdict.report('output', `${name} is out of its key's order`)
        reached.set(lane, input.offset)
      }
      seen.add(id)
    }
    for (const id of letters) {
      if (exactly && seen.has(id))
        this.#verdict.report('output', `record ${id} has a dead letter, and another or an output`)
      seen.add(id)
    }
    const missing = [...inputs.values()].filter(
      ({ id, partition, offset }) => !seen.has(id) && !this.#skipped.has(`${partition}@${offset}`),
    )
    if (!missing[0]) return
    const { partition, offset } = missing[0]
    this.#verdict.report('output', `${missing.length} inputs have no output, from ${partition}@${offset}`)
  }
}
