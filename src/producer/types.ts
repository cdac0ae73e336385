import type { ClientOptions } from '../client/options.ts'
import type { ClientEvents } from '../client/reporter.ts'
import type { OdradekError } from '../errors.ts'
import type { Compression } from '../protocol/records/index.ts'
import type { Compressors, GroupMetadata, Partitioner } from './core/index.ts'
import type { Serializer } from './serializers.ts'

/** What can be sent without a serializer. Text is written as UTF-8. */
export type Payload = string | Uint8Array

/** A header to send. Text is written as UTF-8. */
export interface ProducerHeader {
  key: string
  value: Payload | null
}

/** A record to send. */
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

/** Where a record was written. */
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

/** Settings of a producer that one call can override. */
export interface SendOptions {
  /** The default is `'none'`. */
  compression?: Compression
  /** With `'leader'`, a record is lost if its leader fails before the other replicas have it. */
  acks?: 'all' | 'leader'
}

/** Turn keys and values into bytes. Text and bytes need none. */
export interface Serializers<K, V> {
  key?: Serializer<K>
  value?: Serializer<V>
}

/** What `new Producer` takes. Only `brokers` is required. */
export interface ProducerOptions<K = Payload, V = Payload> extends ClientOptions, SendOptions {
  /** Turn keys and values into bytes. Text and bytes need none. */
  serializers?: Serializers<K, V>
  /** Chooses the partition of a record that names none. The default is Java's choice. */
  partitioner?: Partitioner
  /** Your own compressors. Only zstd needs one, below Node 22.15. */
  codecs?: Compressors
  /** On by default, so that a retry writes nothing twice. `'preferred'` goes without where a broker refuses it. */
  idempotent?: boolean | 'preferred'
  /** With one, the producer writes only in transactions. Give each running producer its own. */
  transactionalId?: string
  /** The coordinator aborts a transaction that stays open this long. The default is 60,000. */
  transactionTimeoutMs?: number
  /** How long a send is retried. The default is 120,000. */
  sendTimeoutMs?: number
  /** `ready()` waits while this much is unacknowledged. The default is 32 MiB. */
  maxBufferedBytes?: number
  /** The limit of a request, before compression. The default is 1,000,000. */
  maxRequestBytes?: number
  /** How long `close()` waits for sends. The default is `sendTimeoutMs` and 3 s. */
  closeTimeoutMs?: number
}

/** The events of `Producer`, by name. */
export type ProducerEvents = ClientEvents

/** What `Producer.stats` gives. */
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
