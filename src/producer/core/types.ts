import type { PartitionInfo } from '../../cluster/index.ts'
import type { OdradekError } from '../../errors.ts'
import type { Compression } from '../../protocol/records/layout.ts'
import type { Bytes, HeaderInput } from '../../protocol/records/record-encoder.ts'
import type { CodecName } from '../../protocol/records/types.ts'

export interface Target {
  topic: string
  partition?: number
}

/** A record that is checked and serialized. */
export interface RawRecord extends Target {
  key?: Bytes
  value?: Bytes
  headers?: readonly HeaderInput[]
  /** The default is now. */
  timestamp?: number
}

export interface WrittenBatch {
  topic: string
  partition: number
  /** -1n if the broker has the batch from an earlier attempt, and no longer knows where. */
  baseOffset: bigint
  /** -1 unless the topic uses LogAppendTime. */
  logAppendTime: number
}

/**
 * Hears once of each record that it was given with, by that record's token. One serves any number of records.
 * It must not throw, and may be called before `append` returns.
 */
export interface Completion<Token = unknown> {
  written(token: Token, batch: WrittenBatch, index: number): void
  /** If `error.retriable`, the record is not at fault. */
  failed(token: Token, error: OdradekError): void
}

/** Records share a batch only if they agree on these. */
export interface WriteMode {
  compression: Compression
  acks: 'all' | 'leader'
}

/** What a partitioner is told of a record. */
export interface PartitionerInput {
  topic: string
  key: Buffer | null
  value: Buffer | null
  /** By index. */
  partitions: readonly PartitionInfo[]
}

/** Chooses the partition of a record that names none. `undefined` leaves it to the default. */
export type Partitioner = (record: PartitionerInput) => number | undefined

/** Synchronous compressors that replace the built-in ones. */
export type Compressors = Partial<Record<CodecName, (bytes: Buffer) => Uint8Array>>

export interface CoreSettings {
  mode: WriteMode
  /** `'preferred'` goes on without where the brokers or ACLs do not allow it. */
  idempotence: 'required' | 'preferred' | 'off'
  maxBufferedBytes: number
  maxRequestBytes: number
  /** May be `Infinity`. */
  sendTimeoutMs: number
  partitioner?: Partitioner
  codecs?: Compressors
  transactions?: TransactionSettings
}

export interface TransactionSettings {
  transactionalId: string
  timeoutMs: number
  /** No other producer can have this id, so to be fenced means that a transaction timed out, and is not the end. */
  exclusiveId: boolean
}

/** What brokers know a producer by. It is compared by reference: each epoch is a new object. */
export interface Identity {
  readonly producerId: bigint
  readonly epoch: number
}

export const NOT_IDEMPOTENT: Identity = { producerId: -1n, epoch: -1 }

/** What a transaction needs in order to commit offsets for a consumer, and to be refused if that one is out of date. */
export interface GroupMetadata {
  groupId: string
  /** The generation, or under KIP-848 the member epoch. -1 for a consumer that is not a member. */
  generationId: number
  memberId: string
  groupInstanceId?: string | null
}

export interface TransactionOffset {
  topic: string
  partition: number
  /** The next offset to read. */
  offset: bigint
  leaderEpoch?: number
  metadata?: string | null
}
