// Just enough of the broker's two coordinators to judge the machines, in the machines' own vocabulary.
import type { Answer, PartitionsById, Request } from '../../src/group/types.ts'
import { partitionKey, type TopicPartition } from '../../src/partitions.ts'
import { HEARTBEAT_MS, refusal, SESSION_MS, type Topics } from './harness.ts'

type Reply = (answer: Answer) => void

export interface ModelCoordinator {
  generation: number
  handle(request: Request, now: number, reply: Reply): void
  expire(now: number): void
}

const failed = (code): Answer => ({ type: 'failed', error: refusal(code) })

/** Deals each topic's partitions out among its subscribers. */
function deal(members: Map<string, { topics: readonly string[] }>, topics: Topics) {
  const shares = new Map([...members.keys()].map((id) => [id, [] as TopicPartition[]]))
  for (const topic of new Set([...members.values()].flatMap((member) => member.topics))) {
    const takers = [...members.keys()].filter((id) => members.get(id)!.topics.includes(topic)).sort()
    for (const { partition } of topics.topic(topic)?.partitions ?? []) {
      shares.get(takers[partition % takers.length]!)!.push({ topic, partition })
    }
  }
  return shares
}

export class ClassicModel implements ModelCoordinator {
  generation = 0
  #state: 'stable' | 'preparing' | 'completing' = 'stable'
  #members = new Map()
  #shares = new Map<string, TopicPartition[]>()
  #ids = 0
  readonly #topics: Topics

  constructor(topics: Topics) {
    this.#topics = topics
  }

  handle(request: Request, now: number, reply: Reply) {
    if (request.type === 'describe')
      return reply({ type: 'described', assignor: '', rebalancing: false, outdated: false })
    if (request.type === 'lead') return reply({ type: 'led', assignments: [], shapes: new Map() })
    if (request.type === 'join' && !request.memberId) {
      const memberId = `m${this.#ids++}`
      this.#members.set(memberId, { topics: [], owned: [], seenAt: now })
      return reply({ type: 'memberIdRequired', memberId })
    }
    const member = this.#members.get(request.memberId)
    if (!member) return reply(failed('UNKNOWN_MEMBER_ID'))
    if (request.type === 'leave') return this.#remove(request.memberId, now)
    if (request.type === 'join') {
      Object.assign(member, {
        topics: request.topics,
        owned: request.owned,
        assignor: request.assignors[0]!.name,
        joining: reply,
      })
      return this.#rebalance(now)
    }
    if (request.generation !== this.generation) return reply(failed('ILLEGAL_GENERATION'))
    member.seenAt = now
    if (this.#state === 'preparing') return reply(failed('REBALANCE_IN_PROGRESS'))
    if (request.type === 'heartbeat') return reply({ type: 'acknowledged' })
    member.syncing = reply
    if (request.memberId === this.#leaderId) this.#state = 'stable'
    if (this.#state === 'stable')
      this.#answerSyncs((id) => ({ type: 'synced', partitions: this.#shares.get(id)! }), now)
  }

  expire(now: number) {
    for (const [id, { seenAt, joining, syncing }] of this.#members) {
      if (!joining && !syncing && now > seenAt + SESSION_MS) this.#remove(id, now)
    }
  }

  get #leaderId(): string {
    return this.#members.keys().next().value
  }

  #remove(id: string, now: number) {
    this.#members.delete(id)
    this.#rebalance(now)
  }

  #answerSyncs(answerFor: (id: string) => Answer, now: number) {
    for (const [id, member] of this.#members) {
      if (!member.syncing) continue
      member.syncing(answerFor(id))
      Object.assign(member, { syncing: undefined, seenAt: now })
    }
  }

