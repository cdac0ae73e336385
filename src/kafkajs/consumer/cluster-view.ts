import type { Cluster as NativeCluster } from '../../cluster/index.ts'
import { groupBy } from '../../partitions.ts'
import { rethrow } from '../failures.ts'
import { toPartitionMetadata } from '../topics.ts'
import type { Cluster } from '../types.ts'

/** What a kafkajs assigner sees of the cluster of the current run. */
export function clusterView(current: () => NativeCluster | undefined): Cluster {
  const targets = new Set<string>()
  const view: Cluster = {
    getNodeIds: () => Array.from(current()?.metadata.brokers() ?? [], ({ nodeId }) => nodeId),
    findTopicPartitionMetadata: (topic) => current()?.metadata.topic(topic)?.partitions.map(toPartitionMetadata) ?? [],
    findLeaderForPartitions(topic, partitions) {
      const all = view.findTopicPartitionMetadata(topic)
      const known = partitions.filter((partition) => all[partition])
      return Object.fromEntries(groupBy(known, (partition) => all[partition]?.leader))
    },
    addTargetTopic: (topic) => view.addMultipleTargetTopics([topic]),
    addMultipleTargetTopics(topics) {
      for (const topic of topics) targets.add(topic)
      current()?.metadata.watch(view, [...targets])
      return view.refreshMetadata()
    },
    async refreshMetadata() {
      await current()?.metadata.refresh().catch(rethrow)
    },
    refreshMetadataIfNecessary: () => view.refreshMetadata(),
  }
  return view
}
