import type { ClientOptions } from '../client/options.ts'
import type { ClientEvents } from '../client/reporter.ts'
import type { OdradekError } from '../errors.ts'
import type { Compression } from '../protocol/records/index.ts'
import type { Compressors, GroupMetadata, Partitioner } from './core/index.ts'
import type { Serializer } from './serializers.ts'

/** What can be sent without a serializer. Text is written as UTF-8. */
export type Payload = string | Uint8Array

export interface ProducerHeader {
  key: string
  value: Payload | null
}

export interface ProducerRecord<K = Payload, V = Payload> {
  topic: string
  key?: K | null
  /** `null` is a tombstone. */
  value: V | null
  /** An array can repeat a key, and keeps the order. In an object, `undefined` values are left out. */
  headers?: readonly ProducerHeader[] | Readonly<Record<string, Payload | null | undefined>>
  /** By default the key chooses it, as in Java. */
  partition?: number
  /** The default is now, and so is -1, which consumers give for a record without one. */
  timestamp?: number | Date
}

export interface SendResult {
  topic: string
  partition: number
  /** -1n in the rare case that the broker has the record from an earlier attempt, and no longer knows where. */
  offset: bigint
  /** Only on a topic with `message.timestamp.type=LogAppendTime`. */
  logAppendTime?: number
}

/** What sending an array rejects with, if some of it was sent. It has the code and message of the first failure. */
export interface SendError extends OdradekError {
  /** For each record, in order. */
  readonly results: readonly (SendResult | OdradekError)[]
}

export interface SendOptions {
  compression?: Compression
  /** With `'leader'`, a record is lost if its leader fails before the other replicas have it. */
  acks?: 'all' | 'leader'
}

export interface Serializers<K, V> {
  key?: Serializer<K>
  value?: Serializer<V>
}

/** docs/writing.md has the defaults. */
export interface ProducerOptions<K = Payload, V = Payload> extends ClientOptions, SendOptions {
  serializers?: Serializers<K, V>
  partitioner?: Partitioner
  codecs?: Compressors
  idempotent?: boolean | 'preferred'
  transactionalId?: string
  transactionTimeoutMs?: number
  sendTimeoutMs?: number
  maxBufferedBytes?: number
  maxRequestBytes?: number
  closeTimeoutMs?: number
}

export type ProducerEvents = ClientEvents

export interface ProducerStats {
  /** Of the records that are not yet acknowledged, before compression. */
  bufferedBytes: number
}

/** A consumed record, or its place. */
export interface ConsumedOffset {
  topic: string
  partition: number
  offset: bigint
}

/** A record, some records or a batch. */
export type Consumed = ConsumedOffset | readonly ConsumedOffset[] | { readonly records: readonly ConsumedOffset[] }

/** A `Consumer` fits. */
export interface GroupConsumer {
  /** It is given the records of `sendOffsets`, whatever their type, and may throw if they are no longer its own. */
  groupMetadata(records: readonly never[]): GroupMetadata
}

/** If any of its calls fails, awaited or not, the transaction cannot commit. */
export interface Transaction<K = Payload, V = Payload> {
  send(record: ProducerRecord<K, V>, options?: SendOptions): Promise<SendResult>
  send(records: readonly ProducerRecord<K, V>[], options?: SendOptions): Promise<SendResult[]>
  /** Commits, with the transaction, the offset after the last of these records in each partition. */
  sendOffsets(consumer: GroupConsumer, records: Consumed): Promise<void>
}

/** A transaction that its caller ends. */
export interface OpenTransaction<K = Payload, V = Payload> extends Transaction<K, V> {
  /** False once it is ending. */
  readonly isOpen: boolean
  /** If this rejects, the transaction is already aborted, unless the code is `SEND_OUTCOME_UNKNOWN`. */
  commit(): Promise<void>
  /** Does nothing after a failed commit or an abort. */
  abort(): Promise<void>
}
