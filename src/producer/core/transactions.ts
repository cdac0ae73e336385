import { Alarm, type Deferred, deferred } from '../../async.ts'
import type { Cluster } from '../../cluster/index.ts'
import { OdradekError } from '../../errors.ts'
import type { Accumulator } from './accumulator.ts'
import type { Batch } from './batch.ts'
import type { Identities } from './identities.ts'
import { commitUnknown, transactionAborted } from './problems.ts'
import type { PartitionQueue } from './topic.ts'
import { type Effect, type Event, TransactionMachine } from './transaction-machine.ts'
import { FIRST_PROTOCOL, TransactionRequests } from './transaction-requests.ts'
import type { GroupMetadata, Identity, TransactionOffset, TransactionSettings } from './types.ts'

export interface TransactionsListener {
  /** There may be something new to send. */
  wake(): void
  /** Resolves when the Produce requests so far are answered or lost. */
  idle(): Promise<void>
  fenced(error: OdradekError): void
}

/**
 * Runs the transaction machine. A transaction begins with its first record or offsets. If any of them fails, so does
 * everything else, then and later, until `abort` has resolved.
 */
export class Transactions implements Identities {
  readonly transactionalId: string
  trouble: OdradekError | undefined
  readonly #machine: TransactionMachine
  readonly #requests: TransactionRequests
  readonly #accumulator: Accumulator
  readonly #listener: TransactionsListener
  readonly #alarm = new Alarm(() => this.#step({ type: 'tick' }))
  /** The number of the transaction whose records may be sent. */
  #current = 0
  #failure: OdradekError | undefined
  /** Of a record that was appended during a commit. */
  #nextFailure: OdradekError | undefined
  #ready: Deferred<void> | undefined
  #commit: Deferred<void> | undefined
  #offsets: Deferred<void>[] = []
  /** Those that this transaction has asked to write to. */
  readonly #queues = new Set<PartitionQueue>()
  #effects: Effect[] = []
  #applying = false
  #tickQueued = false
  #closed: OdradekError | undefined

  constructor(
    cluster: Cluster,
    settings: TransactionSettings,
    accumulator: Accumulator,
    listener: TransactionsListener,
  ) {
    this.transactionalId = settings.transactionalId
    this.#machine = new TransactionMachine(settings)
    this.#requests = new TransactionRequests(cluster, settings)
    this.#accumulator = accumulator
    this.#listener = listener
  }

  get maxProduceVersion(): number {
    return this.#machine.protocol === 1 ? FIRST_PROTOCOL.Produce : Infinity
  }

