export type { PartitionInfo } from '../cluster/index.ts'
export type { Compressors, GroupMetadata, Partitioner, PartitionerInput } from './core/index.ts'
export { Producer } from './producer.ts'
export {
  bytesSerializer,
  jsonSerializer,
  type Serializer,
  type SerializerContext,
  stringSerializer,
} from './serializers.ts'
export type {
  Consumed,
  ConsumedOffset,
  GroupConsumer,
  OpenTransaction,
  Payload,
  ProducerEvents,
  ProducerHeader,
  ProducerOptions,
  ProducerRecord,
  ProducerStats,
  SendError,
  SendOptions,
  SendResult,
  Serializers,
  Transaction,
} from './types.ts'
