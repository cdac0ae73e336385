import type { Client } from '../client/client.ts'
import { type CommandOptions, recordCommands } from '../client/commands.ts'
import { type ErrorCode, messageOf, OdradekError, quote } from '../errors.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import { describe, failureHeaders, retryMarkOf } from './dead-letter.ts'
import { failureWriter, type WriteFailed } from './failure-writer.ts'
import { MAX_FAILED, Outage, type OutageListener, type RecordAt, WINDOW_RECORDS } from './outage.ts'
import { OutputOutage } from './output-outage.ts'
import { Throttle } from './throttle.ts'
import type { AnyRecord, CommonEvents, CommonOptions, FailureOutcome, OutageSource, RetryTopic } from './types.ts'

/** Each kind of warning about failed records is given at most this often. */
const WARNING_INTERVAL_MS = 60_000

const SKIPPABLE = new Set<ErrorCode>([
  'HANDLER_FAILED',
  'DESERIALIZATION_FAILED',
  'DEAD_LETTER_FAILED',
  'RETRY_TOPIC_FAILED',
  'CORRUPT_BATCH',
  'BATCH_TOO_LARGE',
])

export interface FailureOptions extends CommonOptions {
  groupId?: string
  isolation?: string
  retryTopics?: readonly RetryTopic[]
  /** How the application can say that a record is bad. It ends the warning of an outage. */
  badRecordAdvice?: string
}

export function recordMessage({ topic, partition, offset }: RecordAt, problem: string): string {
  return `The record at offset ${offset} of topic ${quote(topic)} partition ${partition} ${problem}`
}

export function recordError(code: ErrorCode, record: RecordAt, problem: string, cause?: unknown): OdradekError {
  const { topic, partition, offset } = record
  return new OdradekError(code, recordMessage(record, problem), { topic, partition, offset, cause })
}

/** Decides what becomes of a record that cannot be deserialized or handled, and carries that out. */
export class FailurePolicy {
  /** Handlers and async deserializers depend on different things, so they are counted apart. */
  readonly outages: Readonly<Record<Exclude<OutageSource, 'output'>, Outage>>
  readonly outputOutage: OutputOutage
  readonly throttle: Throttle
  readonly #client: Client<CommonEvents>
  readonly #options: FailureOptions
  readonly #counts = { skipped: 0, deadLettered: 0, outages: 0 }
  readonly #warnedAt = new Map<string, number>()
  #write: WriteFailed
  #outOfOrder = false

