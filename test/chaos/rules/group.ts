// The checker's picture of a consumer group at one moment: its logs, its commits and who holds what.
import type { Excuse, History, Traits, Written } from '../history.ts'
import type { Verdict } from './judge.ts'

/** One member's time with one partition. */
export interface Tenure {
  member: string
  traits: Traits
  ended: boolean
  excuses: Set<Excuse | 'killed' | 'lost'>
  /** What it does may be repeated, although it is the one owner. */
  unrecorded: boolean
  /** It may deliver nothing below this, and nothing that the commit listed as done. */
  floor: number
  listed: ReadonlySet<number>
  /** Each call that has a record. A seek voids it. */
  inHand: { entry: Entry; voided: boolean }[]
  begun: Set<Entry>
  /** The last record done in each lane. */
  reached: Map<string | number, Entry>
  /** The target of a seek, until the next delivery. */
  sought?: { offset: number; landmark: boolean }
}

export interface Entry extends Written {
  /** The records before it in its partition, and with its key. */
  previous: Record<'partition' | 'key', Entry | undefined>
  finished: boolean
  /** It need not be handled: a seek has passed it, or its loss was reported. */
  waived?: boolean
  /** It was given up, so no handler may ever see it. */
  skipped?: boolean
  /** Its dead letter waits in a transaction. */
  setAside?: boolean
  /** It is no longer in the log. */
  gone?: 'trimmed' | 'cut'
  /** The last time that it was done, unless a repeat has since been asked for. */
  done?: { in: Tenure; at: number }
}

export class PartitionState {
  readonly name: string
  readonly tenures: Tenure[] = []
  /** In the order of the log. */
  log: Entry[] = []
  stored: number | undefined
  listed: ReadonlySet<number> = new Set()
  /** Records below this are not owed. Under `from: 'latest'` the first commit sets it. */
  start: number
  /** The group's checkpoints show that the partition is new. */
  addedLater = false
  /** Whether a commit went unanswered. */
  inDoubt = false
  /** A seek or a late commit has asked for everything from here again. */
  rewoundTo = Infinity
  truncations: { end: number; leaderEpoch: number }[] = []
  readonly #eras: Entry[][] = []
  #era = 0
  #firstOwed = 0

  constructor(name: string, from: History['from']) {
    this.name = name
    this.start = from === 'latest' ? Infinity : 0
  }

  /** Takes all that will ever be written, by rising offset. */
  expect(entries: Entry[]): void {
    for (const entry of entries) (this.#eras[entry.era ?? 0] ??= []).push(entry)
    this.#link(this.#eras[0] ?? [])
  }

  /** The log ends at `end`, and what was written afterwards follows. */
  cut(end: number): void {
    for (const entry of this.from(end)) entry.gone = 'cut'
    this.#link([...this.log.filter(({ offset }) => offset < end), ...(this.#eras[++this.#era] ?? [])])
  }

  from(offset: number): Entry[] {
    return this.log.filter((entry) => entry.offset >= offset)
  }

  /** Every record that has had this offset, the latest first. */
  everAt(offset: number): Entry[] {
    const eras = this.#eras.slice(0, this.#era + 1).reverse()
    return eras.flatMap((entries) => entries?.find((entry) => entry.offset === offset) ?? [])
  }

  setStart(start: number): void {
    this.start = start
    this.#firstOwed = 0
  }

  owed(entry: Entry): boolean {
    return !entry.finished && !entry.waived && entry.offset >= this.start
  }

  get firstOwed(): Entry | undefined {
    while (this.#firstOwed < this.log.length && !this.owed(this.log[this.#firstOwed]!)) this.#firstOwed++
    return this.log[this.#firstOwed]
  }

  get held(): Tenure[] {
    return this.tenures.filter(({ ended, excuses }) => !ended && !excuses.has('killed'))
  }

  tenureOf(member: string): Tenure | undefined {
    return this.tenures.findLast((tenure) => tenure.member === member)
  }

  /** What was done from `offset` on may come again. */
  allowRepeats(offset: number): void {
    for (const entry of this.from(offset)) entry.done = undefined
    this.listed = new Set()
    for (const tenure of this.tenures) tenure.listed = this.listed
  }

  #link(log: Entry[]): void {
    const lastOfKey = new Map<string | null, Entry>()
    for (const [index, entry] of log.entries()) {
      entry.previous = { partition: log[index - 1], key: lastOfKey.get(entry.key) }
      if (entry.key !== null) lastOfKey.set(entry.key, entry)
    }
    this.log = log
    this.#firstOwed = 0
  }
}

export class Group {
  readonly entries = new Map<number, Entry>()
  readonly partitions = new Map<string, PartitionState>()
  readonly traits = new Map<string, Traits>()
  readonly #from: History['from']

  constructor({ from, written }: History, verdict: Verdict) {
    this.#from = from
    const logs = new Map<string, Entry[]>()
    const places = new Map<string, number>()
    for (const record of written.toSorted((a, b) => a.offset - b.offset)) {
      const { partition, offset, id, era = 0 } = record
      const place = `${partition}@${offset} ${era}`
      const known = places.get(place)
      if (known !== undefined && known !== id)
        verdict.report('value', `${partition}@${offset} holds ${known} and ${id}`)
      if (known !== undefined) continue
      const entry: Entry = { ...record, finished: false, previous: { partition: undefined, key: undefined } }
      places.set(place, id)
      this.entries.set(id, entry)
      if (!logs.has(partition)) logs.set(partition, [])
      logs.get(partition)?.push(entry)
    }
    for (const [partition, log] of logs) this.partition(partition).expect(log)
  }

  partition(name: string): PartitionState {
    if (!this.partitions.has(name)) this.partitions.set(name, new PartitionState(name, this.#from))
    return this.partitions.get(name)!
  }

  heldBy(member: string): [PartitionState, Tenure][] {
    return [...this.partitions.values()].flatMap((state) => {
      const tenure = state.tenureOf(member)
      return tenure?.ended === false ? [[state, tenure] as [PartitionState, Tenure]] : []
    })
  }
}
