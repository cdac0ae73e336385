import { MAX_DELAY_MS } from '../async.ts'
import { type Cluster, Coordinator } from '../cluster/index.ts'
import { isRetriable, messageOf, OdradekError, quote } from '../errors.ts'
import { partitionKey } from '../partitions.ts'
import {
  decodeAssignment,
  encodeSubscription,
  Heartbeat,
  isRetriableCode,
  JoinGroup,
  KafkaCode,
  LeaveGroup,
  SyncGroup,
} from '../protocol/index.ts'
import type { Assignor } from './assignors/index.ts'
import { describeClassicGroup, type GroupDescription } from './describe.ts'
import { dialects } from './dialects.ts'
import { lead } from './leader.ts'
import { check } from './refusals.ts'
import { flatten, nest } from './topic-lists.ts'
import {
  type Answer,
  type GroupHeartbeatRequest,
  type Identity,
  type JoinRequest,
  type MemberOptions,
  type Request,
  type SyncRequest,
  sameTopics,
} from './types.ts'

const PROTOCOL_TYPE = 'consumer'
const STATIC_JOIN_VERSION = 5
const LEAVE_BY_LIST_VERSION = 3
/** The coordinator answers a join by the rebalance timeout at the latest. */
const JOIN_GRACE_MS = 5000

const HEARTBEAT_VERDICTS: readonly number[] = [
  KafkaCode.REBALANCE_IN_PROGRESS,
  KafkaCode.ILLEGAL_GENERATION,
  KafkaCode.UNKNOWN_MEMBER_ID,
  KafkaCode.FENCED_INSTANCE_ID,
  KafkaCode.GROUP_ID_NOT_FOUND,
  KafkaCode.GROUP_AUTHORIZATION_FAILED,
]

/** Wraps a request body, and throws in its place if the request went out of date while it waited for a socket. */
type Guard = <T>(body: T) => T

/** Turns the machines' requests into Kafka's, one attempt each. Error codes are thrown. */
export class Transport {
  readonly #cluster: Cluster
  readonly #coordinator: Coordinator
  /** A broker answers in order, so a parked Join or Sync would hold up heartbeats, commits and the leave. */
  readonly #joins: Coordinator
  readonly #options: MemberOptions
  readonly #warn: (error: OdradekError) => void
  readonly #group: string
  readonly #joinTimeoutMs: number
  readonly #heartbeatTimeoutMs: number

  constructor(cluster: Cluster, coordinator: Coordinator, options: MemberOptions, warn: (error: OdradekError) => void) {
    this.#cluster = cluster
    this.#coordinator = coordinator
    this.#joins = new Coordinator(cluster, options.groupId, 'join')
    this.#options = options
    this.#warn = warn
    this.#group = `group ${quote(options.groupId)}`
    const { requestTimeoutMs } = cluster
    this.#joinTimeoutMs = Math.min(MAX_DELAY_MS, Math.max(requestTimeoutMs, options.rebalanceTimeoutMs + JOIN_GRACE_MS))
    // Leaves time for a second try, on a new socket, within the session.
    this.#heartbeatTimeoutMs = Math.min(requestTimeoutMs, Math.ceil(options.sessionTimeoutMs / 2))
  }

