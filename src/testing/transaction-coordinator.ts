import { KafkaCode } from '../protocol/index.ts'
import { Group } from './groups/group.ts'
import { type Ending, encodeMarker } from './log/entry.ts'
import type { Partition } from './log/topic.ts'
import type { Settings } from './settings.ts'

export interface ProducerIdentity {
  producerId: bigint
  producerEpoch: number
}

/** A transactional id, as its coordinator has it. */
export interface TransactionDescription extends ProducerIdentity {
  /** Kafka's name for it. Markers are written at once, so there are no `Prepare` states. */
  state: 'Empty' | 'Ongoing' | 'CompleteCommit' | 'CompleteAbort'
  /** A node id, or -1 while there is none. */
  coordinator: number
}

/** What a transaction writes to: records to a partition, or offsets to a group. */
export type Participant = Partition | Group

export const NO_PRODUCER: ProducerIdentity = { producerId: -1n, producerEpoch: -1 }

const same = (a: ProducerIdentity, b: ProducerIdentity): boolean =>
  a.producerId === b.producerId && a.producerEpoch === b.producerEpoch

/** The coordinator's side of one transactional id, under both protocols of KIP-890. */
export class TransactionCoordinator {
  nodeId: number
  #state: TransactionDescription['state'] = 'Empty'
  #current = NO_PRODUCER
  /** Who asked for the last change of epoch. It may ask again, since the reply can be lost. */
  #previous = NO_PRODUCER
  #timeoutMs = 0
  #timer: NodeJS.Timeout | undefined
  readonly #participants = new Set<Participant>()
  readonly #settings: Settings
  readonly #newProducerId: () => bigint

  constructor(nodeId: number, settings: Settings, newProducerId: () => bigint) {
    this.nodeId = nodeId
    this.#settings = settings
    this.#newProducerId = newProducerId
  }

  describe(): TransactionDescription {
    return { state: this.#state, ...this.#current, coordinator: this.nodeId }
  }

  /** InitProducerId. `claimed` is `NO_PRODUCER` from a new producer, which fences every earlier one. */
  init(claimed: ProducerIdentity, timeoutMs: number): ProducerIdentity | number {
    const fresh = claimed.producerId < 0n || this.#current === NO_PRODUCER
    const repeated = !fresh && same(claimed, this.#previous)
    if (!fresh && !repeated && claimed.producerId !== this.#current.producerId) return KafkaCode.PRODUCER_FENCED
    if (this.abort()) return KafkaCode.CONCURRENT_TRANSACTIONS
    if (!fresh && !repeated && !same(claimed, this.#current)) return KafkaCode.PRODUCER_FENCED
    if (!repeated) {
      this.#previous = fresh ? NO_PRODUCER : this.#current
      this.#nextEpoch()
    }
    this.#state = 'Empty'
    this.#timeoutMs = timeoutMs
    return this.#current
  }

  /** Begins a transaction if none is open. Returns the error code. */
  add(producer: ProducerIdentity, participants: readonly Participant[]): number {
    const errorCode = this.#identify(producer)
    if (errorCode) return errorCode
    if (this.#state !== 'Ongoing') this.#timer = setTimeout(() => this.abort(), this.#timeoutMs)
    this.#state = 'Ongoing'
    for (const participant of participants) this.#participants.add(participant)
    return KafkaCode.NONE
  }

  /** The error code unless the participant has been added. */
  verify(producer: ProducerIdentity, participant: Participant): number {
    return this.#identify(producer) || (this.#participants.has(participant) ? 0 : KafkaCode.TRANSACTION_ABORTABLE)
  }

  /** EndTxn. Under the second protocol every transaction ends with a new epoch, and so does an abort of nothing. */
  end(producer: ProducerIdentity, ending: Ending, secondProtocol: boolean): ProducerIdentity | number {
    const done = this.#state === (ending === 'commit' ? 'CompleteCommit' : 'CompleteAbort')
    const errorCode = this.#identify(producer)
    if (errorCode) {
      const { producerId, producerEpoch } = this.#current
      const behind = same(producer, { producerId, producerEpoch: producerEpoch - 1 })
      const rotated = producerEpoch === 0 && same(producer, this.#previous)
      if (!secondProtocol || !this.#state.startsWith('Complete') || !(behind || rotated)) return errorCode
      return done ? this.#current : KafkaCode.INVALID_TXN_STATE
    }
    if (this.#state === 'Ongoing' || (secondProtocol && ending === 'abort')) {
      this.#complete(ending, secondProtocol)
      this.#previous = secondProtocol ? producer : this.#previous
      return this.#current
    }
    return done && !secondProtocol ? this.#current : KafkaCode.INVALID_TXN_STATE
  }

  /** Aborts the open transaction and fences its producer, as a timeout does. False if none is open. */
  abort(): boolean {
    if (this.#state !== 'Ongoing') return false
    this.#previous = this.#settings.transactionVersion >= 2 ? this.#current : NO_PRODUCER
    this.#complete('abort', true)
    return true
  }

  /** As after `transactional.id.expiration.ms`, which spares an open transaction. */
  expire(): void {
    if (this.#state === 'Ongoing') return
    this.#state = 'Empty'
    this.#current = this.#previous = NO_PRODUCER
  }

  close(): void {
    clearTimeout(this.#timer)
  }

  #identify({ producerId, producerEpoch }: ProducerIdentity): number {
    if (producerId < 0n || producerId !== this.#current.producerId) return KafkaCode.INVALID_PRODUCER_ID_MAPPING
    return producerEpoch === this.#current.producerEpoch ? KafkaCode.NONE : KafkaCode.PRODUCER_FENCED
  }

  #nextEpoch(): void {
    const { producerId, producerEpoch } = this.#current
    const exhausted = producerId < 0n || producerEpoch >= this.#settings.maxProducerEpoch
    this.#current = exhausted
      ? { producerId: this.#newProducerId(), producerEpoch: 0 }
      : { producerId, producerEpoch: producerEpoch + 1 }
  }

  #complete(ending: Ending, newEpoch: boolean): void {
    clearTimeout(this.#timer)
    const { producerId, producerEpoch } = this.#current
    const marker = encodeMarker(producerId, producerEpoch + Number(newEpoch), ending)
    for (const participant of this.#participants) {
      if (participant instanceof Group) participant.commits.endTransaction(producerId, ending)
      else participant.log.append(marker)
    }
    this.#participants.clear()
    this.#state = ending === 'commit' ? 'CompleteCommit' : 'CompleteAbort'
    if (newEpoch) this.#nextEpoch()
  }
}
