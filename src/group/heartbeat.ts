// KIP-848 and share groups. One request does everything: it joins (epoch 0), carries changes of subscription,
// brings the broker's assignment, and reports what the member may still be working on.

import { backoffMs } from '../async.ts'
import type { OdradekError } from '../errors.ts'
import { groupBy, partitionKey } from '../partitions.ts'
import { type Dialect, LEAVE_EPOCH } from './dialects.ts'
import { Machine } from './machine.ts'
import { instanceIdTaken, instanceIdUnreleased, membershipLost } from './problems.ts'
import { type OwnedPartition, without } from './reconciler.ts'
import {
  type Answer,
  type CommitGate,
  type Event,
  type GroupHeartbeatRequest,
  type Identity,
  type MemberInfo,
  type MemberOptions,
  type PartitionsById,
  type Request,
  sameTopics,
  type TopicView,
} from './types.ts'

const JOIN_EPOCH = 0
/** How long past a session a crashed holder of the instance id may take to be removed. */
const RELEASE_GRACE_MS = 5000

export class HeartbeatMachine extends Machine {
  readonly awaitsMemberId = false
  readonly #dialect: Dialect
  readonly #newId: () => string

  #topics: readonly string[] | undefined

  #memberId: string
  #epoch = JOIN_EPOCH
  /** Whether the broker may know this member, and so should hear that it leaves. */
  #introduced = false
  #commitsRefused = false
  #unreleasedSince: number | undefined
  #unreleasedAt = 0

  #assignment: PartitionsById[] = []
  /** The part of the assignment whose topic names are known. */
  #target: readonly OwnedPartition[] | undefined
  #unresolved = false

  #beat: { request: GroupHeartbeatRequest; sentAt: number } | undefined
  #beatAt = 0
  #failures = 0
  /** Heartbeats since the last change. The broker cannot push, and one change is often followed by another. */
  #quietBeats = 0
  /** What the broker has been told; undefined when that is in doubt. */
  #told: { topics: readonly string[]; owned: string } | undefined

  constructor(options: MemberOptions, dialect: Dialect, newId: () => string, view: TopicView, random: () => number) {
    super(options, view, random)
    this.#dialect = dialect
    this.#newId = newId
    this.#memberId = newId()
  }

  protected get standing(): Omit<MemberInfo, 'lastHeartbeatAt'> {
    return {
      state: this.#state,
      memberId: this.#memberId,
      generation: this.#epoch,
      assignor: this.options.serverAssignor ?? null,
      leaderId: null,
    }
  }

  get #state(): MemberInfo['state'] {
    if (!this.inGroup && this.#topics?.length !== 0) return 'joining'
    return this.reconciler.settled && !this.#unresolved ? 'stable' : 'rebalancing'
  }

  get commitGate(): CommitGate {
    if (this.inGroup) return this.#commitsRefused ? 'wait' : 'open'
    return this.#beat || this.#mayBeat ? 'wait' : 'closed'
  }

  awaits(request: Request): boolean {
    return request === this.#beat?.request
  }

  protected get inGroup(): boolean {
    return this.#epoch !== JOIN_EPOCH
  }

  protected get nextRequestAt(): number {
    return this.#mayBeat ? this.#beatAt : Infinity
  }