  constructor(client: Client<CommonEvents>, options: FailureOptions) {
    this.#client = client
    this.#options = options
    this.#write = failureWriter(client.cluster)
    this.outages = {
      handler: new Outage(this.#watch('handler')),
      deserializer: new Outage(this.#watch('deserializer')),
    }
    this.outputOutage = new OutputOutage(this.#watch('output'))
    // Moving a record to a retry topic loses nothing, so it is not slowed.
    this.throttle = new Throttle(options.retryTopics ? undefined : this.outages.handler, options.maxRecordsPerSecond)
    client.lifecycle.on('dispose', () => {
      this.throttle.close()
      this.outputOutage.close()
    })
  }

  get counts(): Readonly<{ skipped: number; deadLettered: number; outages: number }> {
    return this.#counts
  }

  get writesLetters(): boolean {
    return this.#options.deadLetterTopic !== undefined
  }

  get hasRetryTopics(): boolean {
    return (this.#options.retryTopics?.length ?? 0) > 0
  }

  /** The reader works on a partition's records side by side. */
  noteOutOfOrder(): void {
    this.#outOfOrder = true
  }

  /** Replaces the way that dead letters and retry records are written. */
  writeThrough(write: WriteFailed): void {
    this.#write = write
  }

  /** `decide` and `carryOut`, with no regard to an outage. */
  async giveUp(
    error: OdradekError,
    record: AnyRecord,
    raw: ConsumerRecord | undefined,
    otherwise?: () => FailureOutcome,
  ): Promise<'skip' | 'deadLetter' | OdradekError> {
    const outcome = await this.decide(error, record, otherwise)
    return outcome instanceof OdradekError ? outcome : this.carryOut(outcome, error, () => raw as ConsumerRecord)
  }

  /** What the options say, or the error to stop with. `otherwise` decides if they say nothing. Never rejects. */
  async decide(
    error: OdradekError,
    record: AnyRecord,
    otherwise: () => FailureOutcome = () => 'stop',
  ): Promise<FailureOutcome | OdradekError> {
    const { onFailure } = this.#options
    if (error.code === 'INVALID_OPTION') return error
    const { topic = record.topic, partition = record.partition, offset = record.offset } = error
    const where = { topic, partition, offset }
    try {
      const outcome = onFailure ? await onFailure(error, record) : this.writesLetters ? 'deadLetter' : otherwise()
      if (outcome !== 'deadLetter') return outcome === 'skip' ? outcome : 'stop'
    } catch (cause) {
      return recordError('HOOK_FAILED', where, `failed, and onFailure threw: ${messageOf(cause)}`, cause)
    }
    if (this.writesLetters) return 'deadLetter'
    return recordError('DEAD_LETTER_FAILED', where, 'should be dead-lettered, but "deadLetterTopic" is not set', error)
  }

  /** Gives how the record came to be done, or the error to stop with. `raw` gives the record as it is in the log. */
  async carryOut(
    outcome: FailureOutcome,
    error: OdradekError,
    raw: () => ConsumerRecord,
  ): Promise<'skip' | 'deadLetter' | OdradekError> {
    if (outcome === 'deadLetter') return (await this.deadLetter(error, raw())) ?? outcome
    if (outcome === 'skip') this.#counts.skipped++
    this.#client.reporter.emit('failure', { error, outcome })
    return outcome === 'stop' ? error : outcome
  }

  /** Writes the record as a dead letter, whatever `onFailure` or an outage would say. Never rejects. */
  async deadLetter(error: OdradekError, raw: ConsumerRecord): Promise<OdradekError | undefined> {
    const topic = this.#options.deadLetterTopic as string
    const failure = await this.#forward('DEAD_LETTER_FAILED', topic, error, raw)
    if (failure) return failure
    const count = ++this.#counts.deadLettered
    const total = count === 1 ? 'Further ones are logged at most once a minute' : `That makes ${count} so far`
    this.warnRarely(
      'DEAD_LETTERED',
      `${error.message}. It is now in the dead-letter topic ${quote(topic)}. ${total}`,
      error,
    )
    this.#client.reporter.emit('failure', { error, outcome: 'deadLetter' })
    return undefined
  }

  isRetryTopic(topic: string): boolean {
    return this.#options.retryTopics?.some((each) => each.topic === topic) === true
  }

  /** When a record of a retry topic may be handed out, by `Date.now()`. Undefined if it is another group's. */
  dueAt(record: AnyRecord): number | undefined {
    const mark = retryMarkOf(record)
    if (mark === undefined) return 0
    return mark.groupId === (this.#options.groupId ?? '') ? mark.dueAt || 0 : undefined
  }

  /** Where a record of that topic goes when it has used its attempts, if that is a retry topic. */
  nextRetryTopic(topic: string): RetryTopic | undefined {
    const { retryTopics } = this.#options
    return retryTopics?.[retryTopics.findIndex((each) => each.topic === topic) + 1]
  }

  /** Never rejects. */
  async retryLater(
    { topic, delayMs }: RetryTopic,
    error: OdradekError,
    raw: ConsumerRecord,
    inOutage: boolean,
  ): Promise<OdradekError | undefined> {
    const failure = await this.#forward('RETRY_TOPIC_FAILED', topic, error, raw, { delayMs, inOutage })
    if (!failure) this.#client.reporter.emit('failure', { error, outcome: 'retryTopic' })
    return failure
  }

  /** Stops a `Consumer`. If a record is in its way, the error says how to see that and how to skip it. */
  stopAt(error: OdradekError): void {
    const { code, message, topic, partition, offset, nextOffset, kafkaCode, broker, cause } = error
    const { fail } = this.#client.lifecycle
    if (topic === undefined || partition === undefined || offset === undefined || !SKIPPABLE.has(code))
      return fail(error)
    const readable = code !== 'CORRUPT_BATCH' && code !== 'BATCH_TOO_LARGE'
    const options = { ...this.#options, outOfOrder: this.#outOfOrder && readable } as CommandOptions
    const commands = recordCommands(options, { topic, partition, offset }, readable)
    const details = { topic, partition, offset, nextOffset, kafkaCode, broker, cause }
    fail(commands ? new OdradekError(code, `${message}. ${commands}`, details) : error)
  }

  warnRarely(code: ErrorCode, message: string, { topic, partition, offset, cause }: OdradekError): void {
    const now = performance.now()
    if (now - (this.#warnedAt.get(code) ?? -Infinity) < WARNING_INTERVAL_MS) return
    this.#warnedAt.set(code, now)
    this.#client.reporter.warn(new OdradekError(code, message, { topic, partition, offset, cause }))
  }

  async #forward(
    code: ErrorCode,
    topic: string,
    error: OdradekError,
    raw: ConsumerRecord,
    later?: { delayMs: number; inOutage: boolean },
  ): Promise<OdradekError | undefined> {
    const { groupId } = this.#options
    const retried = this.isRetryTopic(raw.topic)
    // Stamped now: with its old timestamp, retention could delete it at once.
    const timestamp = Date.now()
    // The clock counts whole milliseconds, and a retry must not be early by a fraction of one.
    const retry = later && { dueAt: timestamp + later.delayMs + 1, inOutage: later.inOutage }
    try {
      const headers = failureHeaders(raw, error, { groupId, retried, retry })
      await this.#write({ topic, key: raw.key, value: raw.value, headers, timestamp, source: raw })
      return undefined
    } catch (cause) {
      const problem = `failed (${describe(error.cause ?? error)}), and could not be written to ${quote(topic)}`
      return recordError(code, raw, `${problem}: ${messageOf(cause)}`, cause)
    }
  }

  #describeOutage(source: OutageSource, { message }: OdradekError, isStuck = false): string {
    if (source === 'output') return `What handlers send cannot be written, so their records are held. ${message}`
    const { badRecordAdvice = 'call reject() for them' } = this.#options
    const sign = isStuck
      ? `Every partition is stuck at a record that fails in the ${source}`
      : `More than ${MAX_FAILED} of the last ${WINDOW_RECORDS} records have failed in the ${source}`
    const effect = this.hasRetryTopics ? 'held once they have been through the retry topics' : 'held and tried again'
    return `${sign}, which looks like an outage, so failed records are ${effect}. ${message}. If the records are really bad, ${badRecordAdvice}`
  }

  #watch(source: OutageSource): OutageListener {
    const { reporter } = this.#client
    return {
      began: (error, isStuck) => {
        this.#counts.outages++
        this.warnRarely('OUTAGE', this.#describeOutage(source, error, isStuck), error)
        reporter.emit('outage', { source, error })
      },
      ended(durationMs) {
        if (durationMs >= 1000)
          reporter.info(`The ${source}'s outage has ended after ${Math.round(durationMs / 1000)} s`)
        reporter.emit('outageEnded', { source, durationMs })
      },
      eased: () => this.throttle.ease(),
    }
  }
}
