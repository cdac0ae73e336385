import { abortable, backoffMs, closedError, persist, sleep } from '../async.ts'
import type { Cluster, Coordinator } from '../cluster/index.ts'
import { isRetriable, OdradekError, quote } from '../errors.ts'
import { byTopic, partitionKey, type TopicPartition } from '../partitions.ts'
import {
  brokerError,
  isRetriableCode,
  KafkaCode,
  Metadata,
  OffsetCommit,
  OffsetFetch,
  type RequestInput,
  ZERO_UUID,
} from '../protocol/index.ts'
import type { Member } from './member.ts'
import { check } from './refusals.ts'
import type { Identity } from './types.ts'

export interface OffsetToCommit extends TopicPartition {
  /** The next offset to read. */
  offset: bigint
  leaderEpoch: number
  metadata?: string | null
  /** The metadata is Odradek's own. If the broker refuses it, the offset is stored alone, and comes back without both. */
  checkpoint?: true
  /** Of the topic that the offset belongs to, so that it is never stored for a recreated one. */
  topicId?: string
}

export interface CommittedOffset extends TopicPartition {
  offset: bigint
  leaderEpoch: number
  metadata: string | null
}

export interface FetchOffsetsOptions {
  /** Whether to wait for offsets that an open transaction holds (KIP-447), as whoever reads from them must. Default: true. */
  requireStable?: boolean
  signal?: AbortSignal
}

const NON_MEMBER: Identity = { memberId: '', generation: -1 }
const LAST_VERSION_BY_NAME = 9
const MEMBER_EPOCH_VERSION = 9
const REQUIRE_STABLE_VERSION = 7
const GROUP_LIST_VERSION = 8
/** How long a coordinator's word holds that topics are still the same. */
const CONFIRMED_MS = 1000

/** Codes that are about who commits, not about what. */
const MEMBERSHIP_CODES: readonly number[] = [
  KafkaCode.REBALANCE_IN_PROGRESS,
  KafkaCode.ILLEGAL_GENERATION,
  KafkaCode.UNKNOWN_MEMBER_ID,
  KafkaCode.STALE_MEMBER_EPOCH,
  KafkaCode.FENCED_MEMBER_EPOCH,
  KafkaCode.FENCED_INSTANCE_ID,
]
/** Codes that blame the metadata. */
const OVERSIZE_CODES: readonly number[] = [KafkaCode.OFFSET_METADATA_TOO_LARGE, KafkaCode.INVALID_COMMIT_OFFSET_SIZE]

export function isMembershipCode(name: string | undefined): boolean {
  return MEMBERSHIP_CODES.includes(KafkaCode[name as keyof typeof KafkaCode])
}

const NO_SUCH_TOPIC_CODES: readonly number[] = [KafkaCode.UNKNOWN_TOPIC_OR_PARTITION, KafkaCode.UNKNOWN_TOPIC_ID]

/** One call of `commit`, over all its attempts. */
interface Commit {
  collect: () => OffsetToCommit[]
  signal: AbortSignal
  stored: Map<string, OffsetToCommit>
  /** Partitions that no longer exist. */
  gone: Set<string>
  /** Partitions whose checkpoint was refused, with the error. */
  bare: Map<string, OdradekError>
  confirmed?: boolean
  lastError?: OdradekError
}

/** A group's committed offsets. Without a member, it commits from outside, which only an empty group allows. */
export class GroupOffsets {
  readonly #cluster: Cluster
  readonly #coordinator: Coordinator
  readonly #groupId: string
  readonly #member: Member | undefined
  readonly #cannotCommit: string
  #queue: Promise<unknown> = Promise.resolve()
  #confirmedAt = -Infinity
  #warnedOfCheckpoint = false

  constructor(cluster: Cluster, coordinator: Coordinator, groupId: string, member?: Member) {
    this.#cluster = cluster
    this.#coordinator = coordinator
    this.#groupId = groupId
    this.#member = member
    this.#cannotCommit = `Cannot commit to group ${quote(groupId)}`
  }

