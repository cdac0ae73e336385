import type { Cluster } from '../cluster/index.ts'
import { OdradekError } from '../errors.ts'
import { partitionKey } from '../partitions.ts'
import { brokerError, type Fetch, KafkaCode, type ResponseOf } from '../protocol/index.ts'
import { scanBatches } from '../protocol/records/index.ts'
import { Chunk, type Frame } from './chunk.ts'
import type { Cursor } from './cursor.ts'
import type { FetchSession } from './session.ts'
import type { FetchSettings } from './settings.ts'
import type { FetchSizing } from './sizing.ts'

type FetchResponse = ResponseOf<typeof Fetch>
type PartitionData = FetchResponse['responses'][number]['partitions'][number]

const BATCH_LENGTH_AT = 8
const STEP_PAST = 'To give up its records and go on, seek() or reset the group to a later offset'

/** Hands each partition of a response to its cursor. Gives the cursors that now have something to read. */
export function receive(
  response: FetchResponse,
  verified: boolean,
  session: FetchSession,
  sizing: FetchSizing,
  nodeId: number,
  cluster: Cluster,
  settings: FetchSettings,
): { filled: Cursor[]; bytes: number } {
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
      if (!entry || entry.version !== entry.cursor.version || fetched?.offset !== entry.offset) continue
      const { cursor } = entry
      if (data.errorCode !== 0) {
        refused(cursor, data, response, nodeId, cluster)
        if (cursor.error) filled.push(cursor)
        continue
      }
      const { records, preferredReadReplica: replica } = data
      if (replica >= 0 && replica !== nodeId) {
        if (isOnline(cluster.metadata, cursor, replica)) {
          cursor.preferReplica({ nodeId: replica, since: performance.now() })
        } else {
          cluster.metadata.requestRefresh()
          cursor.retryLater(at(cursor, 'BROKER_ERROR', `should be read from unknown broker ${replica}`))
        }
      } else if (records !== null && records.length > 0) {
        const { wholeBytes, nextOffset, leaderEpoch, compression, corrupt } = scanBatches(records)
        if (wholeBytes > 0 || corrupt) {
          const next = nextOffset > fetched.offset ? { offset: nextOffset, leaderEpoch } : fetched
          frame ??= { chunks: [], size: records.buffer.byteLength }
          const { topic, partition } = cursor
          const aborted = settings.readCommitted ? data.abortedTransactions : undefined
          const source = {
            topic,
            partition,
            fromOffset: fetched.offset,
            aborted,
            verifiedBytes: verified ? wholeBytes : 0,
          }
          const whole = corrupt ? records : records.subarray(0, wholeBytes)
          cursor.push(new Chunk(frame, whole, source, settings, compression, cursor.owner), next)
          // Asking again would never end. If a batch is at fault, the reader raises a precise error on reaching it.
          if (corrupt || next === fetched)
            cursor.failAfterChunks(at(cursor, 'CORRUPT_BATCH', `cannot be read. ${STEP_PAST}`))
          else sizing.observeBatch(records.readInt32BE(BATCH_LENGTH_AT))
          filled.push(cursor)
        } else {
          fragments.cursors.push(cursor)
          fragments.bytes += records.length
        }
      }
      const stable = settings.readCommitted && data.lastStableOffset >= 0n
      cursor.noteLogEnd(data.highWatermark, stable ? data.lastStableOffset : data.highWatermark)
    }
  }
  // A broker owes one whole batch, whatever the limits.
  const [cut] = fragments.cursors
  if (cut && fragments.bytes === bytes) {
    const advice = `Raise fetch.maxPartitionBytes and maxBufferedBytes, or else its length is corrupt. ${STEP_PAST}`
    cut.failAfterChunks(at(cut, 'BATCH_TOO_LARGE', `holds a batch that the broker sends only in part. ${advice}`))
    filled.push(cut)
  }
  return { filled, bytes }
}

export function isOnline(metadata: Cluster['metadata'], cursor: Cursor, nodeId: number): boolean {
  return metadata.broker(nodeId) !== undefined && !metadata.partition(cursor)?.offlineReplicas.includes(nodeId)
}

function at(cursor: Cursor, code: OdradekError['code'], problem: string, details: object = {}): OdradekError {
  const { topic, partition } = cursor
  const offset = cursor.fetched?.offset
  const message = `Offset ${offset} of ${partitionKey(cursor)} ${problem}`
  return new OdradekError(code, message, { ...details, topic, partition, offset })
}

function refused(
  cursor: Cursor,
  { errorCode, currentLeader }: PartitionData,
  { nodeEndpoints }: FetchResponse,
  nodeId: number,
  cluster: Cluster,
): void {
  const { topic, partition } = cursor
  const offset = cursor.fetched?.offset
  const broker = cluster.channel(nodeId, 'fetch').address
  const what = `Fetch of ${partitionKey(cursor)} at offset ${offset}`
  const error = brokerError(errorCode, what, { topic, partition, offset, broker })
  if (errorCode === KafkaCode.OFFSET_OUT_OF_RANGE) {
    // A follower may only be behind, so the leader has the last word.
    if (nodeId === cursor.leader) cursor.checkRange()
    cursor.retryLater(error)
  } else if (errorCode === KafkaCode.CORRUPT_MESSAGE) {
    // Kafka calls a corrupt log retriable, but the same bytes would come again.
    const details = { broker, kafkaCode: error.kafkaCode, cause: error }
    cursor.failAfterChunks(at(cursor, 'CORRUPT_BATCH', `is corrupt in the log of ${broker}. ${STEP_PAST}`, details))
  } else if (error.retriable || errorCode === KafkaCode.UNKNOWN_SERVER_ERROR) {
    cursor.retryLater(error)
    if (currentLeader.leaderId >= 0) cluster.metadata.applyLeaderHint(cursor, currentLeader, nodeEndpoints)
    cluster.metadata.requestRefresh()
  } else cursor.failAfterChunks(error)
}
