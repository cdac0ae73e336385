import {
  decodeAssignment,
  decodeSubscription,
  type JoinGroup,
  KafkaCode,
  type RequestOf,
  type ResponseInput,
  type SyncGroup,
} from '../../protocol/index.ts'
import { randomId } from '../ids.ts'
import type { Client, GroupDescription, MemberClaim, Membership } from './membership.ts'

type JoinRequest = RequestOf<typeof JoinGroup>
type JoinResponse = ResponseInput<typeof JoinGroup>
type SyncResponse = ResponseInput<typeof SyncGroup>

export interface ClassicMember extends Client {
  id: string
  /** Its latest JoinGroup. */
  join: JoinRequest
  assignment: Buffer
  synced: boolean
  parkedJoin?: (response: JoinResponse) => void
  parkedSync?: (response: SyncResponse) => void
  session?: NodeJS.Timeout
}

const NO_BYTES = Buffer.alloc(0)

export function joinError(errorCode: number, memberId: string): JoinResponse {
  return { errorCode, generationId: -1, protocolName: '', leader: '', memberId, members: [] }
}

export function syncError(errorCode: number): SyncResponse {
  return { errorCode, assignment: NO_BYTES }
}

const offers = ({ join }: ClassicMember, name: string): boolean => join.protocols.some((offer) => offer.name === name)

function sameProtocols({ protocols: a }: JoinRequest, { protocols: b }: JoinRequest): boolean {
  return (
    a.length === b.length && a.every(({ name, metadata }, i) => name === b[i]!.name && metadata.equals(b[i]!.metadata))
  )
}

/** The coordinator's side of JoinGroup, SyncGroup, Heartbeat and LeaveGroup. */
export class ClassicGroup implements Membership {
  readonly protocol = 'classic'
  state: 'Empty' | 'PreparingRebalance' | 'CompletingRebalance' | 'Stable' = 'Empty'
  generation = 0
  protocolType = ''
  protocolName: string | null = null
  readonly members = new Set<ClassicMember>()
  #emptiedAt: number | undefined
  #leader: ClassicMember | undefined
  /** Ids given out with MEMBER_ID_REQUIRED. A rebalance waits for them too. */
  readonly #promised = new Map<string, NodeJS.Timeout>()
  /** Bounds the wait for joins, and then for syncs. */
  #deadline: NodeJS.Timeout | undefined
  #initialDelay: NodeJS.Timeout | undefined
  readonly #initialDelayMs: number

  constructor(initialDelayMs: number) {
    this.#initialDelayMs = initialDelayMs
  }

  get empty(): boolean {
    return this.members.size === 0
  }

  get emptySince(): number | undefined {
    return this.state === 'Empty' ? this.#emptiedAt : undefined
  }

