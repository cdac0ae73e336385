// What a member has to show for the time that passes, judged at each of its samples.
import type { Event, EventOf, History } from '../history.ts'
import type { Group, PartitionState, Tenure } from './group.ts'
import type { Judge, Rule, Verdict } from './judge.ts'

/** Well above a fetch's wait, a fill and a leader change together. */
const STARVING_MS = 10_000
/** On top of the commit interval, and of the member's own timeouts. */
const SLACK_MS = 5000
/** Samples further apart than this are those of a frozen process. */
const SAMPLE_GAP_MS = 2500

interface Watched {
  sampledAt: number
  /** It is stopping or in a rebalance, which the rule on time judges. */
  changing: boolean
  steadyAt: number
  calls: number
  /** How far it has got in each partition. Passing aborted records is progress too. */
  reached: Map<string, number>
  /** Since when each wrong state has shown in every sample. */
  since: Map<string, number>
}

export class Progress implements Judge {
  readonly #history: History
  readonly #verdict: Verdict
  readonly #group: Group
  readonly #members = new Map<string, Watched>()
  /** Records whose last attempt failed. */
  readonly #failing = new Set<number>()

  constructor(history: History, verdict: Verdict, group: Group) {
    this.#history = history
    this.#verdict = verdict
    this.#group = group
  }

  see(event: Event): void {
    if (event.type === 'started') {
      this.#members.set(event.member, {
        sampledAt: event.at,
        changing: true,
        steadyAt: 0,
        calls: 0,
        reached: new Map(),
        since: new Map(),
      })
    }
    const watched = this.#members.get(event.member)
    if (!watched) return
    switch (event.type) {
      case 'stopping':
      case 'rebalancing':
        watched.changing = true
        return
      case 'assigned':
        watched.changing = false
        watched.steadyAt = event.at
        return
      case 'begin':
        watched.calls++
        return progressed(watched, event.partition)
      case 'stored':
        return reach(watched, event.partition, event.offset)
      case 'done':
      case 'threw':
        watched.calls--
        for (const { id } of event.records) this.#failing[event.type === 'done' ? 'delete' : 'add'](id)
        return
      case 'unreadable':
        return void this.#failing.add(event.id)
      case 'sample':
        return this.#sample(event, watched)
      default:
    }
  }

  #sample(sample: EventOf<'sample'>, watched: Watched): void {
    const { at, member, paused, ready, reason } = sample
    const { concurrency, patienceMs } = this.#group.traits.get(member)!
    for (const [partition, offset] of Object.entries(sample.positions ?? {})) reach(watched, partition, offset)
    const before = at - watched.sampledAt > SAMPLE_GAP_MS ? undefined : watched.since
    watched.sampledAt = at
    watched.since = new Map()
    const lasting = (rule: Rule, key: string, limitMs: number, message: string) => {
      const since = before?.get(key) ?? at
      // Infinity keeps it from being reported again.
      watched.since.set(key, at - since > limitMs ? Infinity : since)
      if (at - since > limitMs) this.#verdict.report(rule, `${message}, for ${at - since} ms`)
    }
    const held = this.#group.heldBy(member)
    const waiting = held.filter(([{ name, firstOwed }]) => {
      return firstOwed && !firstOwed.gone && (firstOwed.visibleAt ?? Infinity) <= at && !paused.includes(name)
    })
    if (waiting[0] && reason.startsWith('idle')) {
      lasting('health', 'health', patienceMs + SLACK_MS, `says "${reason}" while ${waiting[0][0].name} has records`)
    }
    if (!this.#history.calm || watched.changing) return
    for (const [state, tenure] of held) this.#checkCommitted(state, tenure, at, watched.steadyAt)
    // During an outage downstream, a member is meant to slow down and say that it is not ready.
    if (watched.calls >= concurrency || (!ready && this.#failing.size > 0)) return
    for (const [state, { inHand }] of waiting) {
      if (inHand.length > 0 || state.log.some((entry) => this.#failing.has(entry.id) && !entry.skipped)) continue
      lasting('starving', `starving ${state.name}`, STARVING_MS, `has a free handler and leaves ${state.name} unread`)
    }
  }

  /** A crash repeats only what was done since the last commit, so commits must keep up, done list included. */
  #checkCommitted(state: PartitionState, tenure: Tenure, now: number, steadyAt: number): void {
    const dueAt = now - (tenure.traits.commitIntervalMs ?? Infinity) - SLACK_MS
    if (dueAt < steadyAt || tenure.unrecorded) return
    const exposed = state.log.find(({ offset, done }) => {
      return done?.in === tenure && done.at < dueAt && offset >= (state.stored ?? 0) && !state.listed.has(offset)
    })
    if (!exposed) return
    this.#verdict.report(
      'duplicate',
      `a crash would repeat ${state.name}@${exposed.offset}, done at ${exposed.done?.at}`,
    )
    tenure.unrecorded = true
  }
}

function progressed({ since }: Watched, partition: string): void {
  since.delete(`starving ${partition}`)
  since.delete('health')
}

function reach(watched: Watched, partition: string, offset: number): void {
  if (offset <= (watched.reached.get(partition) ?? -1)) return
  watched.reached.set(partition, offset)
  progressed(watched, partition)
}
