import { Fetch, KafkaCode, type RequestOf, type ResponseInput } from '../../protocol/index.ts'
import type { PartitionLog } from '../log/partition-log.ts'
import type { FetchSession, Wanted } from '../network/fetch-sessions.ts'
import { type Context, checkLeaderEpoch, endpoint, longPoll, service } from './service.ts'

type Request = RequestOf<typeof Fetch>
type Response = ResponseInput<typeof Fetch>
type PartitionData = Response['responses'][number]['partitions'][number]

interface Result {
  wanted: Wanted
  data: Omit<PartitionData, 'records'>
  chunks: Buffer[]
  size: number
  /** The partition does not exist. Unlike other errors, this does not cut the wait short. */
  missing?: boolean
}

const SESSION_ERRORS: readonly number[] = [
  KafkaCode.FETCH_SESSION_ID_NOT_FOUND,
  KafkaCode.INVALID_FETCH_SESSION_EPOCH,
  KafkaCode.FETCH_SESSION_TOPIC_ID_ERROR,
]
const STALE_LEADER_ERRORS: readonly number[] = [KafkaCode.NOT_LEADER_OR_FOLLOWER, KafkaCode.FENCED_LEADER_EPOCH]

function refusal(log: PartitionLog, wanted: Wanted, { broker, version }: Context): number {
  // From v11 a follower serves consumers too (KIP-392), and here every broker follows every partition.
  const serves = log.leader === broker.nodeId || (version >= 11 && log.leader >= 0)
  const inRange = wanted.fetchOffset >= log.startOffset && wanted.fetchOffset <= log.visibleEnd(false, broker.nodeId)
  return (
    checkLeaderEpoch(log, wanted.currentLeaderEpoch) ||
    (!serves ? KafkaCode.NOT_LEADER_OR_FOLLOWER : inRange ? KafkaCode.NONE : KafkaCode.OFFSET_OUT_OF_RANGE)
  )
}

function readPartition(wanted: Wanted, request: Request, context: Context, bytesSoFar: number): Result {
  const { cluster, broker, version } = context
  const failed = (errorCode: number, extra?: Partial<PartitionData>): Result => {
    const data = { partitionIndex: wanted.partition, errorCode, highWatermark: -1n, ...extra }
    return { wanted, data, chunks: [], size: 0 }
  }
  if (context.fault) return failed(context.fault)
  const partition = cluster.findPartition({ name: wanted.topic, topicId: wanted.topicId }, wanted.partition)
  if (typeof partition === 'number') return { ...failed(partition), missing: true }
  const { log } = partition
  const errorCode = refusal(log, wanted, context)
  if (version >= 16 && STALE_LEADER_ERRORS.includes(errorCode)) {
    return failed(errorCode, { currentLeader: { leaderId: log.leader, leaderEpoch: log.leaderEpoch } })
  }
  if (errorCode) return failed(errorCode)

  const highWatermark = log.visibleEnd(false, broker.nodeId)
  const lastStableOffset = log.visibleEnd(true, broker.nodeId)
  const logStartOffset = log.startOffset
  const data = { partitionIndex: wanted.partition, errorCode, highWatermark, lastStableOffset, logStartOffset }
  if (request.rackId !== '' && log.leader === broker.nodeId && broker.rack !== request.rackId) {
    const nearer = cluster.running.find(({ rack, nodeId }) => rack === request.rackId && log.isInSync(nodeId))
    if (nearer) return { wanted, data: { ...data, preferredReadReplica: nearer.nodeId }, chunks: [], size: 0 }
  }
  const readCommitted = request.isolationLevel === 1
  const limit = Math.min(wanted.partitionMaxBytes, request.maxBytes - bytesSoFar)
  const end = readCommitted ? lastStableOffset : highWatermark
  const { chunks, size, aborted } = log.read(wanted.fetchOffset, end, limit, bytesSoFar === 0)
  return { wanted, data: { ...data, abortedTransactions: readCommitted ? aborted : null }, chunks, size }
}

function readAll(session: FetchSession, request: Request, context: Context): Result[] {
  let bytes = 0
  return Array.from(session.wanted.values(), (wanted) => {
    const result = readPartition(wanted, request, context, bytes)
    bytes += result.size
    return result
  })
}

const isUrgent = ({ data }: Result): boolean => data.errorCode !== 0 || data.preferredReadReplica !== undefined

function isEnough(results: Result[], { minBytes }: Request): boolean {
  const present = results.filter(({ missing }) => !missing)
  return present.length === 0 || present.some(isUrgent) || present.reduce((sum, { size }) => sum + size, 0) >= minBytes
}

export const fetch = service(Fetch, async (request, context) => {
  const { cluster, broker, version, fault } = context
  const session = SESSION_ERRORS.includes(fault) ? fault : broker.fetchSessions.apply(request, version)
  if (typeof session === 'number') return { errorCode: session, responses: [] }
  if (request.maxWaitMs > 0) {
    await longPoll(context, request.maxWaitMs, () => isEnough(readAll(session, request, context), request))
  }

  const incremental = request.sessionEpoch > 0
  const responses: { topic: string; topicId: string; partitions: PartitionData[] }[] = []
  const hinted = new Set<number | undefined>()
  for (const result of readAll(session, request, context)) {
    const { wanted, data, chunks, size } = result
    const { key, topic, topicId } = wanted
    const offsets = `${data.highWatermark} ${data.logStartOffset}`
    if (incremental && size === 0 && !isUrgent(result) && offsets === wanted.reported) continue
    wanted.reported = offsets
    // A partition that was served goes to the back of the queue.
    if (incremental && size > 0 && session.wanted.delete(key)) session.wanted.set(key, wanted)
    const last = responses.at(-1)
    if (last?.topic !== topic || last.topicId !== topicId) responses.push({ topic, topicId, partitions: [] })
    responses.at(-1)!.partitions.push({ ...data, records: Buffer.concat(chunks) })
    hinted.add(data.currentLeader?.leaderId)
  }
  const nodeEndpoints = cluster.running.filter(({ nodeId }) => hinted.has(nodeId)).map(endpoint)
  return { sessionId: session.id, responses, nodeEndpoints }
})