  join(request: JoinRequest, version: number, client: Client): JoinResponse | Promise<JoinResponse> {
    const { memberId, groupInstanceId } = request
    if (!this.#accepts(request)) return joinError(KafkaCode.INCONSISTENT_GROUP_PROTOCOL, memberId)
    if (memberId === '') {
      const id = `${groupInstanceId ?? client.clientId}-${randomId()}`
      const previous = this.#find('', groupInstanceId)
      if (previous) return this.#replace(previous, { ...client, id, join: request }, version)
      if (groupInstanceId !== null || version < 4) return this.#admit(id, request, client)
      this.#promised.set(
        id,
        setTimeout(() => this.leave(id, null), request.sessionTimeoutMs),
      )
      return joinError(KafkaCode.MEMBER_ID_REQUIRED, id)
    }
    if (this.#redeem(memberId)) return this.#admit(memberId, request, client)
    const member = this.#identify(memberId, groupInstanceId)
    if (typeof member === 'number') return joinError(member, memberId)
    const unchanged = sameProtocols(member.join, request)
    const settled = this.state === 'CompletingRebalance' || (this.state === 'Stable' && member !== this.#leader)
    if (unchanged && settled) return this.#joined(member)
    member.join = request
    return this.#park(member)
  }

  sync(request: RequestOf<typeof SyncGroup>): SyncResponse | Promise<SyncResponse> {
    const member = this.#identify(request.memberId, request.groupInstanceId, request.generationId)
    if (typeof member === 'number') return syncError(member)
    if ((request.protocolName ?? this.protocolName) !== this.protocolName) {
      return syncError(KafkaCode.INCONSISTENT_GROUP_PROTOCOL)
    }
    if (this.state === 'PreparingRebalance') return syncError(KafkaCode.REBALANCE_IN_PROGRESS)
    this.#release(member, KafkaCode.REBALANCE_IN_PROGRESS)
    const response = new Promise<SyncResponse>((resolve) => (member.parkedSync = resolve))
    member.synced = true
    if (this.state === 'CompletingRebalance' && member === this.#leader) {
      const assignments = new Map(request.assignments.map(({ memberId, assignment }) => [memberId, assignment]))
      for (const each of this.members) each.assignment = assignments.get(each.id) ?? NO_BYTES
      this.state = 'Stable'
    }
    if (this.state === 'Stable') this.#answerSyncs()
    return response
  }

  heartbeat(memberId: string, instanceId: string | null, generation: number): number {
    const member = this.#identify(memberId, instanceId, generation)
    if (typeof member === 'number') return member
    this.#renew(member)
    return this.state === 'PreparingRebalance' ? KafkaCode.REBALANCE_IN_PROGRESS : KafkaCode.NONE
  }

  leave(memberId: string, instanceId: string | null): number {
    if (this.#redeem(memberId)) {
      this.#completeIfAllJoined()
      return KafkaCode.NONE
    }
    // An operator removes a static member by its instance id alone.
    const member = this.#identify(memberId || (this.#find('', instanceId)?.id ?? ''), instanceId)
    if (typeof member === 'number') return member
    this.#remove(member)
    this.#rebalance()
    return KafkaCode.NONE
  }

  expire(memberId: string): boolean {
    return this.leave(memberId, null) === KafkaCode.NONE
  }

  checkCommit({ memberId, groupInstanceId, generation, transactional }: MemberClaim): number {
    // A producer from before KIP-447 names no member.
    const anonymous = transactional && memberId === '' && groupInstanceId === null
    if (generation < 0 && (this.state === 'Empty' || anonymous)) return KafkaCode.NONE
    const member = this.#identify(memberId, groupInstanceId, generation)
    if (typeof member === 'number') return member
    if (transactional) return KafkaCode.NONE
    if (this.state === 'CompletingRebalance') return KafkaCode.REBALANCE_IN_PROGRESS
    this.#renew(member)
    return KafkaCode.NONE
  }

  subscribedTopics(): Set<string> | undefined {
    if (this.state === 'Empty') return new Set()
    if (this.state !== 'Stable' || this.protocolType !== 'consumer') return undefined
    try {
      return new Set([...this.members].flatMap((member) => decodeSubscription(this.metadataOf(member)).topics))
    } catch {
      return undefined
    }
  }

  handOver(): void {
    for (const member of this.members) this.#release(member, KafkaCode.NOT_COORDINATOR)
    for (const id of this.#promised.keys()) this.#redeem(id)
  }

  metadataOf({ join }: ClassicMember): Buffer {
    return join.protocols.find(({ name }) => name === this.protocolName)?.metadata ?? NO_BYTES
  }

  describe(): GroupDescription {
    const members = Array.from(this.members, ({ id, join, clientId, assignment }) => ({
      memberId: id,
      instanceId: join.groupInstanceId,
      clientId,
      assignment: decodeAssignment(assignment).assignedPartitions.flatMap(({ topic, partitions }) =>
        partitions.map((partition) => ({ topic, partition })),
      ),
    }))
    return {
      protocol: this.protocol,
      state: this.state,
      generation: this.generation,
      assignor: this.protocolName,
      members,
    }
  }

  close(): void {
    this.handOver()
    for (const member of this.members) clearTimeout(member.session)
    clearTimeout(this.#deadline)
    clearTimeout(this.#initialDelay)
  }

  #accepts({ protocolType, protocols }: JoinRequest): boolean {
    if (protocolType === '' || (!this.empty && protocolType !== this.protocolType)) return false
    return protocols.some(({ name }) => this.#allOffer(name))
  }

  #allOffer(name: string): boolean {
    return [...this.members].every((member) => offers(member, name))
  }

  #find(memberId: string, instanceId: string | null): ClassicMember | undefined {
    return [...this.members].find(({ id, join }) =>
      instanceId === null ? id === memberId : join.groupInstanceId === instanceId,
    )
  }

  /** The member, or the error code that refuses it. */
  #identify(memberId: string, instanceId: string | null, generation = this.generation): ClassicMember | number {
    const member = this.#find(memberId, instanceId)
    if (!member) return KafkaCode.UNKNOWN_MEMBER_ID
    if (member.id !== memberId) return KafkaCode.FENCED_INSTANCE_ID
    return generation === this.generation ? member : KafkaCode.ILLEGAL_GENERATION
  }

  #redeem(id: string): boolean {
    clearTimeout(this.#promised.get(id))
    return this.#promised.delete(id)
  }

  #admit(id: string, join: JoinRequest, client: Client): Promise<JoinResponse> {
    const member: ClassicMember = { ...client, id, join, assignment: NO_BYTES, synced: false }
    this.protocolType = join.protocolType
    this.members.add(member)
    return this.#park(member)
  }

  /** A static member has restarted. In a stable group it takes its old place with no rebalance. */
  #replace(
    member: ClassicMember,
    successor: Client & { id: string; join: JoinRequest },
    version: number,
  ): JoinResponse | Promise<JoinResponse> {
    const oldLeaderId = this.#leader?.id ?? ''
    this.#release(member, KafkaCode.FENCED_INSTANCE_ID)
    Object.assign(member, successor)
    if (this.state !== 'Stable' || this.#vote() !== this.protocolName) return this.#park(member)
    this.#renew(member)
    // Before v9, the only way to keep a leader from assigning is to hide that it leads.
    if (version < 9) return { ...this.#joined(member), leader: oldLeaderId, members: [] }
    return { ...this.#joined(member), skipAssignment: member === this.#leader }
  }

  #park(member: ClassicMember): Promise<JoinResponse> {
    this.#release(member, KafkaCode.REBALANCE_IN_PROGRESS)
    const response = new Promise<JoinResponse>((resolve) => (member.parkedJoin = resolve))
    this.#rebalance()
    return response
  }

  /** Fails whatever request the member has parked. */
  #release(member: ClassicMember, errorCode: number): void {
    member.parkedJoin?.(joinError(errorCode, member.id))
    member.parkedSync?.(syncError(errorCode))
    member.parkedJoin = member.parkedSync = undefined
    this.#renew(member)
  }

  #renew(member: ClassicMember): void {
    clearTimeout(member.session)
    member.session = setTimeout(() => {
      if (!member.parkedJoin && !member.parkedSync) this.expire(member.id)
    }, member.join.sessionTimeoutMs)
  }

