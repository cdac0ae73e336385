// The transactions of one producer, as its coordinator sees them. Pure: time is an argument, and I/O is an effect.
//
//   idle -> initializing -> open -> committing -> open
//                ^           |          |
//                +------- aborting <----+          (aborting or initializing -> fenced, for good)
//
// One request is out at a time. Under the first protocol, partitions and groups are added before they are written to,
// and the epoch lasts from one transaction to the next. So it is raised whenever an old request may still be on its
// way, or sequences have a gap. Under the second (KIP-890), brokers do the adding and every end raises the epoch.
//
// Brokers give the same errors to a producer that was replaced and to one whose transaction timed out. The answer to an
// abort tells them apart, under the second protocol. InitProducerId must not be used for that: it aborts a successor's
// open transaction before it compares epochs.
import { backoffMs } from '../../async.ts'
import { OdradekError, quote } from '../../errors.ts'
import { partitionKey, type TopicPartition } from '../../partitions.ts'
import { commitUnknown, transactionAborted } from './problems.ts'
import type { GroupMetadata, Identity, TransactionOffset, TransactionSettings } from './types.ts'

export interface Offsets {
  readonly group: GroupMetadata
  readonly offsets: readonly TransactionOffset[]
}

export type Request =
  /** With `unsure`, the coordinator must be able to check `expected`. */
  | { type: 'init'; expected: Identity | undefined; unsure: boolean }
  | { type: 'addPartitions'; identity: Identity; partitions: TopicPartition[] }
  | { type: 'addGroup'; identity: Identity; groupId: string }
  | ({ type: 'commitOffsets'; identity: Identity } & Offsets)
  | { type: 'end'; identity: Identity; commit: boolean }

export interface Success {
  /** From `init`, and under the second protocol from `end`. */
  identity?: Identity
  /** From `init`. */
  protocol?: 1 | 2
}

export type Event =
  | { type: 'start' | 'tick' }
  /** A batch waits for this partition. The request goes at the next `tick`, so that others can join it. */
  | { type: 'partition'; partition: TopicPartition }
  | ({ type: 'offsets' } & Offsets)
  /** All records of the transaction are written. */
  | { type: 'commit' }
  /** The transaction must not commit. Too late once the coordinator has been asked to. */
  | { type: 'abort'; reason: OdradekError }
  /** No Produce request from before the last `failed` is still awaited. Numbered batches of `gapIn` were dropped. */
  | { type: 'drained'; gapIn?: Identity }
  | { type: 'answer'; outcome: Success | OdradekError }

export type Effect =
  | { type: 'send'; request: Request }
  /** The oldest `offsets` are part of the transaction. */
  | { type: 'offsetsAdded' }
  | { type: 'committed' }
  /** The transaction is over, with all that waits for it. `drained` must follow. */
  | { type: 'failed'; error: OdradekError }
  /** A transaction can begin. */
  | { type: 'ready' }
  /** None can, for now or, if `FENCED`, for good. */
  | { type: 'stopped'; error: OdradekError }

type Phase = 'idle' | 'initializing' | 'open' | 'committing' | 'aborting' | 'fenced'

const OLD_EPOCH = ['PRODUCER_FENCED', 'INVALID_PRODUCER_EPOCH', 'INVALID_PRODUCER_ID_MAPPING']
/** Retriable, and the coordinator has done nothing. */
const NOT_YET = ['CONCURRENT_TRANSACTIONS', 'COORDINATOR_LOAD_IN_PROGRESS']

const isAmong = (names: readonly string[], { kafkaCode = '' }: OdradekError): boolean => names.includes(kafkaCode)

export class TransactionMachine {
  readonly #settings: TransactionSettings
  #effects: Effect[] = []
  #phase: Phase = 'idle'
  #identity: Identity | undefined
  #protocol: 1 | 2 = 1
  /** Whether the coordinator may have a transaction open. */
  #begun = false
  readonly #partitions = new Set<string>()
  readonly #wanted = new Map<string, TopicPartition>()
  readonly #groups = new Set<string>()
  #offsets: Offsets[] = []
  #commitWanted = false
  #commitInDoubt = false
  /** A request in this epoch got no answer and may still arrive, or its sequences have a gap. */
  #epochSpoiled = false
  #draining = 0
  /** The coordinator did not know this producer id. */
  #unsure = false
  /** The failure to report once it is known whether this producer is fenced. */
  #unreported: OdradekError | undefined
  #pending: Request | undefined
  #failures = 0
  #retryAt = 0