  #rebalance(now: number) {
    this.#state = 'preparing'
    this.#answerSyncs(() => failed('REBALANCE_IN_PROGRESS'), now)
    const members = [...this.#members]
    if (!members.every(([, { joining }]) => joining)) return
    this.#state = 'completing'
    const generation = ++this.generation
    this.#shares = deal(this.#members, this.#topics)
    for (const [memberId, member] of members) {
      // Only a cooperative leader waits for owners to let go.
      const rivals = member.assignor === 'cooperative-sticky' ? members.filter(([id]) => id !== memberId) : []
      const taken = new Set(rivals.flatMap(([, { owned }]) => owned.map(partitionKey)))
      this.#shares.set(
        memberId,
        this.#shares.get(memberId)!.filter((partition) => !taken.has(partitionKey(partition))),
      )
      const { assignor } = member
      member.joining({
        type: 'joined',
        memberId,
        generation,
        assignor,
        leaderId: this.#leaderId,
        members: [],
        skip: false,
      })
      Object.assign(member, { joining: undefined, seenAt: now })
    }
  }
}

const keysOf = (lists: PartitionsById[]) =>
  lists.flatMap(({ topicId, partitions }) => partitions.map((p) => `${topicId}:${p}`))

export class HeartbeatModel implements ModelCoordinator {
  generation = 0
  #members = new Map()
  readonly #topics: Topics
  readonly #exclusive: boolean

  constructor(topics: Topics, exclusive: boolean) {
    this.#topics = topics
    this.#exclusive = exclusive
  }

  handle(request: Request, now: number, reply: Reply) {
    if (request.type !== 'groupHeartbeat') throw new Error(`Unexpected ${request.type}`)
    const { memberId, generation: epoch } = request
    if (epoch < 0) return this.#remove(memberId)
    if (epoch === 0) {
      if (!request.topics?.length || request.owned?.length !== 0) return reply(failed('INVALID_REQUEST'))
      this.#members.set(memberId, { epoch, assigned: [], revoking: [], topics: [] })
    }
    const member = this.#members.get(memberId)
    if (!member) return reply(failed('UNKNOWN_MEMBER_ID'))
    const owned = request.owned && keysOf(request.owned)
    const tolerated = epoch === member.previousEpoch && owned?.every((key) => member.assigned.includes(key))
    if (epoch !== member.epoch && !tolerated) return reply(failed('FENCED_MEMBER_EPOCH'))
    member.seenAt = now
    if (request.topics && String(request.topics) !== String(member.topics)) this.generation++
    member.topics = request.topics ?? member.topics

    const before = String(member.assigned)
    const share = deal(this.#members, this.#topics).get(memberId)!
    const target = share.map(({ topic, partition }) => `${this.#topics.topic(topic).id}:${partition}`)
    const departing = [...member.revoking, ...member.assigned.filter((key) => !target.includes(key))]
    member.revoking = this.#exclusive && departing.some((key) => owned?.includes(key) ?? true) ? departing : []
    member.assigned = member.assigned.filter((key) => target.includes(key))
    if (member.revoking.length === 0) {
      const rivals = this.#exclusive ? [...this.#members.values()].filter((other) => other !== member) : []
      const taken = rivals.flatMap(({ assigned, revoking }) => [...assigned, ...revoking])
      member.assigned = target.filter((key) => !taken.includes(key))
      if (member.epoch !== this.generation)
        Object.assign(member, { previousEpoch: member.epoch, epoch: this.generation })
    }
    const lists = member.assigned.map((key) => ({
      topicId: key.split(':')[0],
      partitions: [Number(key.split(':')[1])],
    }))
    const assignment = request.full || before !== String(member.assigned) ? lists : null
    reply({ type: 'beat', memberId, epoch: member.epoch, intervalMs: HEARTBEAT_MS, assignment })
  }

  expire(now: number) {
    for (const [id, { seenAt }] of this.#members) if (now > seenAt + SESSION_MS) this.#remove(id)
  }

  #remove(id: string) {
    if (this.#members.delete(id)) this.generation++
  }
}
