export type { ApiName } from './apis/index.ts'
export type { Call, Interceptor, Outcome } from './dispatcher.ts'
export type { GroupDescription, MemberDescription } from './groups/membership.ts'
export type { Produced, TestRecord, Transaction } from './producer.ts'
export {
  type CommittedOffset,
  type MaxVersions,
  type PartitionDescription,
  type ProduceOptions,
  startCluster,
  type TestCluster,
  type TestClusterOptions,
} from './test-cluster.ts'
