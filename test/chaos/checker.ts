// Judges a history against the promises in docs/guarantees.md. It knows nothing of how the consumer works.
import type { Ordering } from '../../src/index.ts'
import type { Event, Excuse, History, Seen, Written } from './history.ts'

export type Rule = 'lost' | 'aborted' | 'value' | 'order' | 'commit' | 'duplicate' | 'owner' | 'lag' | 'leak' | 'fatal'

export interface Violation {
  rule: Rule | 'stall' | 'rejection'
  message: string
}

export interface Verdict {
  violations: Violation[]
  counts: { records: number; aborted: number; repeats: number; ownerships: number; commits: number }
}

/** One member's time with one partition. */
interface Tenure {
  member: string
  ordering: Ordering
  ended: boolean
  excuses: Set<Excuse | 'killed' | 'lost'>
  /** The group's commit when it began. */
  floor: number
  inHand: Set<number>
  highestBegun: number
  /** The highest offset done in each lane. */
  reached: Map<string | number, number>
}

interface Entry extends Written {
  /** The records before it in its partition, and with its key. */
  previous: Record<'partition' | 'key', Entry | undefined>
  finished: boolean
  lastDoneIn?: Tenure
}

class PartitionState {
  readonly entries = new Map<number, Entry>()
  readonly tenures: Tenure[] = []
  /** In the order of the log. All before `firstUnfinished` are finished. */
  readonly log: Entry[] = []
  firstUnfinished = 0
  stored: number | undefined
  /** Under `from: 'latest'`, records before the first commit are not owed. */
  start = 0
  /** Whether a commit went unanswered, and whether one then arrived late and set the offset back. */
  inDoubt = false
  setBackTo = Infinity

  tenureOf(member: string): Tenure | undefined {
    return this.tenures.findLast((tenure) => tenure.member === member)
  }

  owed(entry: Entry): boolean {
    return !entry.finished && entry.offset >= this.start
  }
}

class Checker {
  readonly violations: Violation[] = []
  readonly counts: Verdict['counts']
  readonly #history: History
  readonly #aborted: Set<number>
  readonly #partitions = new Map<string, PartitionState>()
  readonly #orderings = new Map<string, Ordering>()
  readonly #connectedAt = new Map<string, number>()
  readonly #expired = new Set<string>()
  /** An excuse may come later, as when a frozen member wakes to find its session gone. */
  readonly #unlessExcused: { tenures: Tenure[]; violation: Violation }[] = []
  #where = ''

  constructor(history: History) {
    this.#history = history
    this.#aborted = new Set(history.aborted)
    this.counts = { records: 0, aborted: this.#aborted.size, repeats: 0, ownerships: 0, commits: 0 }
    this.#index(history.written)
    for (const event of history.events) {
      this.#where = `at ${event.at}, ${event.member}: `
      this.#apply(event)
    }
    this.#where = ''
    this.#conclude()
  }

  #report(rule: Rule, message: string, unlessExcused?: Tenure[]): void {
    const violation = { rule, message: this.#where + message }
    if (unlessExcused) this.#unlessExcused.push({ tenures: unlessExcused, violation })
    else this.violations.push(violation)
  }

  #partition(name: string): PartitionState {
    const state = this.#partitions.get(name) ?? new PartitionState()
    this.#partitions.set(name, state)
    return state
  }

