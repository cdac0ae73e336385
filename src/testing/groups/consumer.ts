import { type ConsumerGroupHeartbeat, KafkaCode, type RequestOf } from '../../protocol/index.ts'
import type { Config } from '../configs.ts'
import { randomId } from '../ids.ts'
import { nestPartitions, type Partition, type Topic } from '../log/topic.ts'
import { type Subscriber, serverAssignors } from './assign.ts'
import {
  type Client,
  type GroupDescription,
  type HeartbeatResponse,
  heartbeatError,
  type MemberClaim,
  type Membership,
  topicPartitionsOf,
} from './membership.ts'

type Request = RequestOf<typeof ConsumerGroupHeartbeat>

/** The epoch with which a static member leaves, meaning to come back. */
const AWAY = -2

export interface ConsumerMember extends Client, Subscriber {
  id: string
  instanceId: string | null
  rackId: string | null
  epoch: number
  previousEpoch: number
  rebalanceTimeoutMs: number
  topicNames: readonly string[]
  regex: string | null
  assignor: string | null
  assigned: Set<Partition>
  /** Taken from it, and given to nobody until it confirms that it has let go. */
  revoking: Set<Partition>
  /** The member's epoch when it was given each partition. */
  assignedAt: WeakMap<Partition, number>
  session?: NodeJS.Timeout
  revokeDeadline?: NodeJS.Timeout
}

function wholeName(regex: string): RegExp {
  return new RegExp(`^(?:${regex})$`)
}

function refuse(request: Request): HeartbeatResponse | undefined {
  const { memberEpoch, serverAssignor, subscribedTopicRegex } = request
  const subscribes = request.subscribedTopicNames !== null || subscribedTopicRegex !== null
  if (memberEpoch === 0 && (request.rebalanceTimeoutMs < 0 || request.topicPartitions?.length !== 0 || !subscribes)) {
    return heartbeatError(KafkaCode.INVALID_REQUEST, 'A join needs a rebalance timeout, topics and an empty owned list')
  }
  if (request.instanceId === '' || request.rackId === '' || (memberEpoch === AWAY && request.instanceId === null)) {
    return heartbeatError(KafkaCode.INVALID_REQUEST, 'The instance id or rack id is empty')
  }
  if (serverAssignor !== null && !serverAssignors.has(serverAssignor)) {
    return heartbeatError(
      KafkaCode.UNSUPPORTED_ASSIGNOR,
      `Supported assignors: ${[...serverAssignors.keys()].join(', ')}`,
    )
  }
  try {
    wholeName(subscribedTopicRegex ?? '')
  } catch {
    return heartbeatError(KafkaCode.INVALID_REGULAR_EXPRESSION)
  }
  return undefined
}

/** The coordinator's side of KIP-848. */
export class ConsumerGroup implements Membership {
  readonly protocol = 'consumer'
  readonly protocolType = 'consumer'
  epoch = 0
  readonly members = new Set<ConsumerMember>()
  readonly #topics: ReadonlyMap<string, Topic>
  readonly #config: Config
  readonly #strictEpochs: boolean
  /** Everything that the current target assignment was computed from. */
  #basis = ''

  constructor(topics: ReadonlyMap<string, Topic>, config: Config, strictEpochs: boolean) {
    this.#topics = topics
    this.#config = config
    this.#strictEpochs = strictEpochs
  }

  get empty(): boolean {
    return this.members.size === 0
  }

  get assignor(): string {
    return [...this.members].find(({ assignor }) => assignor)?.assignor ?? 'uniform'
  }

  get state(): string {
    if (this.empty) return 'Empty'
    const settled = ({ epoch, assigned, target }: ConsumerMember): boolean =>
      epoch === this.epoch && assigned.size === target.size
    return [...this.members].every(settled) ? 'Stable' : 'Reconciling'
  }

