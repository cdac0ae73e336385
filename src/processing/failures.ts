import type { Client } from '../client/client.ts'
import { type ErrorCode, messageOf, OdradekError, quote } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import { writeDeadLetter } from './dead-letter.ts'
import type { AnyRecord, CommonEvents, CommonOptions, FailureOutcome } from './types.ts'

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
  readonly #client: Client<CommonEvents>
  readonly #options: CommonOptions & { groupId?: string }
  readonly #counts = { skipped: 0, deadLettered: 0 }

  constructor(client: Client<CommonEvents>, options: CommonOptions & { groupId?: string }) {
    this.#client = client
    this.#options = options
  }

  get counts(): Readonly<{ skipped: number; deadLettered: number }> {
    return this.#counts
  }

  get writesLetters(): boolean {
    return this.#options.deadLetterTopic !== undefined
  }

  /**
   * Gives how the record came to be done, or the error to stop with. Never rejects. `raw` is needed only if there is a
   * dead-letter topic, and `otherwise` decides if there is neither that nor `onFailure`.
   */
  async giveUp(
    error: OdradekError,
    record: AnyRecord,
    raw: ConsumerRecord | undefined,
    otherwise: () => FailureOutcome = () => 'stop',
  ): Promise<'skip' | 'deadLetter' | OdradekError> {
    const { onFailure, deadLetterTopic, groupId } = this.#options
    if (error.code === 'INVALID_OPTION') return error
    let outcome: FailureOutcome
    try {
      outcome = onFailure ? await onFailure(error, record) : this.writesLetters ? 'deadLetter' : otherwise()
    } catch (cause) {
      return recordError('HOOK_FAILED', record, `failed, and onFailure threw: ${messageOf(cause)}`, cause)
    }
    if (outcome === 'deadLetter') {
      if (deadLetterTopic === undefined || raw === undefined) {
        const problem = 'should be dead-lettered, but "deadLetterTopic" is not set'
        return recordError('DEAD_LETTER_FAILED', record, problem, error)
      }
      try {
        await writeDeadLetter(this.#client.cluster, deadLetterTopic, raw, error, groupId)
      } catch (cause) {
        const problem = `failed (${messageOf(error.cause)}), and could not be written to ${quote(deadLetterTopic)}`
        return recordError('DEAD_LETTER_FAILED', raw, `${problem}: ${messageOf(cause)}`, cause)
      }
      this.#counts.deadLettered++
    } else if (outcome === 'skip') this.#counts.skipped++
    else outcome = 'stop'
    this.#client.reporter.emit('failure', { error, outcome })
    return outcome === 'stop' ? error : outcome
  }
}
