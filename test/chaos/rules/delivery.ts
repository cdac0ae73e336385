// Who gets which record, in what order and how often, and what may be committed for it.
import { type Event, type EventOf, type History, topicOf } from '../history.ts'
import type { Entry, Group, PartitionState, Tenure } from './group.ts'
import type { Judge, Rule, Verdict, Violation } from './judge.ts'

export class Delivery implements Judge {
  readonly #history: History
  readonly #verdict: Verdict
  readonly #group: Group
  readonly #aborted: Set<number>
  readonly #connectedAt = new Map<string, number>()
  readonly #expired = new Set<string>()
  /** Topics whose commits say what the group has subscribed to, and members that are to hear of a deleted topic. */
  readonly #checkpointed = new Set<string>()
  readonly #gapsDue = new Set<string>()
  /** An excuse may come later, as when a frozen member wakes to find its session gone. */
  readonly #unlessExcused: { tenures: Tenure[]; violation: Violation }[] = []
  #subscribedAt = Infinity

  constructor(history: History, verdict: Verdict, group: Group) {
    this.#history = history
    this.#verdict = verdict
    this.#group = group
    this.#aborted = new Set(history.aborted)
  }

  see(event: Event): void {
    const { member } = event
    const group = this.#group
    switch (event.type) {
      case 'started':
        this.#subscribedAt = Math.min(this.#subscribedAt, event.at)
        return void group.traits.set(member, event.traits)
      case 'connected':
        return void this.#connectedAt.set(member, event.at)
      case 'assigned':
        return event.partitions.forEach((name) => this.#assign(member, group.partition(name)))
      case 'revoked':
      case 'lost':
        if (event.type === 'lost') this.#expired.delete(member)
        for (const name of event.partitions) this.#end(member, group.partition(name), event.type)
        return
      case 'begin':
        return this.#begin(event)
      case 'done':
      case 'threw':
        return this.#finish(event)
      case 'skipped':
        for (const entry of group.partition(event.partition).everAt(event.offset)) {
          if (entry.id === (event.id ?? entry.id)) entry.finished = entry.skipped = true
        }
        return
      case 'set aside':
        return group
          .partition(event.partition)
          .everAt(event.offset)
          .forEach((entry) => (entry.setAside = true))
      case 'sought':
        return this.#seek(event)
      case 'gap':
        return this.#gap(event)
      case 'stored':
        return this.#store(event)
      case 'commit in doubt':
        for (const state of group.partitions.values()) state.inDoubt ||= state.tenureOf(member) !== undefined
        return
      case 'excuse':
      case 'killed':
        // An assignment may be on its way to a member that has already been thrown out.
        if (event.type === 'excuse' && event.excuse === 'expired') this.#expired.add(member)
        for (const [, { excuses }] of group.heldBy(member)) excuses.add('excuse' in event ? event.excuse : 'killed')
        return
      case 'closed':
        if (group.heldBy(member).length > 0) this.#report('owner', 'closed without giving its partitions up')
        return
      default:
        return this.#changeCluster(event)
    }
  }

  conclude(): void {
    for (const { tenures, violation } of this.#unlessExcused) {
      const excused = ({ excuses, unrecorded }: Tenure) => {
        return [...excuses].some((each) => each !== 'overtaken') || (unrecorded && violation.rule !== 'owner')
      }
      if (!tenures.some(excused)) this.#verdict.violations.push(violation)
    }
    for (const state of this.#group.partitions.values()) {
      const lost = state.log.filter((entry) => state.owed(entry))
      if (lost[0]) this.#report('lost', `${lost.length} of ${state.name} were never done, from ${lost[0].offset}`)
    }
    for (const [name, end] of Object.entries(this.#history.ends)) {
      const { stored = 0 } = this.#group.partition(name)
      if (stored !== end) this.#report('lag', `${name} ends at ${end}, and is committed at ${stored}`)
    }
  }

  #report(rule: Rule, message: string, unlessExcused?: Tenure[]): void {
    if (!unlessExcused) return this.#verdict.report(rule, message)
    this.#unlessExcused.push({ tenures: unlessExcused, violation: this.#verdict.violation(rule, message) })
  }

  #assign(member: string, state: PartitionState): void {
    const traits = this.#group.traits.get(member)!
    if (state.tenureOf(member)?.ended === false) this.#report('owner', `was given ${state.name} twice`)
    if (traits.foreign) state.allowRepeats(state.stored ?? 0)
    state.tenures.push({
      member,
      traits,
      ended: false,
      excuses: new Set(this.#expired.has(member) ? ['expired'] : []),
      // A transaction has no done list, and does not wait for handlers.
      unrecorded: traits.writes === 'exactlyOnce',
      floor: state.stored ?? 0,
      listed: state.listed,
      inHand: [],
      begun: new Set(),
      reached: new Map(),
    })
    this.#verdict.counts.ownerships++
  }

  #end(member: string, state: PartitionState, how: 'revoked' | 'lost'): void {
    const tenure = state.tenureOf(member)
    // A partition can go before it has been announced.
    if (!tenure || tenure.ended) return
    tenure.ended = true
    if (how === 'lost') tenure.excuses.add('lost')
    else if (tenure.inHand.length > 0) this.#report('owner', `released ${state.name} while handling it`, [tenure])
  }

