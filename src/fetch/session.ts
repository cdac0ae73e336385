import { byTopic } from '../partitions.ts'
import { type Fetch, KafkaCode, type RequestInput, type ResponseOf, ZERO_UUID } from '../protocol/index.ts'
import type { Cursor } from './cursor.ts'

/** What the broker was last told about one partition. */
export interface SessionEntry {
  readonly topic: string
  readonly topicId: string
  readonly partition: number
  cursor: Cursor
  version: number
  offset: bigint
  leaderEpoch: number
  round: number
}

type SessionFields = Pick<RequestInput<typeof Fetch>, 'sessionId' | 'sessionEpoch' | 'topics' | 'forgottenTopicsData'>

const MAX_EPOCH = 0x7fffffff
const LAST_VERSION_WITH_NAMES = 12

/** Keeps the order, which is that of the partitions' turns. Gathering a topic's would let them jump the queue. */
function runsOfOneTopic(entries: SessionEntry[]): SessionEntry[][] {
  const runs: SessionEntry[][] = []
  for (const entry of entries) {
    const run = runs.at(-1)
    if (run?.[0]?.topic === entry.topic) run.push(entry)
    else runs.push([entry])
  }
  return runs
}

/** An incremental fetch session with one broker (KIP-227). A broker that grants none gets full requests. */
export class FetchSession {
  #id = 0
  #epoch = 0
  #round = 0
  #usesIds = true
  readonly #topics = new Map<string, { id: string; entries: Map<number, SessionEntry> }>()
  readonly #namesById = new Map<string, string>()

  /** Topic ids can be used only if every topic has one. */
  get maxVersion(): number | undefined {
    return this.#usesIds ? undefined : LAST_VERSION_WITH_NAMES
  }

  /** Describes a fetch of exactly `cursors`, as a change to the last one. */
  next(cursors: readonly Cursor[], partitionMaxBytes: number): SessionFields {
    const usesIds = cursors.every((cursor) => cursor.topicId !== ZERO_UUID)
    const hasOtherId = ({ topic, topicId }: Cursor): boolean => (this.#topics.get(topic)?.id ?? topicId) !== topicId
    if (usesIds !== this.#usesIds || cursors.some(hasOtherId)) this.reset()
    this.#usesIds = usesIds
    if (this.#epoch === 0) {
      this.#topics.clear()
      this.#namesById.clear()
    }
    this.#round++
    const changed: SessionEntry[] = []
    for (const cursor of cursors) {
      const entry = this.#entryFor(cursor)
      const offset = cursor.fetched?.offset ?? 0n
      if (entry.offset !== offset || entry.leaderEpoch !== cursor.leaderEpoch || entry.round === 0) changed.push(entry)
      entry.cursor = cursor
      entry.version = cursor.version
      entry.offset = offset
      entry.leaderEpoch = cursor.leaderEpoch
      entry.round = this.#round
    }
    return {
      sessionId: this.#id,
      sessionEpoch: this.#epoch,
      topics: runsOfOneTopic(changed).map((entries) => ({
        topic: (entries[0] as SessionEntry).topic,
        topicId: (entries[0] as SessionEntry).topicId,
        partitions: entries.map(({ partition, leaderEpoch, offset }) => ({
          partition,
          currentLeaderEpoch: leaderEpoch,
          fetchOffset: offset,
          partitionMaxBytes,
        })),
      })),
      forgottenTopicsData: byTopic(this.#forget(), (topic, entries) => ({
        topic,
        topicId: (entries[0] as SessionEntry).topicId,
        partitions: entries.map((entry) => entry.partition),
      })),
    }
  }

  /** The entries of a topic in a response, which names it by id or by name. */
  entriesOf({ topic, topicId }: { topic: string; topicId: string }): ReadonlyMap<number, SessionEntry> | undefined {
    return this.#topics.get(this.#namesById.get(topicId) ?? topic)?.entries
  }

  /** Whether the cursor has stayed as it was when the last request named it. */
  isCurrent(cursor: Cursor): boolean {
    return this.#topics.get(cursor.topic)?.entries.get(cursor.partition)?.version === cursor.version
  }

  answered({ errorCode, sessionId, responses }: ResponseOf<typeof Fetch>): void {
    // A full fetch that was throttled comes back empty, and has opened no session.
    const opened = this.#epoch > 0 || responses.length > 0
    if (errorCode === KafkaCode.FETCH_SESSION_ID_NOT_FOUND) this.#id = 0
    else if (errorCode === 0) this.#id = sessionId
    if (errorCode !== 0 || sessionId === 0 || !opened) this.reset()
    else this.#epoch = this.#epoch === MAX_EPOCH ? 1 : this.#epoch + 1
  }

  /** The next request is a full one, which replaces the broker's session. */
  reset(): void {
    this.#epoch = 0
  }

  #entryFor(cursor: Cursor): SessionEntry {
    const { topic, topicId, partition } = cursor
    let known = this.#topics.get(topic)
    if (!known) {
      known = { id: topicId, entries: new Map() }
      this.#topics.set(topic, known)
      if (topicId !== ZERO_UUID) this.#namesById.set(topicId, topic)
    }
    let entry = known.entries.get(partition)
    if (!entry) {
      entry = { topic, topicId, partition, cursor, version: 0, offset: 0n, leaderEpoch: -1, round: 0 }
      known.entries.set(partition, entry)
    }
    return entry
  }

  /** A partition that is merely left out would still be fetched, at its old offset. */
  #forget(): SessionEntry[] {
    const forgotten: SessionEntry[] = []
    for (const [topic, { id, entries }] of this.#topics) {
      for (const entry of entries.values()) {
        if (entry.round === this.#round) continue
        entries.delete(entry.partition)
        forgotten.push(entry)
      }
      if (entries.size > 0) continue
      this.#topics.delete(topic)
      this.#namesById.delete(id)
    }
    return forgotten
  }
}
