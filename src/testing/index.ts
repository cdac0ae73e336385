export type { ApiName } from './apis/index.ts'
export type { Call, Interceptor, Outcome } from './call.ts'
export type { ConfigValues } from './configs.ts'
export type { GroupDescription, MemberDescription } from './groups/membership.ts'
export type { ReadOptions } from './log/read.ts'
export type { Produced, TestRecord, Transaction } from './log/write.ts'
export {
  type CommittedOffset,
  type MaxVersions,
  type OffsetToCommit,
  type PartitionDescription,
  type ProduceOptions,
  startCluster,
  type TestCluster,
  type TestClusterOptions,
} from './test-cluster.ts'
export type { TransactionDescription } from './transaction-coordinator.ts'
