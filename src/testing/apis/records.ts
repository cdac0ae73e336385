import { InitProducerId, KafkaCode, ListOffsets, OffsetForLeaderEpoch, Produce } from '../../protocol/index.ts'
import { type FoundOffset, isSoundBatch, type PartitionLog } from '../log.ts'
import { ledLog, service } from './service.ts'

const LATEST = -1n
const EARLIEST = -2n
const MAX_TIMESTAMP = -3n
const EARLIEST_LOCAL = -4n

export const produce = service(Produce, ({ topicData }, context) => ({
  responses: topicData.map(({ partitionData, ...topic }) => ({
    ...topic,
    partitionResponses: partitionData.map(({ index, records }) => {
      const log = ledLog(context, topic, index)
      if (typeof log === 'number') return { index, errorCode: log, baseOffset: -1n }
      if (!records || !isSoundBatch(records)) return { index, errorCode: KafkaCode.CORRUPT_MESSAGE, baseOffset: -1n }
      return { index, errorCode: KafkaCode.NONE, baseOffset: log.appendOnce(records), logStartOffset: log.startOffset }
    }),
  })),
}))

export const initProducerId = service(InitProducerId, ({ transactionalId }, { cluster, fault }) => {
  const errorCode = fault || (transactionalId === null ? KafkaCode.NONE : KafkaCode.INVALID_REQUEST)
  if (errorCode) return { errorCode, producerEpoch: -1 }
  return { errorCode, producerId: cluster.nextProducerId++, producerEpoch: 0 }
})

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
      const log = ledLog(context, { name }, partitionIndex, currentLeaderEpoch)
      if (typeof log === 'number') return { partitionIndex, errorCode: log }
      const found = lookUp(log, timestamp, isolationLevel === 1)
      const leaderEpoch = found && context.version >= 4 ? found.leaderEpoch : -1
      return { partitionIndex, errorCode: KafkaCode.NONE, ...found, leaderEpoch }
    }),
  })),
}))

export const offsetForLeaderEpoch = service(OffsetForLeaderEpoch, ({ topics }, context) => ({
  topics: topics.map(({ topic, partitions }) => ({
    topic,
    partitions: partitions.map(({ partition, currentLeaderEpoch, leaderEpoch }) => {
      const log = ledLog(context, { name: topic }, partition, currentLeaderEpoch)
      if (typeof log === 'number') return { partition, errorCode: log }
      return { partition, errorCode: KafkaCode.NONE, ...log.endOfEpoch(leaderEpoch) }
    }),
  })),
}))
