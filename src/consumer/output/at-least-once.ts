import { backoffMs, type Deferred, deferred, sleep, unlessAborted, waitAtMost } from '../../async.ts'
import { OdradekError } from '../../errors.ts'
import type { Position } from '../../fetch/index.ts'
import { recordError } from '../../processing/failures.ts'
import { type Completion, ProducerCore } from '../../producer/core/index.ts'
import { type Job, partsOf } from '../delivery/jobs.ts'
import type { Partition } from '../partition/partition.ts'
import type { Slice } from '../partition/slice.ts'
import { Attempts } from './attempts.ts'
import { HeldOutputs, mustWait } from './held-outputs.ts'
import { isAboutTopic, LetterLimit } from './letter-limit.ts'
import { notWritten, type Output } from './staging.ts'
import { outputProblem, type Writer, type WriterSetup } from './writer.ts'

/** How long a commit, revoke or stop waits for outputs. After that their inputs are left uncommitted. */
const FLUSH_MS = 5000
const GROUP_INPUTS = 256

/** Inputs of one partition whose outputs are not all written. They are counted together, as a set of each would cost more than the write. */
interface Group {
  readonly partition: Partition
  /** Of the lowest. */
  first: { slice: Slice; index: number; offset: number }
  size: number
  open: number
}

/** The records of one call of a handler. */
interface Input {
  readonly parts: { slice: Slice; from: number; to: number; group: Group }[]
  readonly bytes: number
  open: number
  /** Resolves with false if it is to be tried again. */
  givingUp?: Promise<boolean>
}

interface Pending {
  readonly output: Output
  readonly input: Input
  readonly sequence: number
  failures: number
}

