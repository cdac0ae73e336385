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
  for (const { partitions } of response.responses) for (const data of partitions) bytes += data.records?.length ?? 0
  const frame = new Frame(bytes)
  const filled: Cursor[] = []

  for (const topicData of response.responses) {
    const entries = session.entriesOf(topicData)
    for (const data of topicData.partitions) {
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
        if (nextOffset > fetched.offset || corrupt) {
          if (nextOffset > fetched.offset) next = { offset: nextOffset, leaderEpoch }
          const { topic, partition } = cursor
          const aborted = settings.readCommitted ? data.abortedTransactions : undefined
          const source = { topic, partition, fromOffset: fetched.offset, aborted }
          cursor.push(new Chunk(frame, corrupt ? records : records.subarray(0, wholeBytes), source, settings), next)
          // The reader raises the precise error on reaching it. This one only stops further fetches.
          if (corrupt) cursor.error = at(cursor, 'CORRUPT_BATCH', 'holds a batch that cannot be read')
          else sizing.observeBatch(records.readInt32BE(BATCH_LENGTH_AT))
          cursor.filledAt = now
          filled.push(cursor)
        } else if (wholeBytes > 0) {
          // Nothing can follow from a header that ends before the offset asked for, and asking again would never end.
          cursor.error = at(cursor, 'CORRUPT_BATCH', 'came back with earlier batches only. seek() past it to go on')
          filled.push(cursor)
        } else if (records.length === bytes) {
          const problem =
            'holds a batch that the broker sends only in part. Raise fetch.maxPartitionBytes and maxBufferedBytes'
          cursor.error = at(cursor, 'BATCH_TOO_LARGE', problem)
          filled.push(cursor)
        }
      }
      const stable = settings.readCommitted && data.lastStableOffset >= 0n
      cursor.behind = next.offset < (stable ? data.lastStableOffset : data.highWatermark)
    }
  }
  return { filled, bytes }
}

function at(cursor: Cursor, code: OdradekError['code'], problem: string): OdradekError {
  const { topic, partition, fetched } = cursor
  const offset = fetched?.offset
  return new OdradekError(code, `Offset ${offset} of ${partitionKey(cursor)} ${problem}`, { topic, partition, offset })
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
  const passing = error.retriable
    ? errorCode !== KafkaCode.CORRUPT_MESSAGE
    : errorCode === KafkaCode.UNKNOWN_SERVER_ERROR
  if (!passing) {
    cursor.error = error
    return
  }
  context.retryLater(cursor, error)
  if (currentLeader.leaderId >= 0) cluster.metadata.applyLeaderHint(cursor, currentLeader, nodeEndpoints)
  cluster.metadata.requestRefresh()
}
