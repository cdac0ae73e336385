export type { BrokerInfo } from '../cluster/index.ts'
export { Admin, type AdminEvents, type AdminOptions } from './admin.ts'
export { type GroupLagOptions, groupLag } from './group-lag.ts'
export type {
  CallOptions,
  ClusterDescription,
  ConfigEntry,
  ConfigSource,
  CreateTopicOptions,
  GroupCommit,
  GroupDescription,
  GroupListing,
  GroupMember,
  GroupPartitionLag,
  GrowTopicOptions,
  IsolationOptions,
  LogOffset,
  PartitionDescription,
  TopicDescription,
} from './types.ts'
