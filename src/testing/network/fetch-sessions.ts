import { type Fetch, KafkaCode, type RequestOf } from '../../protocol/index.ts'

type Request = RequestOf<typeof Fetch>

/** Kafka's `max.incremental.fetch.session.cache.slots`. */
const MAX_SESSIONS = 1000
const FULL_WITH_SESSION = 0
const FULL_WITHOUT_SESSION = -1

export interface Wanted {
  key: string
  topic: string
  topicId: string
  partition: number
  currentLeaderEpoch: number
  fetchOffset: bigint
  partitionMaxBytes: number
  /** The offsets last sent to the client, to tell whether it needs to hear of this partition again. */
  reported?: string
}

export interface FetchSession {
  /** 0 for a fetch outside any session. */
  id: number
  nextEpoch: number
  usesTopicIds: boolean
  /** In the order in which they get the byte budget. */
  wanted: Map<string, Wanted>
}

const keyOf = (topic: string, topicId: string, partition: number): string => `${topic} ${topicId} ${partition}`

/** One broker's incremental fetch sessions (KIP-227). */
export class FetchSessions {
  /** Least recently used first. */
  readonly #sessions = new Map<number, FetchSession>()
  #lastId = 0

  clear(): void {
    this.#sessions.clear()
  }

  /** The session with the request applied, or the error code. */
  apply(request: Request, version: number): FetchSession | number {
    const session = this.#open(request, version >= 13)
    if (typeof session === 'number') return session
    const { wanted } = session
    for (const { topic, topicId, partitions } of request.topics) {
      for (const partition of partitions) {
        const key = keyOf(topic, topicId, partition.partition)
        wanted.set(key, { ...wanted.get(key), ...partition, key, topic, topicId })
      }
    }
    for (const { topic, topicId, partitions } of request.forgottenTopicsData) {
      for (const partition of partitions) wanted.delete(keyOf(topic, topicId, partition))
    }
    this.#sessions.delete(request.sessionId)
    // Kafka keeps no session that has nothing in it.
    if (wanted.size === 0) session.id = 0
    if (session.id !== 0) this.#sessions.set(session.id, session)
    if (this.#sessions.size > MAX_SESSIONS) this.#sessions.delete(this.#sessions.keys().next().value!)
    return session
  }

  #open({ sessionId, sessionEpoch }: Request, usesTopicIds: boolean): FetchSession | number {
    if (sessionEpoch === FULL_WITH_SESSION || sessionEpoch === FULL_WITHOUT_SESSION) {
      const id = sessionEpoch === FULL_WITH_SESSION ? ++this.#lastId : 0
      return { id, nextEpoch: 1, usesTopicIds, wanted: new Map() }
    }
    const session = this.#sessions.get(sessionId)
    if (!session) return KafkaCode.FETCH_SESSION_ID_NOT_FOUND
    if (session.nextEpoch !== sessionEpoch) return KafkaCode.INVALID_FETCH_SESSION_EPOCH
    if (session.usesTopicIds !== usesTopicIds) return KafkaCode.FETCH_SESSION_TOPIC_ID_ERROR
    session.nextEpoch++
    return session
  }
}
