import { byTopic, type TopicPartition } from '../partitions.ts'

interface TopicList {
  topic: string
  partitions: number[]
}

export function nest(partitions: readonly TopicPartition[]): TopicList[] {
  return byTopic(partitions, (topic, group) => ({ topic, partitions: group.map(({ partition }) => partition) }))
}

export function flatten(lists: readonly TopicList[]): TopicPartition[] {
  return lists.flatMap(({ topic, partitions }) => partitions.map((partition) => ({ topic, partition })))
}
