import { invalidOption, OdradekError } from '../../errors.ts'
import type { HandlerContext } from '../../processing/types.ts'
import { type Completion, copyOf, type RawRecord } from '../../producer/core/index.ts'
import { prepare } from '../../producer/prepare.ts'
import type { SendTracing } from '../../producer/tracing.ts'
import type { Serializers } from '../../producer/types.ts'
import type { RunContext } from '../types.ts'

/** A record that a handler has sent. */
export interface Output {
  readonly raw: RawRecord
  /** Ends its span. */
  readonly trace: Completion<undefined> | undefined
}

export interface StagingSetup {
  readonly serializers: Serializers<unknown, unknown> | undefined
  readonly tracing: SendTracing
}

const UNTRACED: Completion<undefined> = { written() {}, failed() {} }

export function notWritten(outputs: readonly Output[] | undefined): void {
  for (const { trace } of outputs ?? []) {
    trace?.failed(undefined, new OdradekError('TRANSACTION_ABORTED', 'The attempt that sent the record does not count'))
  }
}

/** Gives each call a `send` of its own, so that work which a call has left behind cannot send for a later one. */
export class Stagings {
  readonly #setup: StagingSetup
  #spare: Staging | undefined
  #hasSent = false
  readonly #sent = (): void => void (this.#hasSent = true)

  constructor(setup: StagingSetup) {
    this.#setup = setup
  }

  /** Gives the context for the job's next call. */
  open(job: { staging?: Staging | undefined; readonly context: HandlerContext }): RunContext {
    if (job.staging === undefined || this.#hasSent) job.staging = this.#take()
    return job.staging.open(job.context)
  }

  #take(): Staging {
    const spare = this.#spare
    this.#spare = undefined
    return spare !== undefined && !this.#hasSent ? spare : new Staging(this.#setup, this.#sent)
  }

  /** After a call that has succeeded. Handlers that never send are spared the cost of a new one. */
  giveBack(staging: Staging | undefined): void {
    this.#spare = staging
  }
}

/** Keeps what a handler sends until its attempt has succeeded. */
export class Staging {
  readonly #setup: StagingSetup
  readonly #sent: () => void
  #outputs: Output[] | undefined
  #isOpen = false
  #base: HandlerContext | undefined
  #context: RunContext | undefined

  constructor(setup: StagingSetup, sent: () => void) {
    this.#setup = setup
    this.#sent = sent
  }

  /** Gives the context for an attempt. */
  open(base: HandlerContext): RunContext {
    this.#isOpen = true
    return base === this.#base ? (this.#context as RunContext) : this.#contextOf(base)
  }

  /** Gives what the attempt has sent. */
  close(): Output[] | undefined {
    const outputs = this.#outputs
    if (outputs !== undefined) this.#outputs = undefined
    this.#isOpen = false
    return outputs
  }

  #contextOf(base: HandlerContext): RunContext {
    this.#base = base
    const { signal, stopping, attempt } = base
    return (this.#context = { signal, stopping, attempt, send: this.#send })
  }

  readonly #send: RunContext['send'] = (records) => {
    this.#sent()
    if (!this.#isOpen) {
      throw new OdradekError(
        'INVALID_STATE',
        'send() was called after its handler had ended. Await the work that sends',
      )
    }
    // A wrong record leaves none of its array behind.
    if (!Array.isArray(records)) return this.#add(this.#prepare(records as never))
    for (const raw of records.map((record, index) => this.#prepare(record, index))) this.#add(raw)
  }

  #prepare(record: Parameters<typeof prepare>[0], index?: number): RawRecord {
    const raw = prepare(record, this.#setup.serializers, index)
    if (!(raw instanceof Promise)) return copyOf(raw)
    raw.catch(() => {})
    throw invalidOption(
      'serializers',
      'must be synchronous here. Await the serializer in the handler, and send its bytes',
    )
  }

  #add(given: RawRecord): void {
    const { tracing } = this.#setup
    let output: Output = { raw: given, trace: undefined }
    if (tracing.tracer) {
      const [raw, trace] = tracing.begin(given, UNTRACED)
      output = { raw, trace }
    }
    if (this.#outputs) this.#outputs.push(output)
    else this.#outputs = [output]
  }
}