  constructor(settings: TransactionSettings) {
    this.#settings = settings
  }

  get phase(): Phase {
    return this.#phase
  }

  get identity(): Identity | undefined {
    return this.#identity
  }

  get protocol(): 1 | 2 {
    return this.#protocol
  }

  /** The identity to write to a partition with, if that is allowed now. */
  identityFor(partition: TopicPartition): Identity | undefined {
    return this.#phase === 'open' && this.#partitions.has(partitionKey(partition)) ? this.#identity : undefined
  }

  /** When the machine next needs a `tick`; `Infinity` for never. */
  deadline(): number {
    return !this.#pending && ((this.#phase === 'open' && this.#wanted.size > 0) || this.#nextRequest())
      ? this.#retryAt
      : Infinity
  }

  step(event: Event, now: number): Effect[] {
    this.#effects = []
    if (this.#phase === 'fenced') return []
    const begins = event.type === 'start' || event.type === 'partition' || event.type === 'offsets'
    if (begins && this.#phase === 'idle') this.#phase = 'initializing'
    switch (event.type) {
      case 'partition':
        this.#want(event.partition)
        return this.#effects
      case 'offsets':
        this.#offsets.push(event)
        break
      case 'commit':
        this.#commitWanted = true
        break
      case 'abort':
        if (this.#phase !== 'committing') this.#fail(transactionAborted(event.reason), event.reason)
        break
      case 'drained':
        this.#draining--
        this.#epochSpoiled ||= event.gapIn !== undefined && event.gapIn === this.#identity
        break
      case 'answer':
        this.#answered(event.outcome, now)
        break
      default:
    }
    this.#commitIfDue()
    const request = !this.#pending && now >= this.#retryAt && this.#nextRequest()
    if (request) {
      if (request.type !== 'init') this.#begun = true
      this.#pending = request
      this.#effects.push({ type: 'send', request })
    }
    return this.#effects
  }

  #want(partition: TopicPartition): void {
    const key = partitionKey(partition)
    if (this.#phase !== 'open' || this.#partitions.has(key)) return
    if (this.#protocol === 1) this.#wanted.set(key, partition)
    else {
      this.#partitions.add(key)
      this.#begun = true
    }
  }

  #nextRequest(): Request | undefined {
    const identity = this.#identity!
    switch (this.#phase) {
      case 'initializing':
        return { type: 'init', expected: this.#identity, unsure: this.#unsure }
      case 'committing':
        return { type: 'end', identity, commit: true }
      case 'aborting':
        // Under the first protocol, a batch that arrived after the abort would open a transaction that nobody ends.
        return this.#protocol === 1 && this.#draining > 0 ? undefined : { type: 'end', identity, commit: false }
      case 'open': {
        if (this.#wanted.size > 0) return { type: 'addPartitions', identity, partitions: [...this.#wanted.values()] }
        const [next] = this.#offsets
        if (!next) return undefined
        const { group, offsets } = next
        const mustAdd = this.#protocol === 1 && !this.#groups.has(group.groupId)
        return mustAdd
          ? { type: 'addGroup', identity, groupId: group.groupId }
          : { type: 'commitOffsets', identity, group, offsets }
      }
      default:
        return undefined
    }
  }

  #commitIfDue(): void {
    if (!this.#commitWanted || this.#unreported || this.#offsets.length > 0 || this.#phase === 'aborting') return
    this.#commitWanted = false
    if (this.#phase === 'open' && this.#begun) this.#phase = 'committing'
    else this.#effects.push({ type: 'committed' })
  }

  #answered(outcome: Success | OdradekError, now: number): void {
    const request = this.#pending!
    this.#pending = undefined
    if (outcome instanceof OdradekError) {
      const mayHaveWorked = outcome.retriable ? !isAmong(NOT_YET, outcome) : isUnclear(outcome)
      if (mayHaveWorked && request.type === 'end' && request.commit) this.#commitInDoubt = true
      if (mayHaveWorked && request.type !== 'init') this.#epochSpoiled = true
      if (outcome.retriable) {
        // The last transaction's markers take a few milliseconds. A group's coordinator calls that "loading".
        this.#retryAt = now + backoffMs(this.#failures++, isAmong(NOT_YET, outcome) ? 2 : 20)
        return
      }
    }
    this.#failures = 0
    if (request.type === 'init') this.#initialized(outcome)
    else if (request.type === 'end') this.#ended(request.commit, outcome)
    else if (this.#phase !== 'open') return
    else if (outcome instanceof OdradekError)
      this.#fail(isLasting(outcome) ? outcome : transactionAborted(outcome), outcome)
    else if (request.type === 'addGroup') this.#groups.add(request.groupId)
    else if (request.type === 'commitOffsets') {
      this.#offsets.shift()
      this.#effects.push({ type: 'offsetsAdded' })
    } else {
      for (const key of request.partitions.map(partitionKey)) {
        this.#wanted.delete(key)
        this.#partitions.add(key)
      }
    }
  }

  #initialized(outcome: Success | OdradekError): void {
    if (!(outcome instanceof OdradekError)) {
      this.#protocol = outcome.protocol ?? 1
      return this.#open(outcome.identity)
    }
    const unchecked = this.#unsure && outcome.code === 'UNSUPPORTED_VERSION'
    if (this.#identity && (isAmong(OLD_EPOCH, outcome) || unchecked)) this.#superseded(outcome)
    else this.#stop('idle', outcome)
  }

  #ended(commit: boolean, outcome: Success | OdradekError): void {
    if (outcome instanceof OdradekError) {
      if (commit) return this.#fail(this.#commitInDoubt ? commitUnknown(outcome) : transactionAborted(outcome), outcome)
      // The id has expired. If another producer has taken it since, that one has another producer id, and is safe.
      this.#unsure = outcome.kafkaCode === 'INVALID_PRODUCER_ID_MAPPING'
      if (isAmong(OLD_EPOCH, outcome) && !this.#unsure) this.#superseded(outcome)
      else this.#phase = 'initializing'
      return
    }
    if (commit) this.#effects.push({ type: 'committed' })
    if (this.#protocol === 2 && outcome.identity) this.#open(outcome.identity)
    else if (this.#protocol === 1 && !this.#epochSpoiled) this.#open(this.#identity)
    else this.#phase = 'initializing'
  }

  /** `error` is for those who wait, and `cause` is what happened. */
  #fail(error: OdradekError, cause: OdradekError): void {
    if (this.#unreported) return
    const aborts = this.#begun && (this.#phase === 'open' || this.#phase === 'committing')
    if (aborts) this.#phase = 'aborting'
    if (!aborts || !isAmong(OLD_EPOCH, cause)) return this.#report(error)
    this.#unreported = error
    this.#epochSpoiled = true
  }

  /** The coordinator has a later epoch. */
  #superseded(cause: OdradekError): void {
    if (!this.#settings.exclusiveId) return this.#stop('fenced', this.#fenced(cause))
    this.#identity = undefined
    this.#unsure = false
    this.#phase = 'initializing'
  }

  #stop(phase: 'idle' | 'fenced', error: OdradekError): void {
    this.#phase = phase
    this.#report(this.#unreported?.code === 'SEND_OUTCOME_UNKNOWN' ? commitUnknown(error) : error)
    this.#effects.push({ type: 'stopped', error })
  }

  #report(error: OdradekError): void {
    this.#unreported = undefined
    this.#wanted.clear()
    this.#offsets = []
    this.#commitWanted = false
    this.#draining++
    this.#effects.push({ type: 'failed', error })
  }

  #open(identity: Identity | undefined): void {
    if (this.#unreported) this.#report(this.#unreported)
    this.#phase = 'open'
    this.#identity = identity
    this.#begun = this.#commitInDoubt = this.#epochSpoiled = this.#unsure = false
    this.#partitions.clear()
    this.#wanted.clear()
    this.#groups.clear()
    this.#effects.push({ type: 'ready' })
  }

  #fenced(cause: OdradekError): OdradekError {
    const { transactionalId, timeoutMs } = this.#settings
    const message =
      `This producer is fenced: another has started with the transactional id ${quote(transactionalId)}, ` +
      `or a transaction stayed open past its ${timeoutMs} ms. Give each running producer an id of its own`
    return new OdradekError('FENCED', message, { cause, kafkaCode: cause.kafkaCode })
  }
}

/** Another transaction would fail in the same way. */
function isLasting({ code }: OdradekError): boolean {
  return code === 'AUTHORIZATION_FAILED' || code === 'UNSUPPORTED_VERSION' || code === 'AUTHENTICATION_FAILED'
}

/** Not retriable, and yet no clear refusal. */
function isUnclear({ kafkaCode }: OdradekError): boolean {
  return kafkaCode === undefined || kafkaCode === 'UNKNOWN_SERVER_ERROR'
}
