import { KafkaCode, type RequestOf, type ShareGroupHeartbeat } from '../../protocol/index.ts'
import type { Config } from '../configs.ts'
import { nestPartitions, type Partition, type Topic } from '../log/topic.ts'
import { type Subscriber, shareOut } from './assign.ts'
import {
  type Client,
  type GroupDescription,
  type HeartbeatResponse,
  heartbeatError,
  type Membership,
  topicPartitionsOf,
} from './membership.ts'
import { SharePartition } from './share-partition.ts'

type Request = RequestOf<typeof ShareGroupHeartbeat>

const LEAVING = -1

export interface ShareMember extends Client, Subscriber {
  id: string
  rackId: string | null
  epoch: number
  previousEpoch: number
  topicNames: readonly string[]
  /** What it was last told. Partitions are shared, so nothing has to be revoked first. */
  assigned: Set<Partition>
  session?: NodeJS.Timeout
}

/** The coordinator's side of a share group (KIP-932), and the group's state in each partition. */
export class ShareGroup implements Membership {
  readonly protocol = 'share'
  readonly protocolType = 'share'
  readonly assignor = 'simple'
  epoch = 0
  readonly members = new Map<string, ShareMember>()
  readonly #partitions = new Map<Partition, SharePartition>()
  readonly #topics: ReadonlyMap<string, Topic>
  readonly #config: Config
  readonly #changed: () => void
  /** Everything that the current target assignment was computed from. */
  #basis = ''

  constructor(topics: ReadonlyMap<string, Topic>, config: Config, changed: () => void) {
    this.#topics = topics
    this.#config = config
    this.#changed = changed
  }

  get empty(): boolean {
    return this.members.size === 0
  }

  get state(): string {
    return this.empty ? 'Empty' : 'Stable'
  }

  /** Those that have been fetched from, of topics that still exist. */
  get partitions(): [Partition, SharePartition][] {
    return [...this.#partitions].filter(([{ topic }]) => this.#topics.get(topic.name) === topic)
  }

  /** The first call fixes where the group starts, as the first fetch does in Kafka. */
  partition(partition: Partition): SharePartition {
    const shared = this.#partitions.get(partition) ?? new SharePartition(partition.log, this.#config, this.#changed)
    this.#partitions.set(partition, shared)
    return shared
  }

  heartbeat({ memberId, memberEpoch, rackId, subscribedTopicNames }: Request, client: Client): HeartbeatResponse {
    const member = this.members.get(memberId) ?? (memberEpoch === 0 ? this.#admit(memberId, client) : undefined)
    if (!member) return heartbeatError(KafkaCode.UNKNOWN_MEMBER_ID)
    const accepted = { ...heartbeatError(KafkaCode.NONE), memberId }
    if (memberEpoch === LEAVING) {
      this.expire(memberId)
      return { ...accepted, memberEpoch }
    }
    if (![0, member.epoch, member.previousEpoch].includes(memberEpoch))
      return heartbeatError(KafkaCode.FENCED_MEMBER_EPOCH)
    member.rackId = rackId ?? member.rackId
    member.topicNames = subscribedTopicNames ?? member.topicNames
    this.#renew(member)
    this.#retarget()
    if (member.epoch !== this.epoch) [member.previousEpoch, member.epoch] = [member.epoch, this.epoch]
    const { assigned, target } = member
    const changed = assigned.size !== target.size || [...target].some((partition) => !assigned.has(partition))
    member.assigned = target
    return {
      ...accepted,
      memberEpoch: member.epoch,
      heartbeatIntervalMs: this.#config.number('share.heartbeat.interval.ms'),
      assignment: changed || subscribedTopicNames !== null ? { topicPartitions: nestPartitions(target) } : null,
    }
  }

  checkCommit(): number {
    return KafkaCode.GROUP_ID_NOT_FOUND
  }

  subscribedTopics(): undefined {
    return undefined
  }

  /** Its locks stay, since they belong to its sessions with the partitions' leaders. */
  expire(memberId: string): boolean {
    clearTimeout(this.members.get(memberId)?.session)
    if (!this.members.delete(memberId)) return false
    this.#retarget()
    return true
  }

  handOver(): void {
    for (const member of this.members.values()) this.#renew(member)
  }

  describe(): GroupDescription {
    const members = Array.from(this.members.values(), ({ id, clientId, assigned }) => {
      return { memberId: id, instanceId: null, clientId, assignment: topicPartitionsOf(assigned) }
    })
    return { protocol: this.protocol, state: this.state, generation: this.epoch, assignor: this.assignor, members }
  }

  close(): void {
    for (const { session } of this.members.values()) clearTimeout(session)
    for (const shared of this.#partitions.values()) shared.close()
  }

  #admit(id: string, client: Client): ShareMember {
    const blank = { rackId: null, epoch: 0, previousEpoch: 0, topicNames: [], topics: [] }
    const member: ShareMember = { ...client, ...blank, id, target: new Set(), assigned: new Set() }
    this.members.set(id, member)
    return member
  }

  #renew(member: ShareMember): void {
    clearTimeout(member.session)
    member.session = setTimeout(() => this.expire(member.id), this.#config.number('share.session.timeout.ms'))
  }

  /** Starts a new group epoch if members, subscriptions or topics have changed. */
  #retarget(): void {
    const members = [...this.members.values()]
    for (const member of members) member.topics = member.topicNames.flatMap((name) => this.#topics.get(name) ?? [])
    const basis = JSON.stringify(
      members.map(({ id, topics }) => [id, topics.map((each) => [each.id, each.partitions.length])]),
    )
    if (basis === this.#basis) return
    this.#basis = basis
    this.epoch++
    shareOut(members)
  }
}