  #remove(member: ClassicMember): void {
    this.#release(member, KafkaCode.UNKNOWN_MEMBER_ID)
    clearTimeout(member.session)
    this.members.delete(member)
  }

  #setDeadline(then: () => void): void {
    const timeouts = Array.from(this.members, ({ join }) =>
      join.rebalanceTimeoutMs < 0 ? join.sessionTimeoutMs : join.rebalanceTimeoutMs,
    )
    clearTimeout(this.#deadline)
    this.#deadline = setTimeout(then, Math.max(0, ...timeouts))
  }

  #rebalance(): void {
    if (this.state === 'Empty' && this.#initialDelayMs > 0) {
      this.#initialDelay = setTimeout(() => {
        this.#initialDelay = undefined
        this.#completeIfAllJoined()
      }, this.#initialDelayMs)
    }
    if (this.state !== 'PreparingRebalance') {
      this.state = 'PreparingRebalance'
      for (const member of this.members) if (member.parkedSync) this.#release(member, KafkaCode.REBALANCE_IN_PROGRESS)
      this.#setDeadline(() => this.#completeJoin())
    }
    this.#completeIfAllJoined()
  }

  #completeIfAllJoined(): void {
    if (this.state !== 'PreparingRebalance' || this.#initialDelay || this.#promised.size > 0) return
    if ([...this.members].every((member) => member.parkedJoin)) this.#completeJoin()
  }

  #completeJoin(): void {
    // A static member that missed the rebalance keeps its place until its session ends.
    for (const member of this.members) if (!member.parkedJoin && !member.join.groupInstanceId) this.#remove(member)
    if (!this.#leader?.parkedJoin) this.#leader = [...this.members].find((member) => member.parkedJoin)
    if (!this.#leader && !this.empty) return this.#setDeadline(() => this.#completeJoin())
    this.generation++
    this.protocolName = this.#vote()
    this.state = this.empty ? 'Empty' : 'CompletingRebalance'
    if (this.empty) {
      this.#emptiedAt = Date.now()
      return clearTimeout(this.#deadline)
    }
    for (const member of this.members) {
      member.assignment = NO_BYTES
      member.synced = false
      if (!member.parkedJoin) continue
      member.parkedJoin(this.#joined(member))
      member.parkedJoin = undefined
      this.#renew(member)
    }
    this.#setDeadline(() => {
      for (const member of this.members) if (!member.synced) this.expire(member.id)
    })
  }

  /** Each member votes for its first choice among the protocols that all of them offer. */
  #vote(): string | null {
    const votes = new Map<string, number>()
    for (const { join } of this.members) {
      const choice = join.protocols.find(({ name }) => this.#allOffer(name))
      if (choice) votes.set(choice.name, (votes.get(choice.name) ?? 0) + 1)
    }
    return [...votes].sort((a, b) => b[1] - a[1])[0]?.[0] ?? null
  }

  #joined(member: ClassicMember): JoinResponse {
    return {
      errorCode: KafkaCode.NONE,
      generationId: this.generation,
      protocolType: this.protocolType,
      protocolName: this.protocolName ?? '',
      leader: this.#leader?.id ?? '',
      memberId: member.id,
      members: Array.from(member === this.#leader ? this.members : [], (each) => ({
        memberId: each.id,
        groupInstanceId: each.join.groupInstanceId,
        metadata: this.metadataOf(each),
      })),
    }
  }

  #answerSyncs(): void {
    const { protocolType, protocolName } = this
    for (const member of this.members) {
      if (!member.parkedSync) continue
      member.parkedSync({ errorCode: KafkaCode.NONE, protocolType, protocolName, assignment: member.assignment })
      member.parkedSync = undefined
      this.#renew(member)
    }
    if ([...this.members].every((member) => member.synced)) clearTimeout(this.#deadline)
  }
}
