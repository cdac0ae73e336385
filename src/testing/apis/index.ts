import { type AnyApi, ApiVersions, EndTxn, KafkaCode, Produce, type ResponseInput } from '../../protocol/index.ts'
import type { ClusterState } from '../state.ts'
import * as commits from './commits.ts'
import { describeConfigs } from './configs.ts'
import { fetch } from './fetch.ts'
import * as groupAdmin from './group-admin.ts'
import * as membership from './membership.ts'
import * as metadata from './metadata.ts'
import * as offsets from './offsets.ts'
import { produce } from './produce.ts'
import { type Service, service } from './service.ts'
import { shareAcknowledge, shareFetch } from './share-fetch.ts'
import * as topics from './topics.ts'
import * as transactions from './transactions.ts'

/** Below the API's lowest version if the cluster has switched it off. */
export function maxVersionOf({ name, maxVersion }: AnyApi, cluster: ClusterState): number {
  return Math.min(maxVersion, cluster.maxVersions[name] ?? maxVersion)
}

function features(cluster: ClusterState): Partial<ResponseInput<typeof ApiVersions>> {
  const name = 'transaction.version'
  // A broker that poses as too old for the second transaction protocol must not announce it.
  const supported = maxVersionOf(Produce, cluster) >= 12 && maxVersionOf(EndTxn, cluster) >= 5 ? 2 : 1
  const level = Math.min(supported, cluster.settings.transactionVersion)
  return {
    supportedFeatures: [{ name, minVersion: 1, maxVersion: supported }],
    finalizedFeaturesEpoch: 1n,
    finalizedFeatures: level > 0 ? [{ name, minVersionLevel: level, maxVersionLevel: level }] : [],
  }
}

const apiVersions: Service<typeof ApiVersions> = service(ApiVersions, (_request, { cluster, fault }) => {
  const offered = Object.values(services)
    .map(({ api }) => api)
    .filter((api) => maxVersionOf(api, cluster) >= api.minVersion)
    .filter((api) => !fault || (fault === KafkaCode.UNSUPPORTED_VERSION && api === ApiVersions))
  const apiKeys = offered.map((api) => ({
    apiKey: api.key,
    // As Kafka 4 does: librdkafka would not compress for a broker that lacks Produce v0.
    minVersion: api.name === 'Produce' ? 0 : api.minVersion,
    maxVersion: maxVersionOf(api, cluster),
  }))
  return { errorCode: fault, apiKeys, ...(!fault && features(cluster)) }
})

/** Every API that the test cluster answers. */
export const services = {
  ApiVersions: apiVersions,
  Metadata: metadata.metadata,
  FindCoordinator: metadata.findCoordinator,
  CreateTopics: topics.createTopics,
  DeleteTopics: topics.deleteTopics,
  CreatePartitions: topics.createPartitions,
  DeleteRecords: topics.deleteRecords,
  DescribeConfigs: describeConfigs,
  Produce: produce,
  InitProducerId: transactions.initProducerId,
  AddPartitionsToTxn: transactions.addPartitionsToTxn,
  AddOffsetsToTxn: transactions.addOffsetsToTxn,
  TxnOffsetCommit: transactions.txnOffsetCommit,
  EndTxn: transactions.endTxn,
  ListOffsets: offsets.listOffsets,
  OffsetForLeaderEpoch: offsets.offsetForLeaderEpoch,
  Fetch: fetch,
  JoinGroup: membership.joinGroup,
  SyncGroup: membership.syncGroup,
  Heartbeat: membership.heartbeat,
  LeaveGroup: membership.leaveGroup,
  DescribeGroups: groupAdmin.describeGroups,
  ConsumerGroupHeartbeat: membership.consumerGroupHeartbeat,
  ConsumerGroupDescribe: groupAdmin.consumerGroupDescribe,
  ShareGroupHeartbeat: membership.shareGroupHeartbeat,
  ShareGroupDescribe: groupAdmin.shareGroupDescribe,
  ShareFetch: shareFetch,
  ShareAcknowledge: shareAcknowledge,
  ListGroups: groupAdmin.listGroups,
  DeleteGroups: groupAdmin.deleteGroups,
  OffsetCommit: commits.offsetCommit,
  OffsetFetch: commits.offsetFetch,
}

/** The APIs that the test broker serves, by Kafka's names. */
export type ApiName = keyof typeof services
/** The declaration of the API with that name. */
export type ApiNamed<N extends ApiName> = (typeof services)[N]['api']
