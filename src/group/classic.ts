// The classic protocol. A rebalance is a chain of requests, one at a time: join, (lead,) sync. Heartbeats run
// beside that chain on another socket, so the session is proved all through a long join. A join starts only
// when the listener is idle and has given up what may not be kept, which is what makes its commits valid.

import { backoffMs } from '../async.ts'
import type { OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { topicShape } from './leader.ts'
import { Machine } from './machine.ts'
import { Offer } from './offer.ts'
import { instanceIdTaken, membershipLost, noCommonAssignor, strayTopics } from './problems.ts'
import { without } from './reconciler.ts'
import {
  type Answer,
  type CommitGate,
  type Event,
  type Identity,
  type JoinRequest,
  type MemberInfo,
  type MemberOptions,
  type Request,
  type SyncRequest,
  sameTopics,
  type TopicView,
} from './types.ts'

const NO_GENERATION = -1

export class ClassicMachine extends Machine {
  readonly #offer: Offer

  #topics: readonly string[] | undefined

  #memberId = ''
  #generation = NO_GENERATION
  #assignor: string | null = null
  #leaderId: string | null = null
  #lastAssignment: readonly TopicPartition[] = []
  #commitsRefused = false

  #needsDescribe: boolean
  #needsJoin = true
  /** A static member's first join causes no rebalance, so an assignment that no longer fits takes a second one. */
  #inheritsOutdated = false
  /** The topics as they were when that was judged. A broker before 3.2 hides from a static member that it leads. */
  #inheritedShapes: ReadonlyMap<string, string> | undefined
  #chain: { request: Request; sentAt: number } | undefined
  #lastJoin: JoinRequest | undefined
  #joinAt = 0
  #joinFailures = 0
  #joinSocketOpen = false
  /** As leader: the topics as they were when assigned. The coordinator does not watch them. */
  #shapes: ReadonlyMap<string, string> = new Map()
  #announced = false

  /** `crossed`: a rebalance was under way at some point since it was sent, so its error may be about the past. */
  #beat: { request: Request & Identity; sentAt: number; crossed: boolean } | undefined
  #beatAt = 0
  #beatFailures = 0

  constructor(options: MemberOptions, view: TopicView, random: () => number) {
    super(options, view, random)
    this.#offer = new Offer(options.assignors)
    this.#needsDescribe = this.#offer.adopts || options.instanceId !== undefined
  }

  protected get standing(): Omit<MemberInfo, 'lastHeartbeatAt'> {
    return {
      state: this.#state,
      memberId: this.#memberId,
      generation: this.#generation,
      assignor: this.#assignor,
      leaderId: this.#leaderId,
    }
  }

  get #state(): MemberInfo['state'] {
    if (!this.inGroup) return 'joining'
    return this.#needsJoin || this.#chain || !this.reconciler.settled ? 'rebalancing' : 'stable'
  }

  get commitGate(): CommitGate {
    // The coordinator takes commits while it collects joins, but not between their completion and Sync.
    const completing = this.#chain !== undefined && this.#chain.request.type !== 'join'
    if (this.inGroup && !this.#commitsRefused && !completing) return 'open'
    if (this.#chain) return 'wait'
    return this.reconciler.calling || this.frozen || this.suspended || !this.#topics ? 'closed' : 'wait'
  }

  get awaitsMemberId(): boolean {
    return this.#chain?.request.type === 'join' && this.#memberId === '' && this.options.instanceId === undefined
  }

  awaits(request: Request): boolean {
    return request === this.#chain?.request || request === this.#beat?.request
  }

  protected get inGroup(): boolean {
    return this.#generation !== NO_GENERATION
  }

  protected get nextRequestAt(): number {
    return Math.min(this.#mayJoin ? this.#joinAt : Infinity, this.#mayBeat ? this.#beatAt : Infinity)
  }

  protected sendWhatIsDue(): void {
    if (this.#mayJoin && this.now >= this.#joinAt) this.#startJoin()
    if (this.#mayBeat && this.now >= this.#beatAt) this.#sendHeartbeat()
  }

  get #mayJoin(): boolean {
    const wanted = this.#needsJoin && this.#topics !== undefined && !this.frozen && !this.suspended
    return wanted && !this.#chain && this.reconciler.settled
  }

  /** With no generation yet, a heartbeat still shows whether the coordinator that holds the join is alive. */
  get #mayBeat(): boolean {
    return !this.#beat && (this.inGroup || this.#chain?.request.type === 'join')
  }

  protected handle(event: Event): void {
    switch (event.type) {
      case 'subscribe':
        if (!this.#topics || !sameTopics(this.#topics, event.topics)) this.#needsJoin = true
        this.#topics = event.topics
        break
      case 'answer':
        if (event.request === this.#chain?.request) this.#onChain(event.answer, this.#chain.sentAt)
        else if (event.request === this.#beat?.request) this.#onHeartbeat(event.answer, this.#beat)
        break
      case 'commitRefused':
        if (!this.#isCurrent(event.identity)) break
        this.#commitsRefused = true
        this.#onVerdict(event.error, this.#chain !== undefined)
        break
      case 'metadata':
        this.#checkShapes()
        break
      default:
    }
  }

  #isCurrent({ memberId, generation }: Identity): boolean {
    return generation !== NO_GENERATION && generation === this.#generation && memberId === this.#memberId
  }

  #send(request: Request): void {
    this.#chain = { request, sentAt: this.now }
    this.#joinSocketOpen = true
    if (this.#beat) this.#beat.crossed = true
    this.effects.push({ type: 'send', request })
  }

  #startJoin(): void {
    const topics = this.#topics ?? []
    if (this.#needsDescribe) return this.#send({ type: 'describe', topics })
    if (!this.#announced) this.effects.push({ type: 'rebalancing' })
    this.#announced = true

    const owned = this.reconciler.held
    const kept = new Set(this.#offer.cooperative ? topics : [])
    const departing = owned.filter(({ topic }) => !kept.has(topic))
    if (departing.length > 0) return this.reconciler.revoke(departing, this.effects)

    this.#needsJoin = false
    this.#shapes = new Map()
    if (!this.inGroup) this.#beatAt = this.now + this.options.heartbeatIntervalMs
    this.#lastJoin = {
      type: 'join',
      memberId: this.#memberId,
      generation: this.#generation,
      assignors: this.#offer.assignors,
      topics,
      owned,
      lastAssignment: this.#lastAssignment,
    }
    this.#send(this.#lastJoin)
  }

  #onChain(answer: Answer, sentAt: number): void {
    this.#chain = undefined
    switch (answer.type) {
      case 'described':
        this.#needsDescribe = false
        this.#inheritsOutdated = answer.outdated
        if (this.options.instanceId !== undefined) this.#inheritedShapes = this.#currentShapes()
        if (answer.rebalancing) this.#offer.widen()
        else if (answer.assignor) this.#offer.adopt(answer.assignor)
        break
      case 'memberIdRequired':
        this.#memberId = answer.memberId
        this.#retryJoin()
        break
      case 'joined':
        this.#onJoined(answer)
        break
      case 'led':
        this.#shapes = answer.shapes
        this.#sync(answer.assignments)
        break
      case 'synced':
        this.#prove(sentAt)
        this.#onSynced(answer.partitions)
        break
      case 'failed':
        this.#onChainError(answer.error)
        break
      default:
    }
  }

  #onJoined({ memberId, generation, assignor: name, leaderId, members, skip }: Answer & { type: 'joined' }): void {
    // With nothing held there is nothing to protect until Sync, which brings its own proof.
    if (this.reconciler.held.length === 0) this.#prove(this.now)
    this.#memberId = memberId
    this.#generation = generation
    this.#assignor = name
    this.#leaderId = leaderId
    this.#commitsRefused = false
    const offered = this.#lastJoin?.assignors ?? []
    const assignor = offered.find((candidate) => candidate.name === name)
    if (!assignor) return this.fail(noCommonAssignor(this.options, offered))
    this.#offer.adopt(name)
    if (leaderId === memberId) this.#send({ type: 'lead', assignor, members, skip })
    else this.#sync([])
  }

  #sync(assignments: SyncRequest['assignments']): void {
    const assignor = this.#assignor ?? ''
    this.#send({ type: 'sync', memberId: this.#memberId, generation: this.#generation, assignor, assignments })
  }

  #onSynced(partitions: TopicPartition[]): void {
    // Joining again over strays would loop, since the leader would give the same answer.
    const asked = new Set(this.#lastJoin?.topics)
    const strays = new Set(partitions.map(({ topic }) => topic).filter((topic) => !asked.has(topic)))
    if (strays.size > 0 && !this.#inheritsOutdated) {
      this.effects.push({ type: 'warn', error: strayTopics(this.options, [...strays]) })
    }
    const subscribed = new Set(this.#topics)
    const target = partitions.filter(({ topic }) => subscribed.has(topic))
    // What a cooperative member gives up belongs to nobody until it joins again (KIP-429).
    if (this.#inheritsOutdated || without(this.reconciler.held, target).length > 0) this.#needsJoin = true
    this.#inheritsOutdated = this.#announced = this.#commitsRefused = false
    this.#joinFailures = 0
    this.#lastAssignment = target
    this.reconciler.aim(target)
    this.#watchInherited()
    this.#checkShapes()
  }

  #currentShapes(): Map<string, string> {
    return new Map(this.#topics?.map((topic) => [topic, topicShape(this.view.topic(topic))]))
  }

  #watchInherited(): void {
    const inherited = this.#inheritedShapes
    this.#inheritedShapes = undefined
    if (!inherited) return
    if (this.#topics?.some((topic) => !inherited.has(topic))) this.#needsJoin = true
    // A topic that was not known yet has no shape to compare with.
    this.#shapes = new Map([...this.#shapes, ...[...inherited].filter(([, shape]) => shape !== '')])
  }

  #onChainError(error: OdradekError): void {
    this.#retryJoin()
    if (error.kafkaCode !== 'INCONSISTENT_GROUP_PROTOCOL') this.#onVerdict(error, false)
    else if (!this.#offer.widen()) this.fail(noCommonAssignor(this.options, this.#offer.assignors, error))
  }

  /** At once the first time, since most refusals are part of the protocol; after that with backoff. */
  #retryJoin(): void {
    const failures = this.#joinFailures++
    this.#needsJoin = true
    this.#joinAt = this.now + (failures === 0 ? 0 : backoffMs(failures - 1, 25, 1000, this.random))
  }

  #checkShapes(): void {
    for (const [topic, shape] of this.#shapes) {
      if (topicShape(this.view.topic(topic)) !== shape) this.#needsJoin = true
    }
  }

  #sendHeartbeat(): void {
    const request = { type: 'heartbeat', memberId: this.#memberId, generation: this.#generation } as const
    this.#beat = { request, sentAt: this.now, crossed: this.#chain !== undefined }
    this.#beatAt = this.now + this.options.heartbeatIntervalMs
    this.effects.push({ type: 'send', request })
  }

  #onHeartbeat(answer: Answer, beat: { request: Identity; sentAt: number; crossed: boolean }): void {
    this.#beat = undefined
    const error = answer.type === 'failed' ? answer.error : undefined
    if (error?.retriable && error.kafkaCode !== 'REBALANCE_IN_PROGRESS') return this.#onCoordinatorTrouble()
    this.#beatFailures = 0
    if (!this.#isCurrent(beat.request)) return
    if (!error || error.kafkaCode === 'REBALANCE_IN_PROGRESS') {
      this.#prove(beat.sentAt)
      this.effects.push({ type: 'heartbeat' })
    }
    if (error) this.#onVerdict(error, beat.crossed)
    else if (!this.#chain && !this.#needsJoin) this.#hangUp()
  }

  #onCoordinatorTrouble(): void {
    const delayMs = backoffMs(this.#beatFailures++, 50, 1000, this.random)
    this.#beatAt = Math.min(this.#beatAt, this.now + delayMs)
    if (!this.#chain) return
    // A join parked on a dead coordinator would otherwise wait out the whole rebalance timeout.
    this.#chain = undefined
    this.#hangUp()
    this.effects.push({ type: 'rediscover' })
    this.#retryJoin()
  }

  /** `crossed`: the request overlapped a join, whose own answer says how the generation stands. */
  #onVerdict(error: OdradekError, crossed: boolean): void {
    switch (error.kafkaCode) {
      case 'REBALANCE_IN_PROGRESS':
        if (!crossed) this.#needsJoin = true
        break
      case 'ILLEGAL_GENERATION':
        if (!crossed) this.lose(membershipLost(this.options, error))
        break
      case 'GROUP_ID_NOT_FOUND':
        // The broker came back empty, or the group was deleted. To a join, it means a group of another kind.
        if (!this.inGroup) this.fail(error)
        else if (!crossed) this.lose(membershipLost(this.options, error))
        break
      case 'UNKNOWN_MEMBER_ID':
        this.lose(membershipLost(this.options, error))
        this.#memberId = ''
        break
      case 'FENCED_INSTANCE_ID':
        this.lose()
        this.#memberId = ''
        this.fail(instanceIdTaken(this.options, error))
        break
      default:
        if (!error.retriable) this.fail(error)
    }
  }

  #prove(at: number): void {
    this.provedAt = Math.max(this.provedAt, at)
  }

  #hangUp(): void {
    if (this.#joinSocketOpen) this.effects.push({ type: 'hangUp' })
    this.#joinSocketOpen = false
  }

  /** Keeps the member id: under a new one, the group would wait a whole session for the old. */
  protected reset(): void {
    if (this.#chain) this.#hangUp()
    this.#chain = this.#beat = undefined
    this.#generation = NO_GENERATION
    this.#leaderId = null
    this.#lastAssignment = []
    this.#needsJoin = true
  }

  protected sayFarewell(closing: boolean): void {
    if (closing && this.options.instanceId !== undefined) return
    if (this.#memberId) this.effects.push({ type: 'farewell', request: { type: 'leave', memberId: this.#memberId } })
    this.#memberId = ''
    // If the leave is lost, a static member's next join inherits its old assignment.
    this.#needsDescribe ||= this.options.instanceId !== undefined
  }
}