  #begin({ member, partition, records }: EventOf<'begin'>): void {
    const state = this.#group.partition(partition)
    const tenure = state.tenureOf(member)
    if (!tenure || tenure.ended) return this.#report('owner', `got records of ${partition}, which it does not own`)
    // It has gone on reading, so the commit that ends this ownership is still to come.
    tenure.excuses.delete('commit failed')
    for (const other of state.tenures) {
      if (other === tenure || (other.ended && other.inHand.length === 0) || other.excuses.has('killed')) continue
      // Of a member that was frozen, the assignment may be the newer and yet the stale one.
      this.#report('owner', `works on ${partition} beside ${other.member}`, [other, tenure])
    }
    let before: Entry | undefined
    for (const { offset, id } of records) {
      const entry = this.#group.entries.get(id)
      const name = `${partition}@${offset}`
      if (entry?.offset !== offset || entry.partition !== partition) {
        if (this.#aborted.has(id)) this.#report('aborted', `got ${name}, of an aborted transaction`)
        else this.#report('value', `got ${id} at ${name}, which holds ${state.everAt(offset)[0]?.id ?? 'nothing'}`)
        continue
      }
      if (entry.gone !== 'cut') {
        if (this.#gapsDue.delete(`${member} ${partition}`)) this.#report('gap', `got ${name} of a new topic, unwarned`)
        this.#checkStart(state, tenure, entry)
        this.#checkOrder(state, tenure, entry, before)
        this.#checkRepeat(state, tenure, entry)
      }
      tenure.inHand.push({ entry, voided: false })
      tenure.begun.add(entry)
      before = entry
    }
  }

  #checkStart(state: PartitionState, tenure: Tenure, entry: Entry): void {
    const name = `${state.name}@${entry.offset}`
    const { sought, traits } = tenure
    const passed = entry.previous.partition
    tenure.sought = undefined
    if (sought && passed && passed.offset >= sought.offset && traits.ordering === 'partition') {
      if (!passed.gone && !passed.skipped) this.#report('order', `sought ${sought.offset}, and got ${name}`)
    }
    if (this.#history.from !== 'latest' || entry.offset >= state.rewoundTo) return
    if ((entry.visibleAt ?? Infinity) < this.#subscribedAt) this.#report('replay', `got ${name}, older than the group`)
  }

  /** `before` is the record that precedes it in the same delivery. */
  #checkOrder(state: PartitionState, tenure: Tenure, entry: Entry, before: Entry | undefined): void {
    const name = `${state.name}@${entry.offset}`
    const { ordering, writes } = tenure.traits
    if (ordering === 'none') return
    const previous = entry.previous[ordering]
    const reached = tenure.reached.get(laneOf(tenure, entry))
    // An aborted transaction takes its member back to the commit.
    const last = before ?? (writes === 'exactlyOnce' ? undefined : reached)
    if (last && last.gone !== 'cut' && entry.offset < last.offset) return this.#report('order', `went back to ${name}`)
    if (!previous || previous === before) return
    // Until the gap is reported, a member does not know that the rest of what it has fetched has been cut.
    const owed = state.owed(previous) && !previous.setAside && !(previous.gone && entry.gone)
    if (owed || tenure.inHand.some((call) => call.entry === previous && !call.voided)) {
      this.#report('order', `got ${name} before ${previous.offset} was done`)
    }
  }

  #checkRepeat(state: PartitionState, tenure: Tenure, entry: Entry): void {
    const { offset, done } = entry
    const name = `${state.name}@${offset}`
    const rewinds = tenure.traits.writes === 'exactlyOnce' && (!this.#history.calm || tenure.excuses.has('overtaken'))
    if (entry.finished) this.#verdict.counts.repeats++
    if (!rewinds && (done?.in === tenure || tenure.inHand.some((call) => call.entry === entry && !call.voided))) {
      this.#report('duplicate', `got ${name} twice`)
    } else if (offset < tenure.floor) {
      this.#report(entry.finished ? 'duplicate' : 'replay', `got ${name}, below its start at ${tenure.floor}`)
    } else if (tenure.listed.has(offset)) this.#report('duplicate', `got ${name}, which the commit lists as done`)
    else if (done) this.#report('duplicate', `got ${name}, done by ${done.in.member}`, [done.in, tenure])
  }

  #finish({ type, member, partition, records, at }: EventOf<'done' | 'threw'>): void {
    const { tenures } = this.#group.partition(partition)
    for (const { id } of records) {
      const entry = this.#group.entries.get(id)
      const holds = (call: Tenure['inHand'][number]) => call.entry === entry
      const tenure = tenures.find((each) => each.member === member && each.inHand.some(holds))
      const [call] = tenure?.inHand.splice(tenure.inHand.findIndex(holds), 1) ?? []
      if (!entry || type === 'threw') continue
      entry.finished = true
      if (!tenure || call?.voided) continue
      entry.done = { in: tenure, at }
      tenure.reached.set(laneOf(tenure, entry), entry)
    }
  }

