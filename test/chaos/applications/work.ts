import type { FailureOutcome, OdradekError, TopicPartition } from '../../../src/index.ts'
import { type Excuse, type Happening, nameOf, type Seen } from '../history.ts'
import { HANDLERS, type Plan, type Surroundings } from './plan.ts'

export interface Numbered extends TopicPartition {
  offset: bigint
  value: number | null
}

/** What a call was given, noted before it can change anything. */
export type Given = Map<string, Seen[]>

export class Planted extends Error {}

export function isPlanted(error: unknown): boolean {
  return error instanceof Planted || (error instanceof Error && isPlanted(error.cause))
}

/** What handlers, loop bodies and deserializers do, under any client. */
export class Work {
  /** Once set, handlers no longer throw by chance, hang or seek. */
  behaves = false
  /** The next handler takes this long, and the next empty poll is followed by a wait of this long. */
  hangMs = 0
  dozeMs = 0
  /** The next loop body leaves its loop. */
  breaks = false
  /** Until then, handlers pause and seek to their own record. */
  putsBackUntil = 0
  readonly #plan: Plan
  readonly #around: Surroundings

  constructor(plan: Plan, around: Surroundings) {
    this.#plan = plan
    this.#around = around
  }

  get putsBack(): boolean {
    return !this.behaves && performance.now() < this.putsBackUntil
  }

  readonly deserialize = (bytes: Buffer): number | Promise<number> => {
    const { random, sleep } = this.#around
    if (!this.#plan.asyncDeserializer) return this.#parse(bytes)
    return (random.chance(0.1) ? sleep(random.int(0, 5)) : Promise.resolve()).then(() => this.#parse(bytes))
  }

  readonly onFailure = (error: OdradekError): FailureOutcome => {
    const { outcome } = this.#plan
    if (!isPlanted(error)) return 'stop'
    // It counts as done only when the broker has it.
    if (outcome === 'deadLetter') return outcome
    if (error.code === 'HANDLER_FAILED' && outcome === 'stop') {
      this.excuse('record failed')
      return outcome
    }
    this.#around.tell({ type: 'skipped', partition: nameOf(error as TopicPartition), offset: Number(error.offset) })
    return 'skip'
  }

  readonly logger = {
    warn: (text: string) => this.#around.tell({ type: 'note', text }),
    error: (text: string) => {
      this.#around.tell({ type: 'note', text })
      // It stops as it does for a record that fails, perhaps with no way to commit.
      this.excuse('record failed')
    },
  }

  begin(records: readonly Numbered[]): Given {
    const given: Given = new Map()
    for (const record of records) {
      const partition = nameOf(record)
      if (!given.has(partition)) given.set(partition, [])
      given.get(partition)?.push({ offset: Number(record.offset), id: record.value ?? -1 })
    }
    this.tell('begin', given)
    if (this.#plan.edits) this.#edit(records as Numbered[])
    return given
  }

  /** Synchronous where it can be, since the consumer has a path of its own for that. */
  perform(given: Given, mayThrow: boolean, then?: () => Promise<void> | undefined): Promise<void> | undefined {
    const { random, sleep, fails } = this.#around
    const { awaitChance, workMs, throwChance } = this.#plan
    const finish = () => {
      const doomed = () => [...given.values()].some((records) => records.some(({ id }) => fails(id)))
      const throws = mayThrow && ((!this.behaves && random.chance(throwChance)) || doomed())
      this.tell(throws ? 'threw' : 'done', given)
      if (throws) throw new Planted('a planted failure')
      return then?.()
    }
    const hangMs = this.behaves ? 0 : this.hangMs
    this.hangMs = 0
    return hangMs > 0 || random.chance(awaitChance) ? sleep(hangMs || random.int(0, workMs)).then(finish) : finish()
  }

  tell(type: 'begin' | 'done' | 'threw', given: Given): void {
    for (const [partition, records] of given) this.#around.tell({ type, partition, records } as Happening)
  }

  excuse(excuse: Excuse): void {
    this.#around.tell({ type: 'excuse', excuse })
  }

  /** The error to tell of, unless the history accounts for it. */
  unexplained(thrown: unknown): { code: string; message: string } | undefined {
    const { code = 'no code', message } = thrown as Partial<OdradekError> & Error
    for (let cause = thrown; cause instanceof Error; cause = cause.cause) {
      if (cause instanceof Planted || this.#around.explains(cause as OdradekError)) return undefined
    }
    return { code, message }
  }

  #parse(bytes: Buffer): number {
    const { poisonEvery, asyncDeserializer, mode, outcome } = this.#plan
    const id = Number.parseInt(bytes.toString('latin1', 0, 12), 10)
    // A reader with no handler meets an outage in its deserializer.
    const exposed = asyncDeserializer && outcome === 'deadLetter' && !HANDLERS.includes(mode)
    if (id % poisonEvery !== 0 && !(exposed && this.#around.fails(id))) return id
    if (asyncDeserializer) this.#around.tell({ type: 'unreadable', id })
    throw new Planted('a poison record')
  }

  #edit(records: Numbered[]): void {
    const { random } = this.#around
    for (const record of records) {
      record.offset += BigInt(random.pick([1, 1000, -1]))
      if (random.chance(0.3)) Object.assign(record, { value: -2, key: null, partition: 99, topic: 'edited' })
    }
    random.pick([() => records.reverse(), () => records.push(...records), () => records.splice(0)])()
  }
}
