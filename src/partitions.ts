/** One partition of one topic. */
export interface TopicPartition {
  topic: string
  partition: number
}

/** Kafka's own spelling, `topic-partition`. Unique, so it serves as a map key and in messages. */
export function partitionKey({ topic, partition }: TopicPartition): string {
  return `${topic}-${partition}`
}

export function topicPartition({ topic, partition }: TopicPartition): TopicPartition {
  return { topic, partition }
}

export function comparePartitions(a: TopicPartition, b: TopicPartition): number {
  return a.topic === b.topic ? a.partition - b.partition : a.topic < b.topic ? -1 : 1
}

export function sortedPartitions(partitions: Iterable<TopicPartition>): TopicPartition[] {
  return Array.from(partitions, topicPartition).sort(comparePartitions)
}

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>()
  for (const item of items) {
    const key = keyOf(item)
    const group = groups.get(key)
    if (group) group.push(item)
    else groups.set(key, [item])
  }
  return groups
}

/** Nests a flat list by topic, as nearly every request wants it. */
export function byTopic<T extends { topic: string }, R>(
  items: Iterable<T>,
  nest: (topic: string, items: T[]) => R,
): R[] {
  return Array.from(
    groupBy(items, (item) => item.topic),
    ([topic, group]) => nest(topic, group),
  )
}
