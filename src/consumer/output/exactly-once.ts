// Outputs and offsets in one transaction (KIP-447).
//
// The open transaction holds the outputs of all inputs below their partitions' done positions, and of no others. So it
// can be committed at any moment, with those positions, and waits for no handler. Outputs of records that are done out
// of order wait here until the done position passes them.
import { Alarm, abortable, sleep, within } from '../../async.ts'
import { asOdradekError, OdradekError } from '../../errors.ts'
import { partitionKey } from '../../partitions.ts'
import type { FailedRecord } from '../../processing/failure-writer.ts'
import { type Completion, ProducerCore, type Transactions } from '../../producer/core/index.ts'
import type { Assignment } from '../assignment/assignment.ts'
import type { Commits } from '../commits.ts'
import type { Job } from '../delivery/jobs.ts'
import { type Group, groupMetadataOf } from '../group.ts'
import { KEEP_ALIVE_MS } from '../keep-alive.ts'
import type { Commit } from '../partition/offsets.ts'
import type { Partition } from '../partition/partition.ts'
import { Attempts, type Place, placesOf } from './attempts.ts'
import { LetterLimit } from './letter-limit.ts'
import { notWritten, type Output } from './staging.ts'
import { WriteAhead } from './write-ahead.ts'
import type { Writer, WriterSetup } from './writer.ts'

const COMMIT_INTERVAL_MS = 100
/** A crashed member's transaction holds back readers of its outputs, and its partitions' next owner, for this long. */
const TIMEOUT_MS = 10_000
/** Roughly what an output's objects take beside its bytes. */
const OUTPUT_OVERHEAD_BYTES = 200

export interface ExactlyOnceSetup extends WriterSetup {
  readonly group: Group
  readonly commits: Commits
  readonly assignment: Assignment
  readonly transactionalId: string
}

/** What one call has sent, or a dead letter or retry record, which has no `places`. */
interface Input {
  readonly outputs: Output[]
  readonly places: readonly Place[] | undefined
  readonly attempt: number
}

/** A partition's inputs that are done out of order, by offset. */
interface Waiting {
  readonly inputs: Map<number, Input>
  lowest: number
  bytes: number
}

export class ExactlyOnce implements Writer {
  readonly seesEveryJob = true
  readonly #setup: ExactlyOnceSetup
  readonly #core: ProducerCore
  readonly #transactions: Transactions
  readonly #attempts: Attempts
  readonly #waiting = new Map<Partition, Waiting>()
  readonly #alarm = new Alarm(() => this.#tick())
  readonly #writeAhead: WriteAhead
  readonly #completions = new WeakMap<Partition, Completion<number>>()
  /** Partitions with outputs in the open transaction. */
  #written = new Set<Partition>()
  #aborting: Promise<void> | undefined
  /** The offsets that are being committed. */
  #committing: Map<Partition, Commit> | undefined
  #ticking = false

