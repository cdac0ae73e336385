// Seeded consumer groups, and the changes that happen to them.
import type { Assignment, Assignor, AssignorInput, AssignorMember } from '../../../src/group/assignors/index.ts'
import { partitionKey, type TopicPartition } from '../../../src/partitions.ts'

export function member(
  memberId: string,
  topics: readonly string[],
  rest: Partial<AssignorMember> = {},
): AssignorMember {
  return { memberId, instanceId: null, topics, owned: [], generation: -1, rack: null, userData: null, ...rest }
}

export function partitionsOf(topic: string, ...partitions: number[]): TopicPartition[] {
  return partitions.map((partition) => ({ topic, partition }))
}

export function assignablePartitions({ members, partitionCounts }: AssignorInput): TopicPartition[] {
  return [...partitionCounts]
    .filter(([topic]) => members.some(({ topics }) => topics.includes(topic)))
    .flatMap(([topic, count]) => partitionsOf(topic, ...Array(count).keys()))
}

/** The group as its leader sees it when the members rejoin after `previous`. */
export function rejoin(input: AssignorInput, previous: Assignment, assignor: Assignor): AssignorInput {
  const members = input.members.map((each) => {
    const lastAssignment = previous.get(each.memberId) ?? []
    const generation = previous.has(each.memberId) ? 7 : -1
    const userData = assignor.userData?.({ topics: each.topics, lastAssignment, generation }) ?? null
    return { ...each, generation, userData, owned: assignor.cooperative ? lastAssignment : [] }
  })
  return { ...input, members }
}

const TOPICS = ['orders', 'Orders', 'a', 'a-1', 'a.b', 't10', 't9', '_z', 'payments', 'x']
const RACKS = ['r1', 'r2', 'r3', 'r4']

export class Group {
  readonly equalSubscriptions: boolean
  #state: number
  #members: AssignorMember[] = []
  #joined = 0
  readonly #replicaRacks = new Map<string, string[]>()
  readonly #partitionCounts = new Map<string, number>()
  readonly #topics: string[]
  readonly #scale: number
  readonly #staticChance: number
  readonly #rackChance: number
  readonly #replicas: number
  readonly #subscribeChance: number

  constructor(seed: number) {
    this.#state = Math.imul(seed + 1, 0x9e3779b1)
    this.equalSubscriptions = this.#chance(0.4)
    this.#scale = this.#pick([3, 6, 6, 12, 24])
    this.#staticChance = this.#pick([0, 0, 0.5, 1])
    this.#rackChance = this.#pick([0, 0, 0.2, 0.7, 1])
    this.#replicas = this.#pick([1, 1, 2, 3, 4])
    this.#subscribeChance = this.equalSubscriptions ? 1 : this.#pick([0.3, 0.5, 0.8])
    this.#topics = this.#shuffled(TOPICS).slice(0, 1 + this.#below(Math.min(this.#scale, TOPICS.length)))
    const common = 1 + this.#below(this.#scale)
    for (const topic of this.#topics) {
      if (this.#chance(0.9)) this.#grow(topic, this.#chance(0.5) ? common : 1 + this.#below(2 * this.#scale))
    }
    for (let left = this.#below(this.#scale); left >= 0; left--) this.#join()
  }

  get input(): AssignorInput {
    return {
      members: this.#members,
      partitionCounts: new Map(this.#partitionCounts),
      racksOf: (partition) => this.#replicaRacks.get(partitionKey(partition))!,
    }
  }

  /** Members join, leave or subscribe anew; topics grow, appear or are deleted. */
  change(): void {
    const leave = (): void => {
      if (this.#members.length > 1) this.#members = this.#members.toSpliced(this.#below(this.#members.length), 1)
    }
    const join = (): void => this.#join()
    const grow = (): void => this.#grow(this.#pick(this.#topics), 1 + this.#below(this.#scale))
    const drop = (): void => void this.#partitionCounts.delete(this.#pick(this.#topics))
    const resubscribe = (): void => {
      const chosen = this.#pick(this.#members)
      this.#members = this.#members.map((each) => (each === chosen ? { ...each, topics: this.#subscription() } : each))
    }
    do this.#pick([leave, leave, join, join, join, grow, grow, drop, resubscribe])()
    while (this.#chance(0.4))
  }

  /** A history that no assignor would have made: any member may hold any partition. */
  scrambled(): Assignment {
    const assignment: Assignment = new Map(this.#members.map(({ memberId }) => [memberId, []]))
    for (const partition of assignablePartitions(this.input)) {
      if (this.#chance(0.9)) assignment.get(this.#pick(this.#members).memberId)!.push(partition)
    }
    return assignment
  }

  #join(): void {
    const id = (): string => `${this.#pick(['c', 'C', 'é'])}${this.#below(120)}-${this.#joined++}`
    const joiner = member(id(), this.#subscription(), {
      instanceId: this.#chance(this.#staticChance) ? id() : null,
      rack: this.#chance(this.#rackChance) ? this.#pick([...RACKS, 'no-brokers-here']) : null,
    })
    this.#members = this.#shuffled([...this.#members, joiner])
  }

  #subscription(): string[] {
    return this.#shuffled(this.#topics.filter(() => this.#chance(this.#subscribeChance)))
  }

  #grow(topic: string, by: number): void {
    const from = this.#partitionCounts.get(topic) ?? 0
    this.#partitionCounts.set(topic, from + by)
    for (let partition = from; partition < from + by; partition++) {
      this.#replicaRacks.set(partitionKey({ topic, partition }), this.#shuffled(RACKS).slice(0, this.#replicas))
    }
  }

  #random(): number {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) | 0
    return (Math.imul(this.#state ^ (this.#state >>> 15), 0x85ebca6b) >>> 0) / 2 ** 32
  }

  #below(limit: number): number {
    return Math.floor(this.#random() * limit)
  }

  #chance(probability: number): boolean {
    return this.#random() < probability
  }

  #pick<T>(choices: readonly T[]): T {
    return choices[this.#below(choices.length)]!
  }

  #shuffled<T>(items: readonly T[]): T[] {
    const keyed = items.map((item) => ({ item, key: this.#random() }))
    return keyed.toSorted((a, b) => a.key - b.key).map(({ item }) => item)
  }
}
