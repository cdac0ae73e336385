import type { Compressors } from '../../producer/index.ts'
import type { CompressionTypes } from '../compression.ts'
import type { ClientEventMap, Emitter, ProducerEvents } from '../event-types.ts'
import type { IHeaders, Logger, Offsets, PartitionMetadata, RetryOptions } from '../types.ts'

export interface ProducerConfig {
  createPartitioner?: ICustomPartitioner
  retry?: RetryOptions
  metadataMaxAge?: number
  allowAutoTopicCreation?: boolean
  /** Without it, sends are still idempotent where the brokers and ACLs allow that. */
  idempotent?: boolean
  transactionalId?: string
  transactionTimeout?: number
  /** No effect: each partition's order is kept anyway. */
  maxInFlightRequests?: number
  /** Not in kafkajs. Synchronous compressors, such as zstd for Node 20. */
  codecs?: Compressors
}

export interface Message {
  key?: Buffer | string | null
  value: Buffer | string | null
  partition?: number
  headers?: IHeaders
  timestamp?: string
}

export interface PartitionerArgs {
  topic: string
  partitionMetadata: PartitionMetadata[]
  message: Message
}
export type ICustomPartitioner = () => (args: PartitionerArgs) => number
export type DefaultPartitioner = ICustomPartitioner
export type LegacyPartitioner = ICustomPartitioner

export interface TopicMessages {
  topic: string
  messages: Message[]
}

export interface ProducerBatch {
  topicMessages?: TopicMessages[]
  acks?: number
  compression?: CompressionTypes
  /** No effect: brokers get `requestTimeout` to replicate. */
  timeout?: number
}
export interface ProducerRecord extends TopicMessages, Omit<ProducerBatch, 'topicMessages'> {}

/** One for each partition that a call wrote to. */
export interface RecordMetadata {
  topicName: string
  partition: number
  errorCode: number
  /** Of the call's first message in the partition. */
  baseOffset?: string
  logAppendTime?: string
  /** Never set. */
  logStartOffset?: string
  /** Never set, as in kafkajs since Kafka 0.11. */
  offset?: string
  timestamp?: string
}

export interface Sender {
  send(record: ProducerRecord): Promise<RecordMetadata[]>
  sendBatch(batch: ProducerBatch): Promise<RecordMetadata[]>
}

export interface Transaction extends Sender {
  sendOffsets(offsets: Offsets & { consumerGroupId: string }): Promise<void>
  commit(): Promise<void>
  abort(): Promise<void>
  isActive(): boolean
}

export interface Producer extends Sender, Emitter<ClientEventMap<'producer'>> {
  connect(): Promise<void>
  disconnect(): Promise<void>
  isIdempotent(): boolean
  transaction(): Promise<Transaction>
  logger(): Logger
  readonly events: ProducerEvents
}
