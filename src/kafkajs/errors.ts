// The error classes of kafkajs.
import type { PartitionMetadata } from './types.ts'

type Reason = Error | string

export interface KafkaJSErrorMetadata {
  retriable?: boolean
  cause?: unknown
  topic?: string
  partitionId?: number
  metadata?: PartitionMetadata
}
export type KafkaJSNumberOfRetriesExceededMetadata = { retryCount: number; retryTime: number }
export type KafkaJSConnectionErrorMetadata = { broker?: string; code?: string; cause?: unknown }
export type KafkaJSDeleteGroupsErrorGroups = { groupId: string; errorCode: number; error: KafkaJSError }
export type KafkaJSDeleteTopicRecordsErrorPartition = { partition: number; offset: string; error: KafkaJSError }
export type KafkaJSDeleteTopicRecordsErrorTopic = {
  topic: string
  partitions: KafkaJSDeleteTopicRecordsErrorPartition[]
}

export class KafkaJSError extends Error {
  override name = 'KafkaJSError'
  readonly retriable: boolean
  declare readonly cause?: Error
  declare readonly helpUrl?: string

  constructor(reason: Reason = '', { retriable = true, cause }: KafkaJSErrorMetadata = {}) {
    super(typeof reason === 'string' ? reason : reason.message, cause === undefined ? undefined : { cause })
    this.retriable = retriable
  }
}

export class KafkaJSNonRetriableError extends KafkaJSError {
  override name = 'KafkaJSNonRetriableError'

  constructor(reason: Reason = '', { cause }: { cause?: unknown } = {}) {
    super(reason, { retriable: false, cause })
  }
}

export class KafkaJSNumberOfRetriesExceeded extends KafkaJSNonRetriableError {
  override name = 'KafkaJSNumberOfRetriesExceeded'
  readonly retryCount: number
  readonly retryTime: number

  constructor(reason: Reason, { retryCount = 0, retryTime = 0 }: Partial<KafkaJSNumberOfRetriesExceededMetadata> = {}) {
    super(reason, { cause: reason })
    this.retryCount = retryCount
    this.retryTime = retryTime
  }
}

export class KafkaJSProtocolError extends KafkaJSError {
  override name = 'KafkaJSProtocolError'
  /** Kafka's name for the error, and its number. */
  readonly type: string
  readonly code: number

  constructor(reason: Reason | { message: string; type: string; code: number; retriable?: boolean; cause?: unknown }) {
    const given: { message: string; type?: string; code?: number; retriable?: boolean; cause?: unknown } =
      typeof reason === 'string' ? { message: reason } : reason
    super(given.message, given)
    this.type = given.type ?? 'UNKNOWN'
    this.code = given.code ?? -1
  }
}

export class KafkaJSConnectionError extends KafkaJSError {
  override name = 'KafkaJSConnectionError'
  readonly broker: string
  /** Node's, such as `ECONNREFUSED`. */
  readonly code: string | undefined

  constructor(reason: Reason, { broker = '', code, cause }: KafkaJSConnectionErrorMetadata = {}) {
    super(reason, { cause })
    this.broker = broker
    this.code = code
  }
}

export class KafkaJSRequestTimeoutError extends KafkaJSError {
  override name = 'KafkaJSRequestTimeoutError'
  readonly broker: string

  constructor(reason: Reason, { broker = '', cause }: KafkaJSConnectionErrorMetadata = {}) {
    super(reason, { cause })
    this.broker = broker
  }
}

export class KafkaJSSASLAuthenticationError extends KafkaJSNonRetriableError {
  override name = 'KafkaJSSASLAuthenticationError'
}

export class KafkaJSNotImplemented extends KafkaJSNonRetriableError {
  override name = 'KafkaJSNotImplemented'
}

export class KafkaJSServerDoesNotSupportApiKey extends KafkaJSNonRetriableError {
  override name = 'KafkaJSServerDoesNotSupportApiKey'
}

