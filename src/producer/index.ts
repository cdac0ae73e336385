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
  OpenTransaction,
  ProducerEvents,
  ProducerHeader,
  ProducerOptions,
  ProducerRecord,
  ProducerStats,
  SendError,
  SendOptions,
  SendResult,
  Transaction,
} from './types.ts'
