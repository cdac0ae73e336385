import { Cluster, type ClusterOptions, type PartitionInfo } from '../cluster/index.ts'
import { quote } from '../errors.ts'
import { brokerError, Metadata } from '../protocol/index.ts'
import type { PartitionMetadata } from './types.ts'

type Described = Omit<PartitionInfo, 'leader' | 'leaderEpoch'> & { leader: number | null }

export function toPartitionMetadata(described: Described): PartitionMetadata {
  const { partition, leader, replicas, inSyncReplicas, offlineReplicas } = described
  return {
    partitionErrorCode: 0,
    partitionId: partition,
    leader: leader ?? -1,
    replicas: [...replicas],
    isr: [...inSyncReplicas],
    offlineReplicas: [...offlineReplicas],
  }
}

/**
 * Has a broker with `auto.create.topics.enable` create the missing ones, as kafkajs's lookups do. None of our clients
 * asks for that, so it takes a connection of its own.
 */
export async function autoCreate(options: ClusterOptions, names: readonly string[]): Promise<void> {
  const cluster = new Cluster(options, { warn() {}, fatal() {}, request() {} })
  try {
    await cluster.connect()
    const request = { topics: names.map((name) => ({ name })), allowAutoTopicCreation: true }
    for (const { name, errorCode } of (await cluster.anyChannel().send(Metadata, request)).topics) {
      if (errorCode === 0) continue
      const error = brokerError(errorCode, `Creating topic ${quote(name ?? '')}`, { topic: name ?? undefined })
      if (!error.retriable) throw error
    }
  } finally {
    cluster.close()
  }
}