export class KafkaJSAggregateError extends Error {
  override name = 'KafkaJSAggregateError'
  readonly errors: Reason[]

  constructor(reason: Reason, errors: Reason[]) {
    super(typeof reason === 'string' ? reason : reason.message)
    this.errors = errors
  }
}

export class KafkaJSCreateTopicError extends KafkaJSProtocolError {
  override name = 'KafkaJSCreateTopicError'
  readonly topic: string

  constructor(reason: Reason, topic: string) {
    super(reason)
    this.topic = topic
  }
}

export class KafkaJSDeleteGroupsError extends KafkaJSError {
  override name = 'KafkaJSDeleteGroupsError'
  readonly groups: { groupId: string; errorCode?: number; error?: KafkaJSProtocolError }[]

  constructor(reason: Reason, groups: KafkaJSDeleteGroupsErrorGroups[] = []) {
    super(reason)
    this.groups = groups as typeof this.groups
  }
}

export class KafkaJSDeleteTopicRecordsError extends KafkaJSError {
  override name = 'KafkaJSDeleteTopicRecordsError'
  readonly partitions: KafkaJSDeleteTopicRecordsErrorPartition[]

  constructor({ partitions }: KafkaJSDeleteTopicRecordsErrorTopic) {
    const reasons = partitions.map(({ error }) => error.message).join('; ')
    super(`Error while deleting records: ${reasons}`, { retriable: partitions.every(({ error }) => error.retriable) })
    this.partitions = partitions
  }
}

// Odradek never raises these. They are here so that imports and `instanceof` work.

export class KafkaJSOffsetOutOfRange extends KafkaJSProtocolError {
  override name = 'KafkaJSOffsetOutOfRange'
}

export class KafkaJSConnectionClosedError extends KafkaJSConnectionError {
  override name = 'KafkaJSConnectionClosedError'
}

export class KafkaJSBrokerNotFound extends KafkaJSError {
  override name = 'KafkaJSBrokerNotFound'
}

export class KafkaJSNoBrokerAvailableError extends KafkaJSError {
  override name = 'KafkaJSNoBrokerAvailableError'
}

export class KafkaJSMetadataNotLoaded extends KafkaJSError {
  override name = 'KafkaJSMetadataNotLoaded'
}

export class KafkaJSTopicMetadataNotLoaded extends KafkaJSMetadataNotLoaded {
  override name = 'KafkaJSTopicMetadataNotLoaded'
}

export class KafkaJSStaleTopicMetadataAssignment extends KafkaJSError {
  override name = 'KafkaJSStaleTopicMetadataAssignment'
}

export class KafkaJSGroupCoordinatorNotFound extends KafkaJSNonRetriableError {
  override name = 'KafkaJSGroupCoordinatorNotFound'
}

export class KafkaJSTimeout extends KafkaJSNonRetriableError {
  override name = 'KafkaJSTimeout'
}

export class KafkaJSLockTimeout extends KafkaJSTimeout {
  override name = 'KafkaJSLockTimeout'
}

export class KafkaJSMemberIdRequired extends KafkaJSProtocolError {
  override name = 'KafkaJSMemberIdRequired'
}

export class KafkaJSAlterPartitionReassignmentsError extends KafkaJSProtocolError {
  override name = 'KafkaJSAlterPartitionReassignmentsError'
}

export class KafkaJSPartialMessageError extends KafkaJSNonRetriableError {
  override name = 'KafkaJSPartialMessageError'
}

export class KafkaJSUnsupportedMagicByteInMessageSet extends KafkaJSNonRetriableError {
  override name = 'KafkaJSUnsupportedMagicByteInMessageSet'
}

export class KafkaJSInvariantViolation extends KafkaJSNonRetriableError {
  override name = 'KafkaJSInvariantViolation'
}

export class KafkaJSInvalidVarIntError extends KafkaJSNonRetriableError {}
export class KafkaJSInvalidLongError extends KafkaJSNonRetriableError {}
export class KafkaJSFetcherRebalanceError extends Error {}
