// What the error codes of a Produce response mean for a batch.
import { isRetriableCode, KafkaCode } from '../../protocol/index.ts'
import type { Answer } from './sequence.ts'

const codes = (...names: (keyof typeof KafkaCode)[]): ReadonlySet<number> =>
  new Set(names.map((name) => KafkaCode[name]))

const TOO_LARGE = codes('MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE')
/** Before 2.4, a record without a key on a compacted topic is CORRUPT_MESSAGE. */
const BAD_RECORD = codes('INVALID_RECORD', 'INVALID_TIMESTAMP', 'CORRUPT_MESSAGE')
const OUT_OF_SEQUENCE = codes(
  'OUT_OF_ORDER_SEQUENCE_NUMBER',
  'UNKNOWN_PRODUCER_ID',
  'INVALID_PRODUCER_EPOCH',
  'PRODUCER_FENCED',
  'INVALID_PRODUCER_ID_MAPPING',
  'INVALID_TXN_STATE',
  'TRANSACTION_ABORTABLE',
)
/** Retriable, and given only before the append. NOT_LEADER_OR_FOLLOWER, for one, can also come after it. */
const NOT_APPENDED = codes(
  'CORRUPT_MESSAGE',
  'NOT_ENOUGH_REPLICAS',
  'UNKNOWN_TOPIC_OR_PARTITION',
  'UNKNOWN_TOPIC_ID',
  'CONCURRENT_TRANSACTIONS',
)
/** These may pass or last, so they are retried a few times. */
const UNCLEAR = codes('CORRUPT_MESSAGE', 'UNKNOWN_SERVER_ERROR')
const UNCLEAR_RETRIES = 2

/** `repeats` counts the answers in a row before this one that had the same code. */
export function answerFor(errorCode: number, repeats: number): Answer {
  if (errorCode === 0 || errorCode === KafkaCode.DUPLICATE_SEQUENCE_NUMBER) return { type: 'written' }
  if (OUT_OF_SEQUENCE.has(errorCode)) return { type: 'outOfSequence' }
  const retriable = isRetriableCode(errorCode)
  const doubt = retriable ? !NOT_APPENDED.has(errorCode) : errorCode === KafkaCode.UNKNOWN_SERVER_ERROR
  const retry = UNCLEAR.has(errorCode) ? repeats < UNCLEAR_RETRIES : retriable
  return { type: retry ? 'retry' : 'refused', doubt }
}

/** Whether a refusal is about the batch's size, about some of its records, or about any write to the partition. */
export function subjectOf(errorCode: number): 'size' | 'records' | 'partition' {
  return TOO_LARGE.has(errorCode) ? 'size' : BAD_RECORD.has(errorCode) ? 'records' : 'partition'
}
