import { groupBy } from '../../partitions.ts'
import { KafkaCode, type RequestOf, type ResponseInput, ShareAcknowledge, ShareFetch } from '../../protocol/index.ts'
import { ShareGroup } from '../groups/share.ts'
import { Acknowledge, type AcknowledgementBatch, type SharePartition } from '../groups/share-partition.ts'
import { CLOSING_EPOCH, OPENING_EPOCH, type ShareSession } from '../network/share-sessions.ts'
import { type Context, endpoint, ledPartition, longPoll, service } from './service.ts'

type Request = RequestOf<typeof ShareAcknowledge>
type FetchRequest = RequestOf<typeof ShareFetch>
type Response = ResponseInput<typeof ShareFetch>
type Part = Response['responses'][number]['partitions'][number] & { topicId: string }
type Place = Pick<Part, 'topicId' | 'partitionIndex'>

const RECORD_LIMIT_MODE = 1
const NO_BYTES = Buffer.alloc(0)
/** The errors that are reported for the whole request, not for each partition. */
const REQUEST_ERRORS: readonly number[] = [
  KafkaCode.SHARE_SESSION_NOT_FOUND,
  KafkaCode.INVALID_SHARE_SESSION_EPOCH,
  KafkaCode.SHARE_SESSION_LIMIT_REACHED,
  KafkaCode.GROUP_AUTHORIZATION_FAILED,
  KafkaCode.INVALID_REQUEST,
  KafkaCode.UNSUPPORTED_VERSION,
  KafkaCode.NETWORK_EXCEPTION,
]

const keyOf = ({ topicId, partitionIndex }: Place): string => `${topicId} ${partitionIndex}`
const sessionKey = ({ groupId, memberId }: Request): string => JSON.stringify([groupId, memberId])

function namedIn({ topics }: Request): (Place & { acknowledgementBatches: AcknowledgementBatch[] })[] {
  return topics.flatMap(({ topicId, partitions }) => partitions.map((each) => ({ topicId, ...each })))
}

function isWellFormed(batches: AcknowledgementBatch[], { isRenewAck }: Request): boolean {
  const highestType = isRenewAck ? Acknowledge.RENEW : Acknowledge.REJECT
  return batches.every(({ firstOffset, lastOffset, acknowledgeTypes: types }, index) => {
    const ordered = firstOffset <= lastOffset && firstOffset >= (batches[index - 1]?.lastOffset ?? -1n)
    const counted = types.length === 1 || BigInt(types.length) === lastOffset - firstOffset + 1n
    return ordered && counted && types.every((type) => type >= Acknowledge.GAP && type <= highestType)
  })
}

/** One request of a share session, and the answer that builds up for each partition. */
class Exchange {
  readonly #request: Request
  readonly #context: Context
  readonly #parts = new Map<string, Part>()

  constructor(request: Request, context: Context) {
    this.#request = request
    this.#context = context
  }