  /**
   * Runs in call order and resolves with what was stored, which leaves out partitions that no longer exist.
   * `collect` is asked before every attempt, so that a retry never commits for a partition that has moved on.
   */
  commit(collect: () => OffsetToCommit[], signal: AbortSignal = this.#cluster.signal): Promise<OffsetToCommit[]> {
    const commit: Commit = { collect, signal, stored: new Map(), gone: new Set(), bare: new Map() }
    const result = this.#queue.then(() => this.#commit(commit))
    this.#queue = result.catch(() => {})
    return abortable(result, signal).catch((error: unknown) => {
      throw error instanceof OdradekError && error.code === 'CLOSED' ? this.#givenUp(commit) : error
    })
  }

  /** Only partitions that have a commit come back. With no list, all of the group's do. */
  async fetch(
    partitions?: readonly TopicPartition[],
    { requireStable = true, signal = this.#cluster.signal }: FetchOffsetsOptions = {},
  ): Promise<CommittedOffset[]> {
    if (partitions?.length === 0) return []
    return abortable(
      persist(() => this.#fetch(partitions, requireStable), this.#cluster.signal, signal),
      signal,
    )
  }

  async #commit(commit: Commit): Promise<OffsetToCommit[]> {
    let failures = 0
    while (!commit.signal.aborted) {
      const offsets = commit
        .collect()
        .filter((offset) => !commit.gone.has(partitionKey(offset)) && !this.#recreated(offset))
        .map((offset) => (commit.bare.has(partitionKey(offset)) ? withoutCheckpoint(offset) : offset))
      if (offsets.length === 0) return [...commit.stored.values()]
      const gate = this.#member?.commitGate ?? 'open'
      if (gate === 'closed')
        throw this.#failed('this member holds no valid place in it. The records will be read again', commit.lastError)
      if (gate === 'wait') await this.#member?.nextStep()
      else if (!commit.confirmed && this.#mayBeReplaced(offsets)) {
        if (!(await this.#confirmTopics(commit, offsets))) await sleep(backoffMs(failures++), this.#cluster.signal)
      } else if (await this.#attempt(commit, offsets)) return [...commit.stored.values()]
      else if (failures++ > 0) await sleep(backoffMs(failures - 2), this.#cluster.signal)
    }
    throw this.#givenUp(commit)
  }

  #mayBeReplaced(offsets: OffsetToCommit[]): boolean {
    return performance.now() - this.#confirmedAt > CONFIRMED_MS && offsets.some(({ topicId }) => topicId !== undefined)
  }

  /** A coordinator that takes offsets by name cannot refuse those of a topic that was since recreated. False to retry. */
  async #confirmTopics(commit: Commit, offsets: OffsetToCommit[]): Promise<boolean> {
    try {
      if ((await this.#coordinator.version(OffsetCommit)) <= LAST_VERSION_BY_NAME) {
        const ids = new Map(offsets.map(({ topic, topicId }) => [topic, topicId ?? ZERO_UUID]))
        const request = { topics: Array.from(ids.keys(), (name) => ({ name })), allowAutoTopicCreation: false }
        const { topics } = await this.#coordinator.send(Metadata, request)
        if (topics.some(({ name, topicId }) => ids.get(name ?? '') !== topicId)) await this.#cluster.metadata.refresh()
      }
      this.#confirmedAt = performance.now()
      commit.confirmed = true
    } catch (error) {
      if (!isRetriable(error)) throw error
      commit.lastError = error
    }
    return commit.confirmed === true
  }

  /** True when nothing is left to retry. */
  async #attempt(commit: Commit, offsets: OffsetToCommit[]): Promise<boolean> {
    const { memberId, generation } = this.#member?.info ?? NON_MEMBER
    const identity = { memberId, generation }
    try {
      const codes = await this.#send(offsets, identity, commit)
      const refusals = offsets.flatMap((offset) => {
        const code = codes.get(partitionKey(offset)) ?? KafkaCode.UNKNOWN_SERVER_ERROR
        if (code === KafkaCode.NONE) this.#noteStored(commit, offset)
        return code === KafkaCode.NONE ? [] : { offset, code }
      })
      if (refusals.some(({ code }) => NO_SUCH_TOPIC_CODES.includes(code))) await this.#cluster.metadata.refresh()
      let failure: OdradekError | undefined
      let again = false
      for (const { offset, code } of refusals) {
        if (NO_SUCH_TOPIC_CODES.includes(code) && (this.#missing(offset) || this.#recreated(offset))) {
          commit.gone.add(partitionKey(offset))
        } else if (MEMBERSHIP_CODES.includes(code) || (this.#member && code === KafkaCode.GROUP_ID_NOT_FOUND)) {
          commit.lastError = brokerError(code, this.#cannotCommit)
          if (!this.#member)
            throw this.#failed('it has running members. Stop them, or subscribe with "topics"', commit.lastError)
          this.#member.commitRefused(identity, commit.lastError)
          return false
        } else {
          const error = this.#refusal(offset, code)
          // Any code may mean the checkpoint: Kafka answers UNKNOWN_SERVER_ERROR to a commit too large for its log.
          if (offset.checkpoint && error.code !== 'AUTHORIZATION_FAILED') {
            commit.bare.set(partitionKey(offset), error)
            again = true
          } else failure ??= error
        }
      }
      if (failure && !again) throw failure
      return !again
    } catch (error) {
      if (!isRetriable(error)) throw error
      commit.lastError = error
      return false
    }
  }

  /** Throws a passing refusal, and gives any other. One that no setting explains is a failed commit, and no more. */
  #refusal({ topic, partition, offset }: OffsetToCommit, code: number): OdradekError {
    const what = `${this.#cannotCommit} for ${quote(partitionKey({ topic, partition }))}`
    const details = { topic, partition, offset }
    if (isRetriableCode(code)) check(this.#coordinator, code, what, details)
    const error = brokerError(code, what, details)
    if (error.code === 'AUTHORIZATION_FAILED' || OVERSIZE_CODES.includes(code)) return error
    const message = `${error.message}. The records may be read again`
    return new OdradekError('COMMIT_FAILED', message, { ...details, cause: error, kafkaCode: error.kafkaCode })
  }

  #noteStored(commit: Commit, offset: OffsetToCommit): void {
    commit.stored.set(partitionKey(offset), offset)
    const { topic, partition, kafkaCode } = commit.bare.get(partitionKey(offset)) ?? {}
    if (!kafkaCode || this.#warnedOfCheckpoint) return
    this.#warnedOfCheckpoint = true
    const message = `Group ${quote(this.#groupId)} stored an offset of ${quote(partitionKey(offset))} without its checkpoint, which the broker refused (${kafkaCode}). Records done past that offset may be read again. Check the broker's offset.metadata.max.bytes`
    this.#cluster.warn(new OdradekError('BROKER_ERROR', message, { topic, partition, kafkaCode, retriable: true }))
  }

  /** Gives the error code of each partition. */
  async #send(offsets: OffsetToCommit[], identity: Identity, commit: Commit): Promise<Map<string, number>> {
    const options = this.#member?.options
    const topics = byTopic(offsets, (name, group) => ({
      name,
      topicId: group[0]?.topicId ?? ZERO_UUID,
      partitions: group.map(({ partition, offset, leaderEpoch, metadata }) => ({
        partitionIndex: partition,
        committedOffset: offset,
        committedLeaderEpoch: leaderEpoch,
        committedMetadata: metadata ?? '',
      })),
    }))
    const body = (): RequestInput<typeof OffsetCommit> => {
      if (commit.signal.aborted) throw this.#givenUp(commit)
      return {
        groupId: this.#groupId,
        generationIdOrMemberEpoch: identity.generation,
        memberId: identity.memberId,
        groupInstanceId: options?.instanceId ?? null,
        topics,
      }
    }
    const response = await this.#coordinator.send(OffsetCommit, body, {
      minVersion: options?.protocol === 'consumer' ? MEMBER_EPOCH_VERSION : undefined,
      maxVersion: topics.some(({ topicId }) => topicId === ZERO_UUID) ? LAST_VERSION_BY_NAME : undefined,
    })
    const names = new Map(topics.map(({ topicId, name }) => [topicId, name]))
    return new Map(
      response.topics.flatMap(({ name, topicId, partitions }) => {
        const topic = name || (names.get(topicId) ?? '')
        return partitions.map(({ partitionIndex: partition, errorCode }) => [
          partitionKey({ topic, partition }),
          errorCode,
        ])
      }),
    )
  }

  async #fetch(partitions: readonly TopicPartition[] | undefined, requireStable: boolean): Promise<CommittedOffset[]> {
    const groupId = this.#groupId
    const nested = (name: string, group: TopicPartition[]) => {
      return { name, partitionIndexes: group.map(({ partition }) => partition) }
    }
    const topics = partitions ? byTopic(partitions, nested) : null
    // Without require_stable, a transaction's pending commit would show as the older offset (KIP-447).
    const body = (version: number): RequestInput<typeof OffsetFetch> => ({
      ...(version < GROUP_LIST_VERSION ? { groupId, topics } : { groups: [{ groupId, topics }] }),
      requireStable: requireStable && version >= REQUIRE_STABLE_VERSION,
    })
    const response = await this.#coordinator.send(OffsetFetch, body, { maxVersion: LAST_VERSION_BY_NAME })
    const group = response.groups[0] ?? response
    // Kafka answers for an unknown group that it has no commits. Some other brokers say it so.
    if (group.errorCode === KafkaCode.GROUP_ID_NOT_FOUND) return []
    const what = `Cannot read the offsets of group ${quote(groupId)}`
    check(this.#coordinator, group.errorCode, what)

    const committed: CommittedOffset[] = []
    for (const { name: topic, partitions: answers } of group.topics) {
      for (const { partitionIndex: partition, committedOffset: offset, errorCode, ...rest } of answers) {
        if (NO_SUCH_TOPIC_CODES.includes(errorCode) && this.#missing({ topic, partition })) continue
        check(this.#coordinator, errorCode, what, { topic, partition })
        if (offset < 0n) continue
        committed.push({ topic, partition, offset, leaderEpoch: rest.committedLeaderEpoch, metadata: rest.metadata })
      }
    }
    return committed
  }

  #missing(partition: TopicPartition): boolean {
    return this.#cluster.metadata.partition(partition) === undefined
  }

  #recreated({ topic, topicId = ZERO_UUID }: OffsetToCommit): boolean {
    const currentId = this.#cluster.metadata.topic(topic)?.id ?? ZERO_UUID
    return topicId !== ZERO_UUID && currentId !== ZERO_UUID && topicId !== currentId
  }

  #givenUp({ lastError, signal }: Commit): OdradekError {
    // A shutdown closes the cluster right after its deadline, and the commit that missed it must still be reported.
    const missedDeadline = signal.aborted && signal !== this.#cluster.signal
    if (this.#cluster.signal.aborted && !missedDeadline) return closedError()
    return this.#failed('its coordinator did not accept the offsets in time. The records may be read again', lastError)
  }

  #failed(reason: string, cause: OdradekError | undefined): OdradekError {
    return new OdradekError('COMMIT_FAILED', `${this.#cannotCommit}: ${reason}`, { cause, kafkaCode: cause?.kafkaCode })
  }
}

function withoutCheckpoint(offset: OffsetToCommit): OffsetToCommit {
  const { checkpoint, metadata: _, ...bare } = offset
  return checkpoint ? bare : offset
}