  /** Resolves when the coordinator has fenced earlier producers with this id, and ended their transactions. */
  start(): Promise<void> {
    if (this.#closed) return Promise.reject(this.#closed)
    if (this.#machine.phase === 'open') return Promise.resolve()
    const { promise } = (this.#ready ??= deferred())
    this.#step({ type: 'start' })
    return promise
  }

  /** There is no need to await this before `commit`. */
  sendOffsets(offsets: readonly TransactionOffset[], group: GroupMetadata): Promise<void> {
    const added = deferred()
    const refusal = this.#refusal('sendOffsets')
    if (refusal) added.reject(refusal)
    else if (offsets.length === 0) added.resolve()
    else {
      this.#offsets.push(added)
      this.#step({ type: 'offsets', offsets, group })
    }
    return added.promise
  }

  /** Commits the records and offsets so far. Records appended from now on wait, and are the next transaction's. */
  commit(): Promise<void> {
    const refusal = this.#refusal('commit')
    if (refusal) return Promise.reject(refusal)
    const commit = (this.#commit = deferred())
    void this.#accumulator.flush(true).then(() => {
      if (this.#commit === commit) this.#step({ type: 'commit' })
    })
    return commit.promise
  }

  /** Dooms the transaction, unless the coordinator has been asked to commit it. `abort` must follow. */
  fail(reason: OdradekError): void {
    if (!this.#failure) this.#step({ type: 'abort', reason })
  }

  /** Resolves when the next transaction can begin. A commit that cannot be stopped is awaited, and what follows it aborted. */
  async abort(
    reason = new OdradekError('TRANSACTION_ABORTED', 'The transaction was aborted', { retriable: true }),
  ): Promise<void> {
    if (this.#machine.phase === 'committing') await this.#commit?.promise.catch(() => {})
    this.fail(reason)
    try {
      if (this.#closed || this.#machine.phase !== 'idle') await this.start()
    } finally {
      if (!this.#closed) this.#setFailure(undefined)
    }
  }

  identityFor(queue: PartitionQueue, batch: Batch): Identity | undefined {
    if (batch.origin.flush.transaction !== this.#current) return undefined
    const identity = this.#machine.identityFor(queue)
    if (identity) return identity
    this.#queues.add(queue)
    this.#step({ type: 'partition', partition: { topic: queue.topic, partition: queue.partition } })
    return this.#machine.identityFor(queue)
  }

  sequenceLost(error: OdradekError): void {
    this.fail(error)
  }

  amends(): boolean {
    return false
  }

  recordFailed(error: OdradekError, transaction: number): void {
    if (transaction > this.#current) this.#nextFailure ??= error
    else if (transaction === this.#current) this.fail(error)
  }

  close(error: OdradekError): void {
    if (this.#closed) return
    this.#closed = this.#failure = error
    this.#alarm.clear()
    if (this.#machine.phase === 'committing') this.#commit?.reject(commitUnknown(error))
    this.#rejectWaiting(error)
    this.#ready?.reject(error)
  }

  #refusal(call: string): OdradekError | undefined {
    if (this.#failure || !this.#commit) return this.#failure
    return new OdradekError('INVALID_STATE', `${call} was called while a transaction is being committed`)
  }

  /** Effects call completions, which may call back in. They are still applied in order. */
  #step(event: Event): void {
    if (this.#closed) return
    this.#effects.push(...this.#machine.step(event, performance.now()))
    if (this.#applying) return
    this.#applying = true
    for (let effect = this.#effects.shift(); effect && !this.#closed; effect = this.#effects.shift())
      this.#apply(effect)
    this.#applying = false
    if (!this.#closed) this.#scheduleTick()
  }

  #scheduleTick(): void {
    if (this.#tickQueued) return
    const at = this.#machine.deadline()
    if (at > performance.now()) return this.#alarm.by(at)
    this.#tickQueued = true
    queueMicrotask(() => {
      this.#tickQueued = false
      this.#step({ type: 'tick' })
    })
  }

  #apply(effect: Effect): void {
    switch (effect.type) {
      case 'send':
        return void this.#requests.send(effect.request, this.#machine.protocol).then((outcome) => {
          this.trouble = outcome instanceof OdradekError ? outcome : undefined
          this.#step({ type: 'answer', outcome })
          this.#listener.wake()
        })
      case 'offsetsAdded':
        return this.#offsets.shift()?.resolve()
      case 'committed':
        return this.#committed()
      case 'failed':
        return this.#failed(effect.error)
      case 'ready':
        this.#queues.clear()
        this.#ready?.resolve()
        this.#ready = undefined
        return
      case 'stopped':
        this.#ready?.reject(effect.error)
        this.#ready = undefined
        if (effect.error.code === 'FENCED') this.#listener.fenced(effect.error)
    }
  }

  #committed(): void {
    const failure = this.#nextFailure
    this.#nextFailure = undefined
    this.#current = this.#accumulator.transaction
    this.#commit?.resolve()
    this.#commit = undefined
    this.#listener.wake()
    if (failure) this.fail(failure)
  }

  #failed(error: OdradekError): void {
    this.#nextFailure = undefined
    this.#current = this.#accumulator.transaction
    this.#rejectWaiting(error)
    this.#setFailure(error)
    // A denial of one topic is its records' own failure. The others are only dragged along.
    const denied = error.kafkaCode === 'TOPIC_AUTHORIZATION_FAILED' && !error.retriable ? error.topic : undefined
    const shared = forRecords(error)
    this.#accumulator.failAll((topic) => (topic === denied ? error : shared), false)
    const { identity } = this.#machine
    const gapIn = Array.from(this.#queues).some(({ sequence }) => sequence.retired === identity) ? identity : undefined
    void this.#listener.idle().then(() => this.#step({ type: 'drained', gapIn }))
  }

  #setFailure(error: OdradekError | undefined): void {
    this.#failure = error
    this.#accumulator.refuse(error && forRecords(error))
  }

  #rejectWaiting(error: OdradekError): void {
    for (const waiter of this.#offsets.splice(0)) waiter.reject(error)
    this.#commit?.reject(error)
    this.#commit = undefined
  }
}

function forRecords(error: OdradekError): OdradekError {
  return error.code === 'FENCED' ? error : transactionAborted(error)
}