  heartbeat(request: Request, client: Client): HeartbeatResponse {
    const refusal = refuse(request)
    if (refusal) return refusal
    const member = request.memberEpoch === 0 ? this.#admit(request, client) : this.#identify(request)
    if (typeof member === 'number') return heartbeatError(member)
    const accepted = { ...heartbeatError(KafkaCode.NONE), memberId: member.id }
    if (request.memberEpoch < 0) {
      if (request.memberEpoch === AWAY) {
        member.epoch = AWAY
        this.#revoked(member)
      } else this.expire(member.id)
      return { ...accepted, memberEpoch: request.memberEpoch }
    }
    if (request.rebalanceTimeoutMs >= 0) member.rebalanceTimeoutMs = request.rebalanceTimeoutMs
    member.rackId = request.rackId ?? member.rackId
    member.topicNames = request.subscribedTopicNames ?? member.topicNames
    member.regex = request.subscribedTopicRegex ?? member.regex
    member.assignor = request.serverAssignor ?? member.assignor
    this.#renew(member)
    this.#retarget()
    const changed = this.#reconcile(member, request.topicPartitions)
    const subscribes = request.subscribedTopicNames !== null || request.subscribedTopicRegex !== null
    const full = request.rebalanceTimeoutMs >= 0 && subscribes && request.topicPartitions !== null
    return {
      ...accepted,
      memberEpoch: member.epoch,
      heartbeatIntervalMs: this.#config.number('consumer.heartbeat.interval.ms'),
      assignment: changed || full ? { topicPartitions: nestPartitions(member.assigned) } : null,
    }
  }

  /** The error code for an OffsetFetch or OffsetCommit that names a member. */
  checkEpoch(memberId: string, epoch: number): number {
    const member = this.#find(memberId)
    if (!member) return KafkaCode.UNKNOWN_MEMBER_ID
    return epoch === member.epoch ? KafkaCode.NONE : KafkaCode.STALE_MEMBER_EPOCH
  }

  checkCommit({ memberId, generation: epoch, version, transactional, partitions }: MemberClaim): number {
    if (epoch < 0 && (this.empty || (transactional && memberId === ''))) return KafkaCode.NONE
    const member = this.#find(memberId)
    if (member && !transactional && version < 9) return KafkaCode.UNSUPPORTED_VERSION
    if (!member || epoch >= member.epoch || this.#strictEpochs) return this.checkEpoch(memberId, epoch)
    // An older epoch is good for partitions that the member has held ever since (KIP-1251).
    const { assigned, revoking, assignedAt } = member
    const held = partitions.every(
      (each) => (assigned.has(each) || revoking.has(each)) && assignedAt.get(each)! <= epoch,
    )
    return held ? KafkaCode.NONE : KafkaCode.STALE_MEMBER_EPOCH
  }

  subscribedTopics(): Set<string> {
    return new Set(
      [...this.members].flatMap(({ topicNames, topics }) => [...topicNames, ...topics.map(({ name }) => name)]),
    )
  }

  expire(memberId: string): boolean {
    const member = this.#find(memberId)
    if (!member) return false
    clearTimeout(member.session)
    this.#revoked(member)
    this.members.delete(member)
    this.#retarget()
    return true
  }

  handOver(): void {
    for (const member of this.members) this.#renew(member)
  }

  describe(): GroupDescription {
    const members = Array.from(this.members, ({ id, instanceId, clientId, assigned }) => ({
      memberId: id,
      instanceId,
      clientId,
      assignment: topicPartitionsOf(assigned),
    }))
    return { protocol: this.protocol, state: this.state, generation: this.epoch, assignor: this.assignor, members }
  }

  close(): void {
    for (const { id } of this.members) this.expire(id)
  }

  #find(memberId: string, instanceId: string | null = null): ConsumerMember | undefined {
    return [...this.members].find((member) =>
      instanceId === null ? member.id === memberId : member.instanceId === instanceId,
    )
  }

