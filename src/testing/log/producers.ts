import { KafkaCode } from '../../protocol/index.ts'
import { type Entry, type Origin, SEQUENCES } from './entry.ts'

/** How many of a producer's batches Kafka remembers, to spot a retry. */
const REMEMBERED_BATCHES = 5

export interface AbortedTransaction {
  producerId: bigint
  firstOffset: bigint
  /** Of its marker. */
  lastOffset: bigint
}

/** What one partition knows of idempotent and transactional producers. It all follows from the log's entries. */
export class Producers {
  readonly #states = new Map<bigint, { epoch: number; recent: Entry[] }>()
  /** The first offset of each open transaction by producer id, oldest first. */
  readonly #open = new Map<bigint, bigint>()
  readonly #aborted: AbortedTransaction[] = []

  get firstUnstableOffset(): bigint | undefined {
    return this.#open.values().next().value
  }

  /** The aborted transactions that overlap these offsets. */
  abortedWithin(first: bigint, last: bigint): AbortedTransaction[] {
    return this.#aborted.filter(({ firstOffset, lastOffset }) => lastOffset >= first && firstOffset <= last)
  }

  isAborted({ origin, baseOffset }: Entry): boolean {
    if (!origin?.transactional) return false
    return this.abortedWithin(baseOffset, baseOffset).some(({ producerId }) => producerId === origin.producerId)
  }

  isInTransaction({ producerId, epoch }: Origin): boolean {
    return this.#open.has(producerId) && this.#states.get(producerId)?.epoch === epoch
  }

  isFenced({ producerId, epoch }: Origin): boolean {
    return epoch < (this.#states.get(producerId)?.epoch ?? epoch)
  }

  /** The stored batch of which this is a retry. */
  duplicateOf({ producerId, epoch, firstSequence, lastSequence }: Origin): Entry | undefined {
    return this.#states.get(producerId)?.recent.find(({ origin }) => {
      return origin!.epoch === epoch && origin!.firstSequence === firstSequence && origin!.lastSequence === lastSequence
    })
  }

  /** The error code for a new batch. A producer that is not known here may start at any sequence, unless `fromZero`. */
  check(origin: Origin, fromZero: boolean): number {
    if (this.isFenced(origin)) return KafkaCode.INVALID_PRODUCER_EPOCH
    const state = this.#states.get(origin.producerId)
    const last = state?.epoch === origin.epoch ? state.recent.at(-1)?.origin : undefined
    const expected = last ? (last.lastSequence + 1) % SEQUENCES : 0
    if ((state || fromZero) && origin.firstSequence !== expected) return KafkaCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    return !origin.transactional && this.#open.has(origin.producerId) ? KafkaCode.INVALID_TXN_STATE : KafkaCode.NONE
  }

  add(entry: Entry): void {
    const { origin, ending, baseOffset, lastOffset } = entry
    if (!origin) return
    const { producerId, epoch, transactional } = origin
    const state = this.#states.get(producerId)
    const recent = state?.epoch === epoch ? state.recent : []
    this.#states.set(producerId, { epoch, recent: ending ? recent : [...recent, entry].slice(-REMEMBERED_BATCHES) })
    if (!transactional) return
    const firstOffset = this.#open.get(producerId)
    if (!ending) return void this.#open.set(producerId, firstOffset ?? baseOffset)
    this.#open.delete(producerId)
    if (ending === 'abort' && firstOffset !== undefined) this.#aborted.push({ producerId, firstOffset, lastOffset })
  }

  /** As after `producer.id.expiration.ms`, which spares open transactions. */
  expire(): void {
    for (const producerId of this.#states.keys()) if (!this.#open.has(producerId)) this.#states.delete(producerId)
  }
}
