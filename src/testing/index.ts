export type { ApiName, ApiNamed } from './apis/index.ts'
export type { Answer, Call, Interceptor, Outcome } from './call.ts'
export type { ConfigValues } from './configs.ts'
export type { GroupDescription, MemberDescription } from './groups/membership.ts'
export type { ShareRecordState } from './groups/share-partition.ts'
export type { ReadOptions } from './log/read.ts'
export type { BatchOptions, Bytes, Produced, TestRecord, TestRecords, Transaction } from './log/write.ts'
export {
  type CommittedOffset,
  type MaxVersions,
  type OffsetToCommit,
  type PartitionDescription,
  type ProduceOptions,
  type SharePartitionDescription,
  startCluster,
  type TestCluster,
  type TestClusterOptions,
} from './test-cluster.ts'
export type { TransactionDescription } from './transaction-coordinator.ts'
