import { groupBy } from '../../partitions.ts'
import type { Config } from '../configs.ts'
import type { PartitionLog } from './partition-log.ts'

export interface Partition {
  topic: Topic
  index: number
  log: PartitionLog
}

export interface Topic {
  name: string
  id: string
  partitions: Partition[]
  config: Config
  /** Where the next record without a key or partition goes. */
  roundRobin: number
}

export function isTopicName(name: unknown): boolean {
  return typeof name === 'string' && /^(?!\.\.?$)[\w.-]{1,249}$/.test(name)
}

export function nestPartitions(
  partitions: Iterable<Partition>,
): { topicId: string; topicName: string; partitions: number[] }[] {
  return Array.from(
    groupBy(partitions, ({ topic }) => topic),
    ([{ id, name }, group]) => ({ topicId: id, topicName: name, partitions: group.map(({ index }) => index) }),
  )
}
