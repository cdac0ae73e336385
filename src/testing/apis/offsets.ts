import { KafkaCode, ListOffsets, OffsetForLeaderEpoch } from '../../protocol/index.ts'
import type { FoundOffset, PartitionLog } from '../log/partition-log.ts'
import { ledPartition, service } from './service.ts'

const LATEST = -1n
const EARLIEST = -2n
const MAX_TIMESTAMP = -3n
const EARLIEST_LOCAL = -4n

function lookUp(log: PartitionLog, timestamp: bigint, readCommitted: boolean): FoundOffset | undefined {
  const end = log.visibleEnd(readCommitted)
  if (timestamp === LATEST) return { offset: end, timestamp: -1n, leaderEpoch: log.leaderEpoch }
  if (timestamp === EARLIEST || timestamp === EARLIEST_LOCAL) {
    return { offset: log.startOffset, timestamp: -1n, leaderEpoch: log.epochAt(log.startOffset) }
  }
  if (timestamp < EARLIEST_LOCAL) return undefined
  const found = log.findByTime(timestamp === MAX_TIMESTAMP ? log.maxTimestamp : timestamp)
  return found && found.offset < end ? found : undefined
}

export const listOffsets = service(ListOffsets, ({ topics, isolationLevel }, context) => ({
  topics: topics.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map(({ partitionIndex, currentLeaderEpoch, timestamp }) => {
      const led = ledPartition(context, { name }, partitionIndex, currentLeaderEpoch)
      if (typeof led === 'number') return { partitionIndex, errorCode: led }
      const found = lookUp(led.log, timestamp, isolationLevel === 1)
      const leaderEpoch = found && context.version >= 4 ? found.leaderEpoch : -1
      return { partitionIndex, errorCode: KafkaCode.NONE, ...found, leaderEpoch }
    }),
  })),
}))

export const offsetForLeaderEpoch = service(OffsetForLeaderEpoch, ({ topics }, context) => ({
  topics: topics.map(({ topic, partitions }) => ({
    topic,
    partitions: partitions.map(({ partition, currentLeaderEpoch, leaderEpoch }) => {
      const led = ledPartition(context, { name: topic }, partition, currentLeaderEpoch)
      if (typeof led === 'number') return { partition, errorCode: led }
      return { partition, errorCode: KafkaCode.NONE, ...led.log.endOfEpoch(leaderEpoch) }
    }),
  })),
}))