  #seek({ member, partition, offset, how, byRecord }: EventOf<'sought'>): void {
    const state = this.#group.partition(partition)
    const tenure = state.tenureOf(member)
    if (!tenure) return
    this.#verdict.counts.seeks++
    const target = state.everAt(offset)[0]
    const passesNothing = byRecord && how === 'offset' && target && tenure.begun.has(target)
    for (const entry of state.log) {
      const passed = entry.offset < offset + (how === 'past' ? 1 : 0)
      if ((passed && !passesNothing) || (entry.gone && how === 'landmark')) entry.waived = true
    }
    // Where records finish out of order, it may go on at the first that has not.
    const first = byRecord || how === 'kept' ? Math.min(offset, state.stored ?? 0, tenure.floor) : offset
    this.#rewind(state, tenure, first)
    tenure.sought = how === 'past' || how === 'kept' ? undefined : { offset, landmark: how === 'landmark' }
  }

  #rewind(state: PartitionState, tenure: Tenure, offset: number): void {
    state.rewoundTo = Math.min(state.rewoundTo, offset)
    state.allowRepeats(Math.min(offset, state.stored ?? 0))
    tenure.floor = offset
    tenure.reached.clear()
    for (const call of tenure.inHand) call.voided = true
  }

  #gap({ member, partition, from, to, reason }: EventOf<'gap'>): void {
    const state = this.#group.partition(partition)
    this.#verdict.counts.gaps++
    this.#gapsDue.delete(`${member} ${partition}`)
    for (const entry of state.from(from)) if (entry.gone && entry.offset < to) entry.waived = true
    const tenure = state.tenureOf(member)
    // A seek may have been to a part of the log that had been cut.
    if (tenure && (reason === 'truncated' || reason === 'recreated')) tenure.sought = undefined
  }

  #store({ member, partition, leaderEpoch = -1, done = [], end = Infinity, ...event }: EventOf<'stored'>): void {
    const state = this.#group.partition(partition)
    const { stored, truncations } = state
    // Its epoch tells the next owner where the log was cut.
    const cuts = truncations.filter((cut) => leaderEpoch >= 0 && leaderEpoch < cut.leaderEpoch)
    const offset = Math.min(event.offset, ...cuts.map((cut) => cut.end))
    const foreign = this.#group.traits.get(member)?.foreign
    this.#verdict.counts.commits++
    if (foreign) this.#forgetSubscriptions()
    else this.#checkpointed.add(topicOf(partition))
    if (stored === undefined && this.#history.from === 'latest') this.#checkFirstCommit(state, member, offset)
    if (offset > end) this.#report('commit', `${partition} is committed at ${offset}, and ends at ${end}`)
    if (offset < (stored ?? 0) && offset < state.rewoundTo && !state.inDoubt) {
      this.#report('duplicate', `the commit of ${partition} went back from ${stored} to ${offset}`)
    }
    const listed = new Set(done)
    const forgets = offset < (stored ?? 0) || [...state.listed].some((each) => each >= offset && !listed.has(each))
    if (forgets && state.inDoubt) {
      state.allowRepeats(offset)
      for (const tenure of state.tenures) tenure.floor = Math.min(tenure.floor, offset)
    }
    state.stored = offset
    // Only a record that was done binds the next owner, and not a later one at the same offset.
    const binding = listed.size === 0 || state.tenureOf(member)?.unrecorded ? [] : state.from(offset)
    state.listed = new Set(binding.flatMap((entry) => (entry.done && listed.has(entry.offset) ? entry.offset : [])))
    const owed = state.firstOwed?.offset ?? Infinity
    if (owed < offset) this.#report('commit', `${partition} is committed at ${offset}, and ${owed} is not done`)
    if (done.length > 0) this.#checkDoneList(state, listed)
  }

  #checkDoneList(state: PartitionState, listed: Set<number>): void {
    this.#verdict.counts.doneLists++
    for (const entry of state.log) {
      if (!listed.has(entry.offset) || !state.owed(entry)) continue
      // The list may be about records that have been cut since. Passing over their successors would show as a loss.
      if (state.everAt(entry.offset).some(({ finished }) => finished)) continue
      return this.#report('commit', `the checkpoint of ${state.name} lists ${entry.offset}, which is not done`)
    }
  }

  #checkFirstCommit(state: PartitionState, member: string, offset: number): void {
    state.setStart(0)
    const connectedAt = this.#group.traits.get(member)?.foreign ? Infinity : (this.#connectedAt.get(member) ?? Infinity)
    const passed = state.log.filter((entry) => entry.offset < offset && state.owed(entry))
    const late = passed.find((entry) => (entry.at ?? 0) > connectedAt)
    if (late) this.#report('lost', `starts ${state.name} past ${late.offset}, written after it connected`)
    else if (state.addedLater && passed[0]) this.#report('lost', `starts ${state.name}, which is new, at ${offset}`)
    state.setStart(offset)
  }

  #forgetSubscriptions(): void {
    this.#checkpointed.clear()
    for (const state of this.#group.partitions.values()) state.addedLater = false
  }

  #changeCluster(event: Event): void {
    const group = this.#group
    switch (event.type) {
      case 'partitions added':
        for (const name of event.partitions) {
          const matched = this.#history.pattern && this.#checkpointed.size > 0
          group.partition(name).addedLater = matched || this.#checkpointed.has(topicOf(name))
        }
        return
      case 'partitions deleted':
        this.#forgetSubscriptions()
        return event.partitions.forEach((name) => this.#delete(group.partition(name)))
      case 'trimmed': {
        const state = group.partition(event.partition)
        // With no position yet, there is no gap to report.
        const unplaced = state.stored === undefined || state.held.some(({ sought }) => sought?.landmark)
        for (const entry of state.log.filter(({ offset }) => offset < event.before)) {
          entry.gone = 'trimmed'
          entry.waived ||= unplaced
        }
        return
      }
      case 'truncated':
        return this.#truncate(group.partition(event.partition), event)
      case 'metadata refused':
        this.#forgetSubscriptions()
        return group.partitions.forEach((state) => dropDoneList(state))
      case 'commits lost':
        this.#forgetSubscriptions()
        return group.partitions.forEach((state) => this.#dropCommit(state))
      default:
    }
  }

  #truncate(state: PartitionState, { end, leaderEpoch }: EventOf<'truncated'>): void {
    state.cut(end)
    state.truncations.push({ end, leaderEpoch })
    if (state.stored !== undefined) state.stored = Math.min(state.stored, end)
    if (state.start < Infinity) state.setStart(Math.min(state.start, end))
    for (const tenure of state.tenures) tenure.floor = Math.min(tenure.floor, end)
    dropDoneList(state)
  }

  #delete(state: PartitionState): void {
    for (const tenure of state.held) {
      const hadPosition = [...tenure.begun].some(({ gone }) => !gone)
      if (hadPosition) this.#gapsDue.add(`${tenure.member} ${state.name}`)
    }
    // The group takes the old topic and the new one for two, each with an owner.
    for (const tenure of state.tenures) {
      if (!tenure.ended || tenure.inHand.length > 0) tenure.excuses.add('topic deleted')
    }
    state.cut(0)
    state.truncations = []
    this.#dropCommit(state)
  }

  #dropCommit(state: PartitionState): void {
    state.stored = undefined
    if (this.#history.from === 'latest') state.setStart(Infinity)
    for (const tenure of state.tenures) tenure.floor = 0
    dropDoneList(state)
  }
}

function dropDoneList(state: PartitionState): void {
  state.allowRepeats(state.stored ?? 0)
  for (const tenure of state.held) tenure.unrecorded = true
}

/** Records of one lane are handled in order. */
function laneOf({ traits }: Tenure, { key, offset }: Entry): string | number {
  return traits.ordering === 'partition' ? '' : (key ?? offset)
}