  #index(written: Written[]): void {
    const lastOfKey = new Map<string, Entry>()
    for (const record of written.toSorted((a, b) => a.offset - b.offset)) {
      const { partition, offset, id, key } = record
      const { entries, log } = this.#partition(partition)
      const known = entries.get(offset)
      if (known && known.id !== id) this.#report('value', `${partition}@${offset} holds both ${known.id} and ${id}`)
      if (known) continue
      const lane = `${partition} ${key}`
      const entry = { ...record, finished: false, previous: { partition: log.at(-1), key: lastOfKey.get(lane) } }
      if (key !== null) lastOfKey.set(lane, entry)
      entries.set(offset, entry)
      log.push(entry)
      this.counts.records++
    }
  }

  #heldBy(member: string): PartitionState[] {
    return [...this.#partitions.values()].filter((state) => state.tenureOf(member)?.ended === false)
  }

  #apply(event: Event): void {
    const { member } = event
    switch (event.type) {
      case 'started':
        return void this.#orderings.set(member, event.ordering)
      case 'connected':
        return void this.#connectedAt.set(member, event.at)
      case 'assigned':
        return event.partitions.forEach((partition) => this.#assign(member, partition))
      case 'revoked':
      case 'lost':
        if (event.type === 'lost') this.#expired.delete(member)
        for (const partition of event.partitions) this.#end(member, partition, event.type)
        return
      case 'begin':
        return this.#begin(member, event.partition, event.records)
      case 'done':
      case 'threw':
        return this.#finish(member, event.partition, event.records, event.type === 'done')
      case 'skipped': {
        const entry = this.#partition(event.partition).entries.get(event.offset)
        if (entry) entry.finished = true
        return
      }
      case 'stored':
        return this.#store(event)
      case 'commit in doubt':
        for (const state of this.#partitions.values()) state.inDoubt ||= state.tenureOf(member) !== undefined
        return
      case 'excuse':
      case 'killed':
        // An assignment may be on its way to a member that has already been thrown out.
        if (event.type === 'excuse' && event.excuse === 'expired') this.#expired.add(member)
        for (const state of this.#heldBy(member)) {
          state.tenureOf(member)?.excuses.add(event.type === 'killed' ? 'killed' : event.excuse)
        }
        return
      case 'closed':
        if (event.bufferedBytes !== 0) this.#report('leak', `closed with ${event.bufferedBytes} bytes buffered`)
        if (event.error) this.#report('fatal', `${event.error.code}: ${event.error.message}`)
        if (this.#heldBy(member).length > 0) this.#report('owner', 'closed without giving its partitions up')
        return
      case 'note':
    }
  }

  #assign(member: string, partition: string): void {
    const state = this.#partition(partition)
    if (state.tenureOf(member)?.ended === false) this.#report('owner', `was given ${partition} twice`)
    const tenure: Tenure = {
      member,
      ordering: this.#orderings.get(member) ?? 'partition',
      ended: false,
      excuses: new Set(this.#expired.has(member) ? ['expired'] : []),
      floor: state.stored ?? 0,
      inHand: new Set(),
      highestBegun: -1,
      reached: new Map(),
    }
    state.tenures.push(tenure)
    this.counts.ownerships++
  }

  #end(member: string, partition: string, how: 'revoked' | 'lost'): void {
    const tenure = this.#partition(partition).tenureOf(member)
    // A partition can go before it has been announced.
    if (!tenure || tenure.ended) return
    tenure.ended = true
    if (how === 'lost') tenure.excuses.add('lost')
    else if (tenure.inHand.size > 0) this.#report('owner', `released ${partition} while handling it`, [tenure])
  }

  #begin(member: string, partition: string, records: Seen[]): void {
    const state = this.#partition(partition)
    const tenure = state.tenureOf(member)
    if (!tenure || tenure.ended) return this.#report('owner', `got records of ${partition}, which it does not own`)
    // It has gone on reading, so the commit that ends this ownership is still to come.
    tenure.excuses.delete('commit failed')
    for (const other of state.tenures) {
      if (other === tenure || (other.ended && other.inHand.size === 0) || other.excuses.has('killed')) continue
      // Of a member that was frozen, the assignment may be the newer and yet the stale one.
      this.#report('owner', `works on ${partition} beside ${other.member}`, [other, tenure])
    }
    let before: Entry | undefined
    for (const { offset, id } of records) {
      const entry = state.entries.get(offset)
      const name = `${partition}@${offset}`
      if (this.#aborted.has(id)) this.#report('aborted', `got ${name}, of an aborted transaction`)
      else if (entry?.id !== id) this.#report('value', `got ${id} at ${name}, which holds ${entry?.id ?? 'nothing'}`)
      if (!entry) continue
      this.#checkOrder(state, tenure, entry, before)
      this.#checkRepeat(state, tenure, entry)
      tenure.inHand.add(offset)
      if (offset > tenure.highestBegun) tenure.excuses.delete('paused')
      tenure.highestBegun = Math.max(tenure.highestBegun, offset)
      before = entry
    }
  }

  /** `before` is the record that precedes it in the same delivery. */
  #checkOrder(state: PartitionState, tenure: Tenure, entry: Entry, before: Entry | undefined): void {
    const name = `${entry.partition}@${entry.offset}`
    if (tenure.ordering === 'none') return
    const previous = entry.previous[tenure.ordering]
    const reached = tenure.reached.get(laneOf(tenure, entry)) ?? -1
    if (entry.offset < Math.max(reached, before?.offset ?? -1)) this.#report('order', `went back to ${name}`)
    else if (previous && previous !== before && (state.owed(previous) || tenure.inHand.has(previous.offset))) {
      this.#report('order', `got ${name} before ${previous.offset} was done`)
    }
  }

  #checkRepeat(state: PartitionState, tenure: Tenure, { partition, offset, lastDoneIn }: Entry): void {
    const name = `${partition}@${offset}`
    if (lastDoneIn) this.counts.repeats++
    if (lastDoneIn === tenure || tenure.inHand.has(offset)) this.#report('duplicate', `got ${name} twice`)
    else if (offset >= state.setBackTo) return
    else if (offset < tenure.floor) this.#report('duplicate', `got ${name}, below the commit of ${tenure.floor}`)
    else if (lastDoneIn) this.#report('duplicate', `got ${name}, done by ${lastDoneIn.member}`, [lastDoneIn, tenure])
  }

  #finish(member: string, partition: string, records: Seen[], done: boolean): void {
    const { tenures, entries } = this.#partition(partition)
    for (const { offset } of records) {
      const tenure = tenures.find((each) => each.member === member && each.inHand.delete(offset))
      const entry = entries.get(offset)
      if (!entry || !done) continue
      entry.finished = true
      if (!tenure) continue
      entry.lastDoneIn = tenure
      tenure.reached.set(laneOf(tenure, entry), offset)
    }
  }

  #store({ member, partition, offset }: Event & { type: 'stored' }): void {
    const state = this.#partition(partition)
    const { log, stored } = state
    this.counts.commits++
    if (stored === undefined && this.#history.from === 'latest') {
      state.start = offset
      const connectedAt = this.#connectedAt.get(member) ?? Infinity
      const passed = log.find((entry) => entry.offset < offset && (entry.at ?? 0) > connectedAt)
      if (passed) this.#report('lost', `starts ${partition} past ${passed.offset}, written after it connected`)
    }
    if (offset < (stored ?? 0)) {
      if (state.inDoubt) state.setBackTo = Math.min(state.setBackTo, offset)
      else this.#report('duplicate', `the commit of ${partition} went back from ${stored} to ${offset}`)
    }
    state.stored = offset
    while (state.firstUnfinished < log.length && !state.owed(log[state.firstUnfinished]!)) state.firstUnfinished++
    const owed = log[state.firstUnfinished]?.offset ?? Infinity
    if (owed < offset) this.#report('commit', `${partition} is committed at ${offset}, and ${owed} is not done`)
  }

  #conclude(): void {
    for (const { tenures, violation } of this.#unlessExcused) {
      if (tenures.every(({ excuses }) => excuses.size === 0)) this.violations.push(violation)
    }
    for (const [partition, state] of this.#partitions) {
      const lost = state.log.filter((entry) => state.owed(entry))
      if (lost[0]) this.#report('lost', `${lost.length} of ${partition} were never done, from ${lost[0].offset}`)
    }
    for (const [partition, end] of Object.entries(this.#history.ends)) {
      const { stored = 0 } = this.#partition(partition)
      if (stored !== end) this.#report('lag', `${partition} ends at ${end}, and is committed at ${stored}`)
    }
  }
}

/** Records of one lane are handled in order. */
function laneOf({ ordering }: Tenure, { key, offset }: Entry): string | number {
  return ordering === 'partition' ? '' : (key ?? offset)
}

export function check(history: History): Verdict {
  const { violations, counts } = new Checker(history)
  return { violations, counts }
}

export function describeViolations(violations: readonly Violation[], most = 5): string {
  const lines = violations.slice(0, most).map(({ rule, message }) => `  ${rule}: ${message}`)
  return [...lines, ...(violations.length > most ? [`  and ${violations.length - most} more`] : [])].join('\n')
}
