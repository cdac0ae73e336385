export * from './admin/index.ts'
export type { Logger } from './client/reporter.ts'
export type { StandardSchema, Validation } from './client/standard-schema.ts'
export type {
  Brokers,
  MaxVersions,
  OAuthToken,
  Provided,
  RequestInfo,
  SaslOptions,
  SaslSession,
  SocketFactory,
  TlsOption,
} from './cluster/index.ts'
export { Consumer } from './consumer/consumer.ts'
export type { BatchOf, TopicBatch } from './consumer/record-types.ts'
export type {
  Batch,
  ConsumerEvents,
  ConsumerOptions,
  Fill,
  Hook,
  Ordering,
  PartitionOffset,
  RunContext,
  RunOptions,
  SeekTarget,
  Stats,
} from './consumer/types.ts'
export { type ErrorCode, type ErrorDetails, OdradekError } from './errors.ts'
export type { Gap, OffsetSpec, PartitionLag } from './fetch/index.ts'
export type { Assignment, Assignor, AssignorInput, AssignorMember, AssignorName } from './group/index.ts'
export type { TopicPartition } from './partitions.ts'
export { original, type Retried } from './processing/dead-letter.ts'
export {
  bytes,
  type Deserializer,
  type DeserializerContext,
  type JsonOptions,
  json,
  string,
} from './processing/deserializers.ts'
export { header } from './processing/header.ts'
export type { BigIntegers } from './processing/json.ts'
export type { Deserialized, RecordOf, TopicRecord } from './processing/record-types.ts'
export type { Delivery } from './processing/tracing.ts'
export type {
  AnyRecord,
  CommonOptions,
  FailureOutcome,
  HandlerContext,
  Health,
  OutageSource,
  Retry,
  RetryTopic,
  TopicDeserializers,
  Topics,
} from './processing/types.ts'
export * from './producer/index.ts'
export type { Codecs, ConsumerRecord, Header, TimestampType } from './protocol/records/index.ts'
export { ShareConsumer } from './share/share-consumer.ts'
export type {
  ShareConsumerEvents,
  ShareConsumerOptions,
  ShareRecord,
  ShareRunOptions,
  ShareStats,
} from './share/types.ts'
