import type { Reporter } from '../client/reporter.ts'
import type { Cluster } from '../cluster/index.ts'
import type { AnyRecord, CommonEvents, CommonOptions, FailureOutcome } from '../consumer/types.ts'
import { type ErrorCode, messageOf, OdradekError, quote } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import { writeDeadLetter } from './dead-letter.ts'

export function recordError(
  code: ErrorCode,
  { topic, partition, offset }: TopicPartition & { offset: bigint },
  problem: string,
  cause?: unknown,
): OdradekError {
  const message = `The record at offset ${offset} of topic ${quote(topic)} partition ${partition} ${problem}`
  return new OdradekError(code, message, { topic, partition, offset, cause })
}

/** Decides what becomes of a record that cannot be deserialized or handled, and carries that out. */
export class FailurePolicy {
  skipped = 0
  deadLettered = 0
  readonly #cluster: Cluster
  readonly #options: CommonOptions<unknown, unknown> & { groupId?: string }
  readonly #reporter: Reporter<CommonEvents>

  constructor(
    cluster: Cluster,
    options: CommonOptions<unknown, unknown> & { groupId?: string },
    reporter: Reporter<CommonEvents>,
  ) {
    this.#cluster = cluster
    this.#options = options
    this.#reporter = reporter
  }

  get writesLetters(): boolean {
    return this.#options.deadLetterTopic !== undefined
  }

  /**
   * Gives undefined once the record is done, or the error to stop with. Never rejects.
   * `raw` is needed only if there is a dead-letter topic.
   */
  async settle(
    error: OdradekError,
    record: AnyRecord,
    raw: ConsumerRecord | undefined,
  ): Promise<OdradekError | undefined> {
    const { onFailure, deadLetterTopic, groupId } = this.#options
    if (error.code === 'INVALID_OPTION') return error
    let outcome: FailureOutcome = deadLetterTopic === undefined ? 'stop' : 'deadLetter'
    try {
      if (onFailure) outcome = await onFailure(error, record)
    } catch (cause) {
      return recordError('HOOK_FAILED', record, `failed, and onFailure threw: ${messageOf(cause)}`, cause)
    }
    if (outcome === 'deadLetter') {
      if (deadLetterTopic === undefined || raw === undefined) {
        return recordError(
          'DEAD_LETTER_FAILED',
          record,
          'should be dead-lettered, but "deadLetterTopic" is not set',
          error,
        )
      }
      try {
        await writeDeadLetter(this.#cluster, deadLetterTopic, raw, error, groupId)
      } catch (cause) {
        const problem = `failed (${messageOf(error.cause)}), and could not be written to ${quote(deadLetterTopic)}`
        return recordError('DEAD_LETTER_FAILED', raw, `${problem}: ${messageOf(cause)}`, cause)
      }
      this.deadLettered++
    } else if (outcome === 'skip') this.skipped++
    else outcome = 'stop'
    this.#reporter.emit('failure', { error, outcome })
    return outcome === 'stop' ? error : undefined
  }
}