  /** Opens both sockets side by side. Any failure shows again in the first real request. */
  warmUp(): void {
    if (this.#options.protocol !== 'classic') return
    for (const coordinator of [this.#joins, this.#coordinator]) coordinator.version(JoinGroup).catch(() => {})
  }

  hangUp(): void {
    this.#joins.reset()
  }

  rediscover(): void {
    this.#coordinator.invalidate()
    this.#joins.invalidate()
  }

  async perform(request: Request, guard: Guard): Promise<Answer> {
    switch (request.type) {
      case 'describe':
        return this.#describe(request.topics)
      case 'join':
        return this.#join(request, guard)
      case 'lead':
        return lead(request, this.#cluster.metadata, this, this.#warn)
      case 'sync':
        return this.#sync(request, guard)
      case 'heartbeat':
        return this.#heartbeat(request, guard)
      case 'leave':
        return this.#leave(request.memberId)
      case 'groupHeartbeat':
        return this.#groupHeartbeat(request, guard)
    }
  }

  #identify({ memberId, generation }: Identity) {
    const { groupId, instanceId = null } = this.#options
    return { groupId, memberId, generationId: generation, groupInstanceId: instanceId }
  }

  async #describe(topics: readonly string[]): Promise<Answer> {
    // The description only spares a refused join, so a broker, proxy or ACL that withholds it is no obstacle.
    const group = await describeClassicGroup(this.#joins, this.#options.groupId).catch((error: unknown) => {
      if (isRetriable(error) && error.kafkaCode !== 'UNKNOWN_SERVER_ERROR') throw error
    })
    if (!group) return { type: 'described', assignor: '', rebalancing: false, outdated: false }
    const rebalancing = group.state.endsWith('Rebalance') || group.state === 'AwaitingSync'
    const assignor = group.state === 'Stable' ? group.assignor : ''
    return { type: 'described', assignor, rebalancing, outdated: await this.#inheritsOutdated(group, topics) }
  }

  /** Whether this static member's last incarnation had other topics, or some of its partitions have no owner. */
  async #inheritsOutdated({ state, members }: GroupDescription, topics: readonly string[]): Promise<boolean> {
    const predecessor = members.find(({ instanceId }) => instanceId === this.#options.instanceId)
    if (state !== 'Stable' || !predecessor) return false
    if (!sameTopics(predecessor.topics, topics)) return true
    const { metadata } = this.#cluster
    if (topics.some((topic) => !metadata.topic(topic))) await metadata.refresh()
    const assigned = new Set(members.flatMap(({ assignment }) => assignment.map(partitionKey)))
    return topics.some((topic) => {
      return metadata
        .topic(topic)
        ?.partitions.some(({ partition }) => !assigned.has(partitionKey({ topic, partition })))
    })
  }

  async #join(request: JoinRequest, guard: Guard): Promise<Answer> {
    const { groupId, instanceId = null, sessionTimeoutMs, rebalanceTimeoutMs } = this.#options
    if (instanceId !== null && (await this.#joins.version(JoinGroup)) < STATIC_JOIN_VERSION) {
      const message = 'The broker has no static membership. Leave instanceId out, or use Kafka 2.3 or later'
      throw new OdradekError('UNSUPPORTED_VERSION', message)
    }
    const body = {
      groupId,
      sessionTimeoutMs,
      rebalanceTimeoutMs,
      memberId: request.memberId,
      groupInstanceId: instanceId,
      protocolType: PROTOCOL_TYPE,
      protocols: request.assignors.map((assignor) => {
        return { name: assignor.name, metadata: this.#subscription(request, assignor) }
      }),
    }
    const response = await this.#joins.send(JoinGroup, () => guard(body), { timeoutMs: this.#joinTimeoutMs })
    const { errorCode, memberId, generationId: generation, leader: leaderId, members, skipAssignment: skip } = response
    if (errorCode === KafkaCode.MEMBER_ID_REQUIRED) return { type: 'memberIdRequired', memberId }
    check(this.#joins, errorCode, `Cannot join ${this.#group}`)
    if (leaderId !== memberId) this.#cluster.metadata.watch(this, [])
    return { type: 'joined', memberId, generation, assignor: response.protocolName ?? '', leaderId, members, skip }
  }

  #subscription({ topics, owned, lastAssignment, generation }: JoinRequest, assignor: Assignor): Buffer {
    try {
      return encodeSubscription({
        topics: [...topics],
        userData: assignor.userData?.({ topics, lastAssignment, generation }) ?? null,
        ownedPartitions: nest(owned),
        generationId: generation,
        rackId: this.#options.rack ?? null,
      })
    } catch (cause) {
      const message = `The userData of assignor ${quote(assignor.name)} must return a Buffer or null: ${messageOf(cause)}`
      throw new OdradekError('ASSIGNOR_FAILED', message, { cause })
    }
  }

  async #sync(request: SyncRequest, guard: Guard): Promise<Answer> {
    const { assignor: protocolName, assignments } = request
    const body = { ...this.#identify(request), protocolType: PROTOCOL_TYPE, protocolName, assignments }
    const response = await this.#joins.send(SyncGroup, () => guard(body), { timeoutMs: this.#joinTimeoutMs })
    check(this.#joins, response.errorCode, `Cannot get an assignment from ${this.#group}`)
    return { type: 'synced', partitions: flatten(decodeAssignment(response.assignment).assignedPartitions) }
  }

  async #heartbeat(identity: Identity, guard: Guard): Promise<Answer> {
    const body = this.#identify(identity)
    const response = await this.#coordinator.send(Heartbeat, () => guard(body), { timeoutMs: this.#heartbeatTimeoutMs })
    const { errorCode } = response
    // As in Java, a code that is no verdict on this member only costs a heartbeat. The session still ends in time.
    // Before the first generation, a broker may say anything, and only trouble with the coordinator may end the join.
    const retriable = identity.generation < 0 ? isRetriableCode(errorCode) : !HEARTBEAT_VERDICTS.includes(errorCode)
    check(this.#coordinator, errorCode, `Cannot stay in ${this.#group}`, { retriable })
    return { type: 'acknowledged' }
  }

  async #leave(memberId: string): Promise<Answer> {
    const { groupId, instanceId: groupInstanceId = null } = this.#options
    const { errorCode } = await this.#coordinator.send(LeaveGroup, (version) => {
      return version < LEAVE_BY_LIST_VERSION
        ? { groupId, memberId }
        : { groupId, members: [{ memberId, groupInstanceId }] }
    })
    check(this.#coordinator, errorCode, `Cannot leave ${this.#group}`)
    return { type: 'acknowledged' }
  }

  async #groupHeartbeat(request: GroupHeartbeatRequest, guard: Guard): Promise<Answer> {
    const dialect = dialects[this.#options.protocol === 'share' ? 'share' : 'consumer']
    try {
      const { errorCode, errorMessage, memberId, memberEpoch, heartbeatIntervalMs, assignment } = await dialect.send(
        this.#coordinator,
        this.#options,
        () => guard(request),
        this.#heartbeatTimeoutMs,
      )
      const what = `Cannot ${request.generation === 0 ? 'join' : 'stay in'} ${this.#group}`
      check(this.#coordinator, errorCode, what, { message: errorMessage })
      const partitions = assignment?.topicPartitions ?? null
      return { type: 'beat', memberId, epoch: memberEpoch, intervalMs: heartbeatIntervalMs, assignment: partitions }
    } catch (cause) {
      // Some brokers lack the request; others advertise it and then refuse it.
      if (!(cause instanceof OdradekError) || cause.code !== 'UNSUPPORTED_VERSION') throw cause
      const { broker, kafkaCode } = cause
      throw new OdradekError('UNSUPPORTED_VERSION', dialect.unsupported, { cause, broker, kafkaCode })
    }
  }
}
