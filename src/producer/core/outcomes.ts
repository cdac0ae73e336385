import { partitionError } from '../../cluster/leaders.ts'
import { OdradekError } from '../../errors.ts'
import type { Produce, ResponseOf } from '../../protocol/index.ts'
import type { Accumulator } from './accumulator.ts'
import { answerFor, subjectOf } from './answers.ts'
import type { Batch } from './batch.ts'
import { type Identities, isAboutIdempotence } from './identities.ts'
import { outcomeUnknown, recordTooLarge } from './problems.ts'
import type { Answer, Attempt } from './sequence.ts'
import type { PartitionQueue } from './topic.ts'
import { NOT_IDEMPOTENT } from './types.ts'

type Result = ResponseOf<typeof Produce>['responses'][number]['partitionResponses'][number]

/** One batch in one request. */
export interface Flight {
  readonly queue: PartitionQueue
  readonly topic: string
  readonly topicId: string
  readonly attempt: Attempt<Batch>
}

/** Gives each answer to its partition's sequence, and carries out what follows. */
export class Outcomes {
  readonly #accumulator: Accumulator
  readonly #identities: Identities
  /** The last error code for a batch, and how often it came in a row. */
  readonly #repeats = new WeakMap<Batch, { errorCode: number; count: number }>()

  constructor(accumulator: Accumulator, identities: Identities) {
    this.#accumulator = accumulator
    this.#identities = identities
  }

  answered(flight: Flight, result: Result, error: OdradekError | undefined): void {
    const { errorCode } = result
    let count = 0
    if (error) {
      const before = this.#repeats.get(flight.attempt.batch)
      if (before?.errorCode === errorCode) count = before.count + 1
      this.#repeats.set(flight.attempt.batch, { errorCode, count })
    }
    this.#apply(flight, answerFor(errorCode, count), error, result)
  }

  unanswered(flight: Flight, error: OdradekError): void {
    this.#apply(flight, { type: error.retriable ? 'retry' : 'refused', doubt: true }, error, undefined)
  }

  #apply(flight: Flight, answer: Answer, error: OdradekError | undefined, result: Result | undefined): void {
    const { queue, attempt } = flight
    const { topic, partition } = queue
    if (error && queue.sequence.awaits(attempt)) queue.trouble = error
    for (const effect of queue.sequence.answer(attempt, answer, performance.now())) {
      if (effect.type === 'written') {
        const known = effect.implied || error ? undefined : result
        const where = { baseOffset: known?.baseOffset ?? -1n, logAppendTime: Number(known?.logAppendTimeMs ?? -1) }
        this.#accumulator.written(queue, effect.batch, { topic, partition, ...where })
      } else if (effect.type === 'failed') {
        this.#accumulator.failed(queue, effect.batch, effect.doubt ? outcomeUnknown(queue, error!) : error!)
      } else if (effect.type === 'refused') this.#refused(flight, error!, result)
      else this.#identities.sequenceLost(error!)
    }
    this.#accumulator.tidy(queue)
  }

  /** Only the records at fault are failed. Where the broker does not name them, halving the batch finds them. */
  #refused({ queue, attempt }: Flight, error: OdradekError, result: Result | undefined): void {
    const { batch, identity } = attempt
    if (this.#identities.amends(error, identity)) return queue.sequence.replace([batch], true)
    // A refusal is final, even under a code that is retriable at first.
    if (error.retriable) error = restated(error, error.message)
    const subject = result ? subjectOf(result.errorCode) : 'partition'
    if (!result || subject === 'partition' || batch.count === 1) {
      queue.sequence.replace([])
      if (subject === 'size') error = recordTooLarge(queue, batch.size, error)
      else if (identity !== NOT_IDEMPOTENT && isAboutIdempotence(error)) {
        error = restated(error, `${error.message}. To write without idempotence, set "idempotent" to false`)
      }
      return this.#accumulator.failed(queue, batch, error)
    }
    const topic = this.#accumulator.topics.get(queue.topic)
    if (subject === 'size') topic.maxBatchBytes = Math.min(topic.maxBatchBytes, batch.size >> 1)
    const named = result.recordErrors.filter(({ batchIndex }) => batchIndex >= 0 && batchIndex < batch.count)
    const messages = new Map(named.map((each) => [each.batchIndex, each.batchIndexErrorMessage]))
    const maxCount = messages.size > 0 ? batch.count : Math.ceil(batch.count / 2)
    const { kept, excluded } = batch.divide(topic.maxBatchBytes, maxCount, messages)
    queue.sequence.replace(kept)
    this.#accumulator.divided(batch, kept.length + excluded.size)
    for (const [index, part] of excluded) {
      const details = { broker: error.broker, message: messages.get(index) }
      const own = partitionError(result.errorCode, 'Writing to', queue, details)
      this.#accumulator.failed(queue, part, own.retriable ? restated(own, own.message) : own)
    }
  }
}

function restated({ code, kafkaCode, broker, topic, partition }: OdradekError, message: string): OdradekError {
  return new OdradekError(code, message, { kafkaCode, broker, topic, partition })
}
