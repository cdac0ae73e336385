// The error classes of kafkajs that a consumer program tests for or throws.

type Reason = Error | string

export class KafkaJSError extends Error {
  override name = 'KafkaJSError'
  readonly retriable: boolean
  declare readonly cause?: Error

  constructor(reason: Reason, { retriable = true, cause }: { retriable?: boolean; cause?: unknown } = {}) {
    super(typeof reason === 'string' ? reason : reason.message, cause === undefined ? undefined : { cause })
    this.retriable = retriable
  }
}

export class KafkaJSNonRetriableError extends KafkaJSError {
  override name = 'KafkaJSNonRetriableError'

  constructor(reason: Reason, { cause }: { cause?: unknown } = {}) {
    super(reason, { retriable: false, cause })
  }
}

export class KafkaJSNumberOfRetriesExceeded extends KafkaJSNonRetriableError {
  override name = 'KafkaJSNumberOfRetriesExceeded'
  readonly retryCount: number
  readonly retryTime: number

  constructor(reason: Reason, { retryCount, retryTime }: { retryCount: number; retryTime: number }) {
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
  readonly broker: string | undefined

  constructor(reason: Reason, { broker, cause }: { broker?: string; cause?: unknown } = {}) {
    super(reason, { cause })
    this.broker = broker
  }
}

export class KafkaJSRequestTimeoutError extends KafkaJSError {
  override name = 'KafkaJSRequestTimeoutError'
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

// Odradek recovers from these by itself and never raises them. They are here so that imports and `instanceof` work.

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