/** Writes outputs as soon as their handler has succeeded. Later inputs go on, and only the commit waits. */
export class AtLeastOnce implements Writer {
  readonly seesEveryJob = false
  readonly #setup: WriterSetup
  readonly #groups = new WeakMap<Partition, { open: Set<Group>; filling: Group | undefined }>()
  readonly #letters: LetterLimit
  readonly #attempts: Attempts
  readonly #held: HeldOutputs<Pending>
  readonly #completion: Completion<Pending> = {
    written: ({ output, input }, batch, index) => {
      output.trace?.written(undefined, batch, index)
      this.#ended(input, true)
    },
    failed: (pending, error) => void this.#recover(pending, error).catch(this.#setup.processing.lifecycle.fail),
  }
  #core: ProducerCore | undefined
  #sequence = 0
  #inputs = 0
  /** Of the open inputs, which are kept for their dead letters. */
  #inputBytes = 0
  #room: Deferred<void> | undefined
  #idle: Deferred<void> | undefined

  constructor(setup: WriterSetup) {
    this.#setup = setup
    this.#letters = new LetterLimit(setup.processing.failures, setup.maxAttempts)
    this.#attempts = new Attempts(this.#letters)
    this.#held = new HeldOutputs(setup.processing, {
      send: (pending) => this.#append(pending),
      probe: (pending) => this.#probe(pending),
      giveUp: (pending, refusal) => this.#refused(pending, refusal),
    })
  }

  accepts(): boolean {
    return true
  }

  beforeCall(job: Job): void {
    if (job.batch !== undefined && job.batch.size > 1) this.#attempts.resume(job)
  }

  write(job: Job, outputs: Output[] | undefined): void {
    if (outputs === undefined) return
    if (job.batch === undefined && job.lease.isVoid(job.index)) return notWritten(outputs)
    let bytes = 0
    const current =
      job.batch === undefined ? partsOf(job) : partsOf(job).filter(({ lease, from }) => !lease.isVoid(from))
    const parts = current.map(({ lease: { slice, partition }, from, to }) => {
      bytes += Math.ceil((slice.bytes * (to - from)) / slice.size)
      return { slice, from, to, group: this.#join(partition, slice, from) }
    })
    if (parts.length === 0) return notWritten(outputs)
    const input: Input = { parts, bytes, open: outputs.length }
    this.#inputs++
    this.#inputBytes += bytes
    for (const output of outputs) this.#append({ output, input, sequence: this.#sequence++, failures: 0 })
    if (this.#isFull && !this.#room) this.#setup.queue.closeUntil((this.#room = deferred()).promise)
  }

  async flush(): Promise<void> {
    const { cluster, lifecycle, reporter } = this.#setup.processing
    if (this.#inputs === 0) return
    // While handlers go on there may always be open inputs, so then only what is in the producer now is waited for.
    const written = lifecycle.stopping ? (this.#idle ??= deferred()).promise : (this.#core as ProducerCore).flush()
    let isWritten = false
    const noted = written.then(() => (isWritten = true))
    await waitAtMost(FLUSH_MS, unlessAborted(noted, cluster.signal))
    if (isWritten || this.#inputs === 0 || lifecycle.error) return
    const when = lifecycle.stopping ? 'before the consumer closed' : `within ${FLUSH_MS} ms`
    const message = `What ${this.#inputs} handler calls sent was not acknowledged ${when}`
    if (this.#setup.commits)
      reporter.warn(new OdradekError('COMMIT_FAILED', `${message}, so their records are not committed`))
    else if (lifecycle.stopping) lifecycle.fail(new OdradekError('SEND_OUTCOME_UNKNOWN', message))
  }

  get #isFull(): boolean {
    return this.#core?.isFull === true || this.#inputBytes >= this.#setup.maxBytes
  }

  #append(pending: Pending): void {
    const { processing, mode, maxBytes: maxBufferedBytes } = this.#setup
    this.#core ??= new ProducerCore(processing.cluster, { sendTimeoutMs: Infinity, mode, maxBufferedBytes })
    const { raw } = pending.output
    if (!this.#held.join(raw.topic, pending)) this.#core.append(raw, this.#completion, pending)
  }

  #probe(pending: Pending): Promise<OdradekError | undefined> {
    return new Promise((resolve) => {
      const completion: Completion<Pending> = {
        written: (...result) => {
          this.#completion.written(...result)
          resolve(undefined)
        },
        failed: (_, error) => {
          if (!mustWait(error)) this.#completion.failed(pending, error)
          resolve(mustWait(error) ? error : undefined)
        },
      }
      this.#core?.append(pending.output.raw, completion, pending)
    })
  }

  #join(partition: Partition, slice: Slice, index: number): Group {
    let groups = this.#groups.get(partition)
    if (!groups) {
      const open = new Set<Group>()
      this.#groups.set(partition, (groups = { open, filling: undefined }))
      partition.offsets.keepBehind(() => lowestOf(open), 'commits')
    }
    const offset = slice.offsetNumberAt(index)
    let group = groups.filling
    if (!group || group.size >= GROUP_INPUTS || group.open === 0) {
      group = groups.filling = { partition, first: { slice, index, offset }, size: 0, open: 0 }
      groups.open.add(group)
    } else if (offset < group.first.offset) group.first = { slice, index, offset }
    group.size++
    group.open++
    return group
  }

  #leave(group: Group): void {
    if (--group.open > 0) return
    const groups = this.#groups.get(group.partition)
    groups?.open.delete(group)
    if (groups?.filling === group) groups.filling = undefined
    group.partition.advance()
  }

  /** An input that is not `done` holds its partition's commit back for good. */
  #ended(input: Input, done: boolean): void {
    if (--input.open > 0) return
    if (done) for (const { group } of input.parts) this.#leave(group)
    this.#inputBytes -= input.bytes
    if (--this.#inputs === 0) {
      this.#inputBytes = 0
      this.#idle?.resolve()
      this.#idle = undefined
    }
    if (!this.#room || this.#isFull) return
    this.#room.resolve()
    this.#room = undefined
  }

  async #recover(pending: Pending, error: OdradekError): Promise<void> {
    const { cluster } = this.#setup.processing
    const { output } = pending
    if (cluster.signal.aborted) return output.trace?.failed(undefined, error)
    if (mustWait(error)) return this.#held.hold(output.raw.topic, pending, error)
    if (await this.#refused(pending, error)) return
    await sleep(backoffMs(pending.failures++, 100), cluster.signal)
    this.#append(pending)
  }

  /** Gives false if the output is to be tried again. */
  async #refused({ input, output }: Pending, refusal: OdradekError): Promise<boolean> {
    if (!input.givingUp) this.#isolate(input)
    const givingUp = (input.givingUp ??= this.#giveUp(input, refusal))
    const done = await givingUp
    if (!done && input.givingUp === givingUp) input.givingUp = undefined
    if (!done && !this.#setup.processing.lifecycle.stopping) return false
    // The other outputs of the input must not make it done.
    if (!done) input.parts.length = 0
    output.trace?.failed(undefined, refusal)
    this.#ended(input, done)
    return true
  }

  /** Lets the commit reach the failing input. */
  #isolate({ parts }: Input): void {
    for (const part of parts) {
      const { group, slice, from } = part
      const groups = this.#groups.get(group.partition)
      if (groups) groups.filling = undefined
      part.group = this.#join(group.partition, slice, from)
      if (groups) groups.filling = undefined
      this.#leave(group)
    }
  }

  /** Outputs cannot be told apart by input, so a batch is read again, and goes to the handler a record at a time. */
  #readAgain({ parts }: Input, refusal: OdradekError): void {
    const places = parts.map(({ slice, from, to, group: { partition } }) => {
      const start = slice.positionAfter(from)
      if (!slice.hasOriginals(from, to)) partition.buffer.handOutCopies()
      if (start.offset < (partition.offsets.done?.offset ?? 0n)) partition.seekTo(start, true)
      return { partition, from: slice.offsetNumberAt(from), last: slice.offsetNumberAt(to - 1) }
    })
    this.#attempts.prune()
    this.#attempts.note(places, 1, refusal)
  }

  async #giveUp(input: Input, cause: OdradekError): Promise<boolean> {
    const { failures } = this.#setup.processing
    const problem = outputProblem(cause)
    const left = input.parts.filter(({ from, to }) => from < to)
    const isBatch = left.reduce((sum, { from, to }) => sum + to - from, 0) > 1
    // A dead letter needs bytes that the application has not written to.
    if ((isBatch && !isAboutTopic(cause)) || !left.every(({ slice, from, to }) => slice.hasOriginals(from, to))) {
      this.#readAgain({ ...input, parts: left }, cause)
      return true
    }
    for (const part of input.parts) {
      for (const { slice, group } = part; part.from < part.to; part.from++) {
        const { topic: source, partition } = group.partition
        const error = recordError(
          'HANDLER_FAILED',
          { topic: source, partition, offset: slice.offsetAt(part.from) },
          problem,
          cause,
        )
        const decision = await failures.decide(error, slice.record(part.from))
        if (decision === 'deadLetter' && !this.#letters.mayGiveUp(cause)) return false
        const outcome =
          decision instanceof OdradekError
            ? decision
            : await failures.carryOut(decision, error, () => slice.original(part.from))
        if (!(outcome instanceof OdradekError)) continue
        failures.stopAt(outcome)
        return false
      }
    }
    return true
  }
}

function lowestOf(groups: ReadonlySet<Group>): Position | undefined {
  let lowest: Group['first'] | undefined
  for (const { first } of groups) if (first.offset < (lowest?.offset ?? Infinity)) lowest = first
  return lowest?.slice.positionAfter(lowest.index)
}