  #admit({ memberId, instanceId }: Request, client: Client): ConsumerMember | number {
    const id = memberId || randomId()
    const known = this.#find(id, instanceId)
    if (known && known.id !== id && known.epoch !== AWAY) return KafkaCode.UNRELEASED_INSTANCE_ID
    if (known) return Object.assign(known, client, { id, epoch: Math.max(0, known.epoch) })
    const member: ConsumerMember = {
      ...client,
      id,
      instanceId,
      rackId: null,
      epoch: 0,
      previousEpoch: 0,
      rebalanceTimeoutMs: 0,
      topicNames: [],
      regex: null,
      assignor: null,
      topics: [],
      target: new Set(),
      assigned: new Set(),
      revoking: new Set(),
      assignedAt: new WeakMap(),
    }
    this.members.add(member)
    return member
  }

  /** The member, or the error code that refuses it. */
  #identify({ memberId, instanceId, memberEpoch, topicPartitions }: Request): ConsumerMember | number {
    const member = this.#find(memberId, instanceId)
    if (!member) return KafkaCode.UNKNOWN_MEMBER_ID
    if (member.id !== memberId) return KafkaCode.FENCED_INSTANCE_ID
    if (memberEpoch < 0 || memberEpoch === member.epoch) return member
    // The reply that raised its epoch may have been lost.
    const ownedCount = topicPartitions?.reduce((count, { partitions }) => count + partitions.length, 0)
    const harmless = memberEpoch === member.previousEpoch && countOwned(member.assigned, topicPartitions) === ownedCount
    return harmless ? member : KafkaCode.FENCED_MEMBER_EPOCH
  }

  #renew(member: ConsumerMember): void {
    clearTimeout(member.session)
    member.session = setTimeout(() => this.expire(member.id), this.#config.number('consumer.session.timeout.ms'))
  }

  #revoked(member: ConsumerMember): void {
    clearTimeout(member.revokeDeadline)
    member.revoking.clear()
  }

  /** Starts a new group epoch if members, subscriptions or topics have changed. */
  #retarget(): void {
    const members = [...this.members]
    for (const member of members) {
      const pattern = member.regex ? wholeName(member.regex) : undefined
      member.topics = [...this.#topics.values()].filter(
        ({ name }) => member.topicNames.includes(name) || pattern?.test(name),
      )
    }
    const basis = JSON.stringify([
      this.assignor,
      members.map(({ id, instanceId, topicNames, topics }) => [
        instanceId ?? id,
        topicNames.toSorted(),
        topics.map((topic) => [topic.id, topic.partitions.length]),
      ]),
    ])
    if (basis === this.#basis) return
    this.#basis = basis
    this.epoch++
    serverAssignors.get(this.assignor)!(members)
  }

  /** Moves a member one step towards its target, revoking first. Says whether its assignment changed. */
  #reconcile(member: ConsumerMember, owned: Request['topicPartitions']): boolean {
    if (member.revoking.size > 0 && (owned === null || countOwned(member.revoking, owned) > 0)) return false
    this.#revoked(member)
    member.revoking = new Set([...member.assigned].filter((partition) => !member.target.has(partition)))
    for (const partition of member.revoking) member.assigned.delete(partition)
    // A static member that returns owns nothing yet, and must not be left at the epoch that means "join".
    if (member.epoch === 0) member.revoking.clear()
    if (member.revoking.size > 0) {
      member.revokeDeadline = setTimeout(() => this.expire(member.id), member.rebalanceTimeoutMs)
      return true
    }
    if (member.epoch !== this.epoch) [member.previousEpoch, member.epoch] = [member.epoch, this.epoch]
    const held = new Set([...this.members].flatMap(({ assigned, revoking }) => [...assigned, ...revoking]))
    const free = [...member.target].filter((partition) => !held.has(partition))
    for (const partition of free) {
      member.assigned.add(partition)
      member.assignedAt.set(partition, member.epoch)
    }
    return free.length > 0
  }
}

/** How many of `partitions` a heartbeat lists as owned. */
function countOwned(partitions: Set<Partition>, owned: Request['topicPartitions']): number {
  const byId = new Map(owned?.map(({ topicId, partitions }) => [topicId, new Set(partitions)]))
  return [...partitions].filter(({ topic, index }) => byId.get(topic.id)?.has(index)).length
}