  protected sendWhatIsDue(): void {
    if (this.#mayBeat && (this.now >= this.#beatAt || this.#hasNews())) this.#sendHeartbeat()
  }

  get #mayBeat(): boolean {
    if (this.#beat) return false
    if (this.inGroup) return true
    return Boolean(this.#topics?.length) && !this.frozen && !this.suspended && this.reconciler.settled
  }

  protected handle(event: Event): void {
    switch (event.type) {
      case 'subscribe':
        if (this.#topics && sameTopics(this.#topics, event.topics)) break
        this.#topics = event.topics
        this.#quietBeats = 0
        break
      case 'answer':
        if (event.request === this.#beat?.request) this.#onAnswer(event.answer, this.#beat.sentAt)
        break
      case 'commitRefused':
        this.#onCommitRefused(event.identity)
        break
      case 'metadata':
        if (this.#unresolved) this.#resolve()
        break
      default:
    }
    // Brokers refuse a join with no topics. Until there are some, the assignment is known without asking.
    if (!this.inGroup && this.#topics?.length === 0 && !this.suspended && !this.frozen) this.#resolve()
  }

  /** The next heartbeat brings a newer epoch or the news that membership is gone. */
  #onCommitRefused({ generation }: Identity): void {
    if (generation !== this.#epoch) return
    this.#commitsRefused = true
    if (this.#failures === 0) this.#beatAt = this.now
  }

  /**
   * The broker hands over whatever this leaves out. So it covers all that the listener holds, and all that it
   * may be given before the answer comes.
   */
  #claimed(): PartitionsById[] {
    if (!this.#dialect.reportsOwnership) return []
    const assigned = this.#assignment.flatMap(({ topicId, partitions }) => {
      return partitions.map((partition) => ({ topicId, partition }))
    })
    const byId = groupBy([...assigned, ...this.reconciler.held], ({ topicId }) => topicId ?? '')
    return Array.from(byId, ([topicId, claims]) => ({
      topicId,
      partitions: [...new Set(claims.map(({ partition }) => partition))].sort((a, b) => a - b),
    })).sort((a, b) => (a.topicId < b.topicId ? -1 : 1))
  }

  #hasNews(): boolean {
    if (!this.#told) return false
    return this.#told.topics !== this.#topics || this.#told.owned !== JSON.stringify(this.#claimed())
  }

  #sendHeartbeat(): void {
    const owned = this.#claimed()
    const telling = { topics: this.#topics ?? [], owned: JSON.stringify(owned) }
    const request: GroupHeartbeatRequest = {
      type: 'groupHeartbeat',
      memberId: this.#memberId,
      generation: this.#epoch,
      full: !this.#told,
      topics: telling.topics === this.#told?.topics ? null : telling.topics,
      owned: telling.owned === this.#told?.owned ? null : owned,
    }
    this.#told = telling
    this.#introduced = true
    this.#beat = { request, sentAt: this.now }
    this.effects.push({ type: 'send', request })
  }

  #onAnswer(answer: Answer, sentAt: number): void {
    this.#beat = undefined
    if (answer.type === 'failed') return this.#onError(answer.error)
    if (answer.type !== 'beat') return
    const { sessionTimeoutMs } = this.options
    // An answer to a join that took a whole session proves nothing about the present.
    if (this.now >= sentAt + sessionTimeoutMs) return this.reset()

    this.#memberId = answer.memberId || this.#memberId
    this.#epoch = answer.epoch
    this.provedAt = sentAt
    this.#failures = 0
    this.#commitsRefused = false
    this.#unreleasedSince = undefined
    this.effects.push({ type: 'heartbeat' })
    if (answer.assignment) this.#assignment = answer.assignment
    if (answer.assignment || this.#unresolved) this.#resolve()
    if (this.#unresolved) this.effects.push({ type: 'refreshMetadata' })
    const intervalMs = Math.max(50, Math.min(answer.intervalMs, sessionTimeoutMs / 3))
    this.#beatAt = this.now + backoffMs(this.#quietBeats++, 50, intervalMs, this.random)
  }

  #resolve(): void {
    // A deleted topic vanishes from metadata before it leaves the assignment.
    const heldNames = new Map(this.reconciler.held.map(({ topicId, topic }) => [topicId, topic]))
    const byName = new Map<string, OwnedPartition>()
    this.#unresolved = false
    for (const { topicId, partitions } of this.#assignment) {
      const current = this.view.topicById(topicId)?.name
      const topic = current ?? heldNames.get(topicId)
      if (topic === undefined) this.#unresolved ||= partitions.length > 0
      else {
        for (const partition of partitions) {
          const key = partitionKey({ topic, partition })
          if (current !== undefined || !byName.has(key)) byName.set(key, { topic, partition, topicId })
        }
      }
    }
    const target = [...byName.values()]
    if (target.length === this.#target?.length && without(target, this.#target).length === 0) return
    if (this.reconciler.settled) this.effects.push({ type: 'rebalancing' })
    this.#target = target
    this.#quietBeats = 0
    this.reconciler.aim(target)
  }

  #onError(error: OdradekError): void {
    this.#told = undefined
    this.#beatAt = this.now + backoffMs(this.#failures++, 50, 1000, this.random)
    switch (error.kafkaCode) {
      case 'FENCED_MEMBER_EPOCH':
      case 'UNKNOWN_MEMBER_ID':
        return this.lose(membershipLost(this.options, error))
      case 'UNRELEASED_INSTANCE_ID':
        return this.#onUnreleased(error)
      case 'FENCED_INSTANCE_ID':
        this.lose()
        this.#introduced = false
        return this.fail(instanceIdTaken(this.options, error))
      case 'GROUP_ID_NOT_FOUND':
        // To a member that had joined, this means that the group was deleted after its session ended.
        return !this.inGroup ? this.fail(error) : this.lose(membershipLost(this.options, error))
      default:
        // A coordinator that takes over gives the instance id's last holder a whole new session.
        this.#unreleasedSince = undefined
        if (!error.retriable) this.fail(error)
    }
  }

  /** The broker cannot tell a restart after a crash from a duplicate. Only the duplicate outlasts a session. */
  #onUnreleased(error: OdradekError): void {
    // A process that was frozen may have missed a change of coordinator.
    if (this.now - this.#unreleasedAt > RELEASE_GRACE_MS) this.#unreleasedSince = undefined
    this.#unreleasedAt = this.now
    if (this.#unreleasedSince === undefined) {
      this.#unreleasedSince = this.now
      this.effects.push({ type: 'warn', error: instanceIdUnreleased(this.options, error) })
    } else if (this.now - this.#unreleasedSince > this.options.sessionTimeoutMs + RELEASE_GRACE_MS) {
      this.fail(instanceIdTaken(this.options, error))
    }
  }

  protected reset(): void {
    this.#epoch = JOIN_EPOCH
    this.#assignment = []
    this.#beat = this.#told = this.#target = undefined
    this.#unresolved = false
    this.#quietBeats = 0
    if (this.#failures === 0) this.#beatAt = this.now
  }

  protected sayFarewell(closing: boolean): void {
    if (!this.#introduced) return
    this.#introduced = false
    const generation = closing ? this.#dialect.closingEpoch(this.options) : LEAVE_EPOCH
    this.effects.push({
      type: 'farewell',
      request: { type: 'groupHeartbeat', memberId: this.#memberId, generation, full: false, topics: null, owned: null },
    })
    // Under the old id, a leave that arrived late would remove the member after its return.
    if (!closing && this.#dialect.reportsOwnership) this.#memberId = this.#newId()
  }
}
