export type { Logger } from './client/reporter.ts'
export * from './admin/index.ts'
export type { Brokers, OAuthToken, SaslOptions, SaslSession, SocketFactory } from './cluster/index.ts'
export { Consumer } from './consumer/consumer.ts'
export type {
  Batch,
  ConsumerEvents,
  ConsumerOptions,
  Fill,
  PartitionOffset,
  RunOptions,
  SeekTarget,
  Stats,
} from './consumer/types.ts'
export { type ErrorCode, OdradekError } from './errors.ts'
export type { Gap, PartitionLag } from './fetch/index.ts'
export type { Assignor, AssignorInput, AssignorMember, AssignorName } from './group/index.ts'
export type { TopicPartition } from './partitions.ts'
export {
  bytes,
  type Deserializer,
  type DeserializerContext,
  json,
  type StandardSchema,
  string,
} from './processing/deserializers.ts'
export { header } from './processing/header.ts'
export type { Delivery } from './processing/tracing.ts'
export type { FailureOutcome, HandlerContext, Health, Retry, Topics } from './processing/types.ts'
export * from './producer/index.ts'
export type { Codecs, ConsumerRecord, Header } from './protocol/records/index.ts'
export { ShareConsumer } from './share/share-consumer.ts'
export type {
  ShareConsumerEvents,
  ShareConsumerOptions,
  ShareRecord,
  ShareRunOptions,
  ShareStats,
} from './share/types.ts'
