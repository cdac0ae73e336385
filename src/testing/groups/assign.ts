import type { Partition, Topic } from '../log/topic.ts'

export interface Subscriber {
  topics: readonly Topic[]
  target: Set<Partition>
}

/** Each topic in contiguous runs, so that topics of equal size stay co-partitioned. */
function range(members: readonly Subscriber[]): void {
  for (const member of members) member.target = new Set()
  for (const topic of new Set(members.flatMap(({ topics }) => topics))) {
    const takers = members.filter(({ topics }) => topics.includes(topic))
    const left = [...topic.partitions]
    for (const [index, { target }] of takers.entries()) {
      for (const partition of left.splice(0, Math.ceil(left.length / (takers.length - index)))) target.add(partition)
    }
  }
}

/** Even shares, moving a partition only when that narrows a gap. */
function uniform(members: readonly Subscriber[]): void {
  const owners = new Map<Partition, Subscriber>()
  for (const member of members) {
    member.target = new Set([...member.target].filter(({ topic }) => member.topics.includes(topic)))
    for (const partition of member.target) owners.set(partition, member)
  }
  const all = [...new Set(members.flatMap(({ topics }) => topics))].flatMap(({ partitions }) => partitions)
  const unownedFirst = all.toSorted((a, b) => Number(owners.has(a)) - Number(owners.has(b)))
  for (let moved = true; moved; ) {
    moved = false
    for (const partition of unownedFirst) {
      const owner = owners.get(partition)
      const lightest = members
        .filter(({ topics }) => topics.includes(partition.topic))
        .reduce((best, member) => (member.target.size < best.target.size ? member : best))
      if (owner && owner.target.size <= lightest.target.size + 1) continue
      owner?.target.delete(partition)
      lightest.target.add(partition)
      owners.set(partition, lightest)
      moved = true
    }
  }
}

/** For share groups: every partition gets a member, and every member a partition of each of its topics. */
export function shareOut(members: readonly Subscriber[]): void {
  for (const member of members) member.target = new Set()
  for (const topic of new Set(members.flatMap(({ topics }) => topics))) {
    const takers = members.filter(({ topics }) => topics.includes(topic))
    const { partitions } = topic
    for (let turn = 0; turn < Math.max(takers.length, partitions.length); turn++) {
      takers[turn % takers.length]!.target.add(partitions[turn % partitions.length]!)
    }
  }
}

/** The broker-side assignors, by Kafka's names. Each rewrites every member's `target`. */
export const serverAssignors: ReadonlyMap<string, (members: readonly Subscriber[]) => void> = new Map([
  ['uniform', uniform],
  ['range', range],
])