  constructor(setup: ExactlyOnceSetup) {
    const { processing, assignment, commits, queue, transactionalId, mode, maxBytes } = setup
    const { cluster, lifecycle, reporter, failures } = processing
    const transactions = { transactionalId, timeoutMs: TIMEOUT_MS, exclusiveId: true }
    this.#setup = setup
    this.#writeAhead = new WriteAhead(maxBytes)
    this.#core = new ProducerCore(
      cluster,
      { sendTimeoutMs: Infinity, mode, maxBufferedBytes: this.#writeAhead.bytes, transactions },
      lifecycle.fail,
    )
    this.#transactions = this.#core.transactions as Transactions
    this.#attempts = new Attempts(new LetterLimit(failures, setup.maxAttempts))
    const follow = ({ offsets }: Partition): void => offsets.keepBehind(() => offsets.lastCommitted, 'reports')
    for (const partition of assignment.partitions) follow(partition)
    assignment.onAdd(follow)
    assignment.onProgress((partition) => this.#progressed(partition))
    commits.storeThrough((signal) => this.#commit(signal))
    failures.writeThrough((record) => this.#writeFailed(record))
    reporter.on('lost', () => this.#abort(new OdradekError('PARTITION_NOT_OWNED', 'The partitions were lost')))
    lifecycle.on('dispose', () => this.#alarm.clear())
    // A denied id or an old broker shows before any handler runs.
    queue.closeUntil(
      lifecycle.connect().then(
        () => this.#transactions.start().catch(lifecycle.fail),
        () => {},
      ),
    )
    this.#tickAfter(COMMIT_INTERVAL_MS)
  }

  accepts(partition: Partition): boolean {
    const { maxBytes, assignment } = this.#setup
    return (this.#waiting.get(partition)?.bytes ?? 0) < maxBytes / assignment.size
  }

  beforeCall(job: Job): void {
    this.#attempts.resume(job)
  }

  failed(job: Job): void {
    if (!job.lease.isVoid(job.index)) this.#attempts.note(placesOf(job), job.context.attempt)
  }

  write(job: Job, outputs: Output[] | undefined): void {
    const { lease, index, batch, context, failing } = job
    if (failing?.givenUp === 'for its outputs') this.#commitNow()
    if (outputs === undefined && this.#waiting.size === 0) return
    if (outputs !== undefined && this.#isPlain(job, outputs)) return this.#appendPlain(job, outputs)
    const isVoid = batch ? batch.parts.map((part) => part.lease.isVoid(part.from)) : [lease.isVoid(index)]
    if (isVoid.includes(true)) {
      // The rest of the batch is about to be done, and its outputs cannot be told from those of the void part.
      if (outputs && isVoid.includes(false))
        this.#abort(new OdradekError('TRANSACTION_ABORTED', 'A seek voided part of a batch'))
      return notWritten(outputs)
    }
    const places = placesOf(job)
    // What an earlier reading of these records left behind no longer counts.
    if (!failing?.givenUp) for (const place of places) this.#forget(place)
    if (outputs === undefined) return
    const input = { outputs, places, attempt: context.attempt }
    const [{ partition, from }] = places as [Place]
    const isNext = batch !== undefined || (index === lease.doneCount && partition.offsets.isFirst(lease))
    if (!isNext) return this.#hold(partition, from, input)
    for (const place of places) this.#drain(place.partition, place.from)
    this.#append(input, places)
  }

  /** The commit is what makes outputs count. */
  async flush(): Promise<void> {}

  /** One record, done in order at its first attempt, with nothing waiting and no tracer: nearly every call. */
  #isPlain({ lease, index, batch, context }: Job, outputs: readonly Output[]): boolean {
    if (batch !== undefined || context.attempt > 1 || this.#waiting.size > 0 || lease.isVoid(index)) return false
    return index === lease.doneCount && lease.partition.offsets.isFirst(lease) && outputs.every(isUntraced)
  }

  /** The offset is the token, so no object lives on until the brokers answer. Collecting those took a third of the time. */
  #appendPlain({ lease: { partition, slice }, index }: Job, outputs: readonly Output[]): void {
    const completion = this.#completions.get(partition) ?? this.#addCompletion(partition)
    const offset = slice.offsetNumberAt(index)
    this.#written.add(partition)
    for (const { raw } of outputs) this.#core.append(raw, completion, offset)
    if (this.#core.isFull) this.#waitForRoom()
  }

  #addCompletion(partition: Partition): Completion<number> {
    const completion: Completion<number> = {
      written() {},
      failed: (from, error) => this.#failed([{ partition, from, last: from }], 1, error),
    }
    this.#completions.set(partition, completion)
    return completion
  }

  #append({ outputs, places, attempt }: Input, sources: readonly { partition: Partition }[]): void {
    for (const { partition } of sources) this.#written.add(partition)
    const completion: Completion<Output['trace']> = {
      written: (trace, batch, index) => trace?.written(undefined, batch, index),
      failed: (trace, error) => {
        trace?.failed(undefined, error)
        this.#failed(places, attempt, error)
      },
    }
    for (const { raw, trace } of outputs) this.#core.append(raw, completion, trace)
    if (this.#core.isFull) this.#waitForRoom()
  }

  /** The next record with such an output would abort this one's dead letter too. */
  #commitNow(): void {
    const { queue, commits } = this.#setup
    queue.closeUntil(commits.autoCommit())
  }

  #waitForRoom(): void {
    const { queue } = this.#setup
    this.#writeAhead.reached()
    if (queue.open) queue.closeUntil(this.#core.room())
  }

  #hold(partition: Partition, offset: number, input: Input): void {
    const waiting = this.#waiting.get(partition) ?? { inputs: new Map<number, Input>(), lowest: Infinity, bytes: 0 }
    this.#forget({ partition, from: offset, last: offset })
    this.#waiting.set(partition, waiting)
    waiting.inputs.set(offset, input)
    waiting.lowest = Math.min(waiting.lowest, offset)
    waiting.bytes += bytesOf(input)
  }

  #forget({ partition, from, last }: Place): void {
    const waiting = this.#waiting.get(partition)
    if (!waiting) return
    for (const offset of from === last ? [from] : [...waiting.inputs.keys()]) {
      const input = offset >= from && offset <= last ? waiting.inputs.get(offset) : undefined
      if (!input) continue
      notWritten(input.outputs)
      waiting.inputs.delete(offset)
      waiting.bytes -= bytesOf(input)
    }
  }

  /** Appends the outputs that wait below `end`, in the order of their inputs. */
  #drain(partition: Partition, end: number): void {
    const waiting = this.#waiting.get(partition)
    if (!waiting || waiting.lowest >= end) return
    const { inputs } = waiting
    const passed: number[] = []
    if (end - waiting.lowest < inputs.size) {
      for (let offset = waiting.lowest; offset < end; offset++) if (inputs.has(offset)) passed.push(offset)
    } else for (const offset of [...inputs.keys()].sort((a, b) => a - b)) if (offset < end) passed.push(offset)
    waiting.lowest = end
    for (const offset of passed) {
      const input = inputs.get(offset) as Input
      inputs.delete(offset)
      waiting.bytes -= bytesOf(input)
      this.#append(input, [{ partition }])
    }
    if (inputs.size === 0) this.#waiting.delete(partition)
  }

  #progressed(partition: Partition): void {
    if (partition.phase !== 'released') {
      if (this.#waiting.has(partition)) this.#drain(partition, Number(partition.offsets.done?.offset ?? 0n))
    } else if (this.#written.has(partition)) {
      // Its outputs are in the transaction, and its offset no longer can be.
      this.#abort(new OdradekError('PARTITION_NOT_OWNED', `${partition.key} was released before its commit`))
    } else this.#discard(partition)
  }

  #discard(partition: Partition): void {
    for (const { outputs } of this.#waiting.get(partition)?.inputs.values() ?? []) notWritten(outputs)
    this.#waiting.delete(partition)
  }

  /** It waits like the output of a record that is done out of order, since its input is not marked done yet. */
  async #writeFailed({ source, ...record }: FailedRecord): Promise<void> {
    const { length } = await this.#core.partitions(record.topic)
    const partition = this.#setup.assignment.get(source)
    if (!partition || source.offset < (partition.offsets.done?.offset ?? Infinity)) return
    const outputs = [{ raw: { ...record, partition: source.partition % length }, trace: undefined }]
    this.#hold(partition, Number(source.offset), { outputs, places: undefined, attempt: 0 })
  }

  #failed(places: Input['places'], attempt: number, error: OdradekError): void {
    if (error.retriable && error.code !== 'TOPIC_NOT_FOUND') return
    const { lifecycle, cluster, failures } = this.#setup.processing
    if (cluster.signal.aborted) return
    if (places) return this.#attempts.note(places, attempt, error)
    const isRetry = failures.isRetryTopic(error.topic ?? '')
    const message = `A ${isRetry ? 'retry record' : 'dead letter'} cannot be written: ${error.message}`
    lifecycle.fail(
      new OdradekError(isRetry ? 'RETRY_TOPIC_FAILED' : 'DEAD_LETTER_FAILED', message, {
        topic: error.topic,
        cause: error,
      }),
    )
  }

  #tickAfter(ms: number): void {
    if (!this.#setup.processing.cluster.signal.aborted) this.#alarm.by(performance.now() + ms)
  }

  #tick(): void {
    const { commits, group, processing } = this.#setup
    this.#tickAfter(COMMIT_INTERVAL_MS)
    if (this.#ticking || this.#aborting || processing.lifecycle.stopping) return
    // In the middle of a join, the generation would be refused.
    if ((group.member?.commitGate ?? 'open') !== 'open') return
    this.#ticking = true
    void commits.autoCommit().then(() => (this.#ticking = false))
  }

  /** It runs in the commits' queue, so one at a time. If it rejects, the transaction is being aborted. */
  async #commit(signal: AbortSignal | undefined): Promise<void> {
    const { commits, group, assignment, processing } = this.#setup
    while (this.#aborting) await within(TIMEOUT_MS, abortable(this.#aborting, signal), timedOut).catch(notCommitted)
    for (const partition of this.#waiting.keys()) this.#progressed(partition)
    const due = new Map<Partition, Commit>()
    for (const partition of assignment.partitions) {
      const { offsets } = partition
      partition.learnEpoch()
      const commit = partition.mayCommit ? offsets.transactionalCommit() : undefined
      const isOld = offsets.stored !== undefined && performance.now() - offsets.storedAt > KEEP_ALIVE_MS
      // While a seek is being looked up, the outputs from before it have no offset to go with.
      if (!commit && this.#written.has(partition)) return
      if (commit && (isOld || this.#written.has(partition) || commit.position.offset !== offsets.committed))
        due.set(partition, commit)
    }
    if (due.size === 0) return
    this.#written = new Set()
    this.#committing = due
    const startedAt = performance.now()
    try {
      const offsets = Array.from(due, ([partition, commit]) =>
        commits.offsetOf({ partition, position: commit.position }),
      )
      this.#transactions.sendOffsets(offsets, groupMetadataOf(group)).catch(() => {})
      await within(TIMEOUT_MS, abortable(this.#transactions.commit(), signal), timedOut)
      if (this.#committing === due) this.#noteCommitted(due)
    } catch (thrown) {
      const error = asOdradekError(thrown)
      const isFatal =
        error.code === 'UNSUPPORTED_VERSION' || (error.code === 'AUTHORIZATION_FAILED' && error.topic === undefined)
      if (isFatal) processing.lifecycle.fail(error)
      if (this.#committing === due) this.#abort(error)
      notCommitted(error)
    } finally {
      this.#writeAhead.committed(performance.now() - startedAt)
      this.#core.setMaxBufferedBytes(this.#writeAhead.bytes)
    }
  }

  #noteCommitted(offsets: Map<Partition, Commit>): void {
    this.#committing = undefined
    this.#setup.commits.noteStored(
      Array.from(offsets, ([partition, commit]) => ({ partition, position: commit.position, commit })),
    )
    this.#attempts.prune()
    for (const partition of offsets.keys()) partition.advance()
  }

  /** Voids all that is not committed, and reads it again once the transaction has ended. */
  #abort(reason: OdradekError): void {
    const { assignment, processing, queue } = this.#setup
    if (this.#aborting) return
    const attempted = this.#committing
    this.#committing = undefined
    this.#written = new Set()
    for (const partition of this.#waiting.keys()) this.#discard(partition)
    this.#transactions.fail(reason)
    const rewound = new Map<Partition, number>()
    for (const partition of assignment.partitions) {
      if (!partition.offsets.done) continue
      partition.losePosition()
      rewound.set(partition, partition.version)
    }
    this.#aborting = this.#rewind(reason, rewound, attempted)
      .catch(processing.lifecycle.fail)
      .then(() => (this.#aborting = undefined))
    queue.closeUntil(this.#aborting)
  }

  async #rewind(
    reason: OdradekError,
    rewound: Map<Partition, number>,
    attempted: Map<Partition, Commit> | undefined,
  ): Promise<void> {
    const { group, processing } = this.#setup
    await this.#transactions.abort(reason)
    // The commit may have gone through after all. Only the group's stable offsets can tell.
    const asked = [...(attempted ?? [])].filter(([partition]) => rewound.has(partition))
    const stored = new Map(
      (await group.offsets.fetch(asked.map(([partition]) => partition))).map((each) => [
        partitionKey(each),
        each.offset,
      ]),
    )
    const committed = asked.filter(
      ([{ key, offsets }, { position }]) =>
        stored.get(key) === position.offset && offsets.committed !== position.offset,
    )
    if (committed.length > 0) this.#noteCommitted(new Map(committed))
    // An abort that keeps coming back must not spin.
    await sleep(COMMIT_INTERVAL_MS, processing.cluster.signal)
    for (const [partition, version] of rewound) if (partition.version === version) partition.rewindToCommit()
  }
}

function isUntraced({ trace }: Output): boolean {
  return trace === undefined
}

function bytesOf({ outputs }: Input): number {
  return outputs.reduce(
    (sum, { raw }) => sum + (raw.key?.length ?? 0) + (raw.value?.length ?? 0) + OUTPUT_OVERHEAD_BYTES,
    0,
  )
}

function timedOut(): OdradekError {
  return new OdradekError('REQUEST_TIMED_OUT', `The transaction was not committed in ${TIMEOUT_MS} ms`, {
    retriable: true,
  })
}

function notCommitted(cause: OdradekError): never {
  const message = `The transaction was not committed, so its records will be read again: ${cause.message}`
  throw new OdradekError('COMMIT_FAILED', message, { cause })
}