  acknowledge(): void {
    for (const { acknowledgementBatches: batches, ...place } of namedIn(this.#request)) {
      if (batches.length === 0) continue
      const shared = isWellFormed(batches, this.#request) ? this.#find(place) : KafkaCode.INVALID_REQUEST
      this.part(place).acknowledgeErrorCode =
        typeof shared === 'number' ? shared : shared.acknowledge(this.#request.memberId!, batches)
    }
  }

  /** Says whether there is now anything to answer with. */
  acquire(places: Place[], { maxRecords, maxBytes, shareAcquireMode }: FetchRequest): boolean {
    const exact = shareAcquireMode === RECORD_LIMIT_MODE
    const allowance = { records: maxRecords, exact, bytes: maxBytes, wholeFirst: true }
    let failed = false
    for (const place of places) {
      const shared = this.#find(place)
      if (typeof shared === 'number') {
        this.part(place).errorCode = shared
        failed = true
        continue
      }
      const { count, records, acquiredRecords } = shared.acquire(this.#request.memberId!, allowance)
      if (count === 0) continue
      Object.assign(this.part(place), { records, acquiredRecords })
      allowance.records -= count
      allowance.bytes -= records.length
      allowance.wholeFirst = false
    }
    return failed || !allowance.wholeFirst
  }

  part({ topicId, partitionIndex }: Place): Part {
    const key = keyOf({ topicId, partitionIndex })
    const currentLeader = { leaderId: 0, leaderEpoch: 0 }
    const blank = { errorCode: 0, acknowledgeErrorCode: 0, currentLeader, records: NO_BYTES, acquiredRecords: [] }
    if (!this.#parts.has(key)) this.#parts.set(key, { ...blank, topicId, partitionIndex })
    return this.#parts.get(key)!
  }

  /** Ends the session if the request asks for that. */
  finish(session: ShareSession): Response {
    const { cluster, broker } = this.#context
    if (this.#request.shareSessionEpoch === CLOSING_EPOCH) broker.shareSessions.close((each) => each === session)
    const hinted = new Set<number>()
    for (const part of this.#parts.values()) {
      const partition = cluster.findPartition({ name: null, topicId: part.topicId }, part.partitionIndex)
      const moved = [part.errorCode, part.acknowledgeErrorCode].includes(KafkaCode.NOT_LEADER_OR_FOLLOWER)
      if (!moved || typeof partition === 'number') continue
      part.currentLeader = { leaderId: partition.log.leader, leaderEpoch: partition.log.leaderEpoch }
      hinted.add(partition.log.leader)
    }
    const byTopic = groupBy(this.#parts.values(), ({ topicId }) => topicId)
    return {
      errorCode: KafkaCode.NONE,
      acquisitionLockTimeoutMs: cluster.group(this.#request.groupId!).config.number('share.record.lock.duration.ms'),
      responses: Array.from(byTopic, ([topicId, partitions]) => ({ topicId, partitions })),
      nodeEndpoints: cluster.running.filter(({ nodeId }) => hinted.has(nodeId)).map(endpoint),
    }
  }

  /** The group's state in a partition that this broker leads, or else the error code. */
  #find({ topicId, partitionIndex }: Place): SharePartition | number {
    const partition = ledPartition(this.#context, { name: null, topicId }, partitionIndex)
    if (typeof partition === 'number') return partition
    const { membership } = this.#context.cluster.group(this.#request.groupId!)
    return membership instanceof ShareGroup ? membership.partition(partition) : KafkaCode.UNKNOWN_SERVER_ERROR
  }
}

function checkRequest({ groupId, memberId }: Request, { fault }: Context): number {
  if (REQUEST_ERRORS.includes(fault)) return fault
  return groupId && memberId ? KafkaCode.NONE : KafkaCode.INVALID_REQUEST
}

function sessionFor(request: FetchRequest, { cluster, broker, connection }: Context): ShareSession | number {
  const { shareSessionEpoch, isRenewAck, maxBytes, minBytes, maxRecords, maxWaitMs } = request
  if (isRenewAck && (maxBytes || minBytes || maxRecords || maxWaitMs)) return KafkaCode.INVALID_REQUEST
  if (shareSessionEpoch !== OPENING_EPOCH) return broker.shareSessions.resume(sessionKey(request), shareSessionEpoch)
  if (namedIn(request).some((each) => each.acknowledgementBatches.length > 0)) return KafkaCode.INVALID_REQUEST
  return broker.shareSessions.open(sessionKey(request), connection, () => {
    const { membership } = cluster.group(request.groupId!)
    for (const [{ log }, shared] of membership instanceof ShareGroup ? membership.partitions : []) {
      if (log.leader === broker.nodeId) shared.release(request.memberId!)
    }
  })
}

export const shareFetch = service(ShareFetch, async (request, context) => {
  const session = checkRequest(request, context) || sessionFor(request, context)
  if (typeof session === 'number') return { errorCode: session, responses: [], nodeEndpoints: [] }
  const { shareSessionEpoch: epoch, isRenewAck, maxWaitMs } = request
  const exchange = new Exchange(request, context)
  for (const { topicId, partitionIndex } of namedIn(request)) {
    const place = { topicId, partitionIndex }
    if (!session.partitions.has(keyOf(place))) exchange.part(place)
    session.partitions.set(keyOf(place), place)
  }
  for (const { topicId, partitions } of request.forgottenTopicsData) {
    for (const partitionIndex of partitions) session.partitions.delete(keyOf({ topicId, partitionIndex }))
  }
  exchange.acknowledge()
  if (epoch !== CLOSING_EPOCH && !isRenewAck && session.partitions.size > 0) {
    // Each partition in turn has the first claim on the limits.
    const places = [...session.partitions.values()]
    places.push(...places.splice(0, epoch % places.length))
    const acquire = (): boolean => exchange.acquire(places, request)
    if (maxWaitMs > 0) await longPoll(context, maxWaitMs, acquire)
    else acquire()
  }
  return exchange.finish(session)
})

export const shareAcknowledge = service(ShareAcknowledge, (request, context) => {
  const session =
    checkRequest(request, context) ||
    context.broker.shareSessions.resume(sessionKey(request), request.shareSessionEpoch)
  if (typeof session === 'number') return { errorCode: session, responses: [], nodeEndpoints: [] }
  const exchange = new Exchange(request, context)
  for (const place of namedIn(request)) exchange.part(place)
  exchange.acknowledge()
  const { responses, ...response } = exchange.finish(session)
  return {
    ...response,
    responses: responses.map(({ topicId, partitions }) => ({
      topicId,
      partitions: partitions.map((part) => ({ ...part, errorCode: part.acknowledgeErrorCode })),
    })),
  }
})
