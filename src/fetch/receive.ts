import { OdradekError } from '../errors.ts'
import { partitionKey } from '../partitions.ts'
import { brokerError, type Fetch, KafkaCode, type ResponseOf } from '../protocol/index.ts'
import { scanBatches } from '../protocol/records/index.ts'
import { Frame } from './budget.ts'
import { Chunk } from './chunk.ts'
import type { FetchContext } from './context.ts'
import type { Cursor } from './cursor.ts'
import type { FetchSession } from './session.ts'
import type { FetchSizing } from './sizing.ts'

type FetchResponse = ResponseOf<typeof Fetch>
type PartitionData = FetchResponse['responses'][number]['partitions'][number]

/** How long a follower that the leader named is used before the leader is asked again (KIP-392). */
const PREFERRED_REPLICA_MS = 300_000
const BATCH_LENGTH_AT = 8
const STEP_PAST = 'To give up its records and go on, seek() or reset the group to a later offset'

/** Hands each partition of a response to its cursor. Gives the cursors that now have something to read. */
export function receive(
  response: FetchResponse,
  session: FetchSession,
  sizing: FetchSizing,
  nodeId: number,
  context: FetchContext,
): { filled: Cursor[]; bytes: number } {
  const { settings } = context
  const now = performance.now()
  let bytes = 0
  let frame: Frame | undefined
  const filled: Cursor[] = []
  const fragments = { cursors: [] as Cursor[], bytes: 0 }

  for (const topicData of response.responses) {
    const entries = session.entriesOf(topicData)
    for (const data of topicData.partitions) {
      bytes += data.records?.length ?? 0
      const entry = entries?.get(data.partitionIndex)
      const fetched = entry?.cursor.fetched
      if (!entry || entry.stamp !== entry.cursor.stamp || fetched?.offset !== entry.offset) continue
      const { cursor } = entry
      if (data.errorCode !== 0) {
        refused(cursor, data, response, nodeId, context)
        if (cursor.error) filled.push(cursor)
        continue
      }
      if (data.highWatermark >= 0n) cursor.highWatermark = data.highWatermark
      const { records, preferredReadReplica } = data
      if (preferredReadReplica >= 0 && preferredReadReplica !== nodeId) {
        cursor.preferredReplica = { nodeId: preferredReadReplica, until: now + PREFERRED_REPLICA_MS }
        context.route(cursor)
        if (cursor.preferredReplica === undefined) {
          context.cluster.metadata.requestRefresh()
          context.retryLater(
            cursor,
            at(cursor, 'BROKER_ERROR', `should be read from unknown broker ${preferredReadReplica}`),
          )
        }
        continue
      }

      let next = fetched
      if (records !== null && records.length > 0) {
        const { wholeBytes, nextOffset, leaderEpoch, corrupt } = scanBatches(records)
        if (wholeBytes > 0 || corrupt) {
          if (nextOffset > fetched.offset) next = { offset: nextOffset, leaderEpoch }
          frame ??= new Frame(records.buffer.byteLength)
          const { topic, partition } = cursor
          const aborted = settings.readCommitted ? data.abortedTransactions : undefined
          const source = { topic, partition, fromOffset: fetched.offset, aborted }
          cursor.push(new Chunk(frame, corrupt ? records : records.subarray(0, wholeBytes), source, settings), next)
          // Asking again would never end. If a batch is at fault, the reader raises a precise error on reaching it.
          if (corrupt || next === fetched) cursor.error = at(cursor, 'CORRUPT_BATCH', `cannot be read. ${STEP_PAST}`)
          else sizing.observeBatch(records.readInt32BE(BATCH_LENGTH_AT))
          cursor.filledAt = now
          filled.push(cursor)
        } else {
          fragments.cursors.push(cursor)
          fragments.bytes += records.length
        }
      }
      const stable = settings.readCommitted && data.lastStableOffset >= 0n
      cursor.behind = next.offset < (stable ? data.lastStableOffset : data.highWatermark)
    }
  }
  // A broker owes one whole batch, whatever the limits.
  const [cut] = fragments.cursors
  if (cut && fragments.bytes === bytes) {
    const advice = `Raise fetch.maxPartitionBytes and maxBufferedBytes, or else its length is corrupt. ${STEP_PAST}`
    cut.error = at(cut, 'BATCH_TOO_LARGE', `holds a batch that the broker sends only in part. ${advice}`)
    filled.push(cut)
  }
  return { filled, bytes }
}

function at(cursor: Cursor, code: OdradekError['code'], problem: string, details: object = {}): OdradekError {
  const { topic, partition, fetched } = cursor
  const offset = fetched?.offset
  return new OdradekError(code, `Offset ${offset} of ${partitionKey(cursor)} ${problem}`, {
    ...details,
    topic,
    partition,
    offset,
  })
}

function refused(
  cursor: Cursor,
  { errorCode, currentLeader }: PartitionData,
  { nodeEndpoints }: FetchResponse,
  nodeId: number,
  context: FetchContext,
): void {
  const { cluster } = context
  const { topic, partition } = cursor
  const offset = cursor.fetched?.offset
  const broker = cluster.channel(nodeId, 'fetch').address
  const error = brokerError(errorCode, `Fetch of ${partitionKey(cursor)} at offset ${offset}`, {
    topic,
    partition,
    offset,
    broker,
  })
  cursor.preferredReplica = undefined
  if (errorCode === KafkaCode.OFFSET_OUT_OF_RANGE) {
    // A follower may only be behind, so the leader has the last word.
    if (nodeId === cursor.leader) cursor.check = 'range'
    context.retryLater(cursor, error)
    return
  }
  // Kafka calls a corrupt log retriable, but the same bytes would come again.
  if (errorCode === KafkaCode.CORRUPT_MESSAGE) {
    const details = { broker, kafkaCode: error.kafkaCode, cause: error }
    cursor.error = at(cursor, 'CORRUPT_BATCH', `is corrupt in the log of ${broker}. ${STEP_PAST}`, details)
    return
  }
  if (!error.retriable && errorCode !== KafkaCode.UNKNOWN_SERVER_ERROR) {
    cursor.error = error
    return
  }
  context.retryLater(cursor, error)
  if (currentLeader.leaderId >= 0) cluster.metadata.applyLeaderHint(cursor, currentLeader, nodeEndpoints)
  cluster.metadata.requestRefresh()
}
