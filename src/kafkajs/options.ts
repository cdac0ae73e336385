// From kafkajs's options to ours. Like kafkajs it passes over unknown names, and takes null for "not set".

import { MAX_DELAY_MS } from '../async.ts'
import { type Check, callable, integer, milliseconds, must, waitMs } from '../client/checks.ts'
import type { ClientOptions } from '../client/options.ts'
import type { ConsumerOptions } from '../consumer/types.ts'
import { invalidOption } from '../errors.ts'
import { concurrency } from '../processing/options.ts'
import type { RetryPlan } from './failures.ts'
import { toSasl, toSocketFactory } from './security.ts'
import type { TransactionOffsets } from './transaction-offsets.ts'
import type { ConsumerConfig, ConsumerRunConfig, KafkaConfig, Logger, RetryOptions } from './types.ts'

/** What the clients of one `Kafka` have in common. */
export interface Shared {
  readonly client: KafkaConfig
  readonly logger: Logger
  readonly transactionOffsets: TransactionOffsets
}

export interface RunPlan extends Pick<ConsumerRunConfig, 'eachMessage' | 'eachBatch'> {
  autoCommit: boolean
  autoResolve: boolean
  concurrency: number
  /** Infinity when not set. */
  commitIntervalMs: number
  commitThreshold: number
}

export const REQUEST_TIMEOUT_MS = 30_000

const MiB = 1024 * 1024
/** A fetch that waits for one byte is answered as soon as there is one, so a longer wait only delays a resume or a seek. */
const IDLE_FETCH_MS = 500

/** For `heartbeatInterval: 0`, which in kafkajs means at every chance. */
const EAGER_HEARTBEAT_MS = 100

const size = integer(0, 0x7fffffff)
const amount = must('a number of at least 0', (value) => typeof value === 'number' && value >= 0)

/** Settings often come from the environment, as text. */
export function numberIn<Config extends object>(
  config: Config,
  name: keyof Config & string,
  check: Check,
): number | undefined {
  const given: unknown = config[name] ?? undefined
  if (given === undefined) return undefined
  const value = typeof given === 'string' && /^\s*\d+(\.\d+)?\s*$/.test(given) ? Number(given) : given
  check(value, name)
  return value as number
}

export function clientOptions(
  { client, logger: rootLogger }: Shared,
  config: { metadataMaxAge?: number; groupId?: string },
  logger: Logger,
): ClientOptions & { clientId: string } {
  const fields = config.groupId ? { groupId: config.groupId } : {}
  const { brokers, clientId, ssl, sasl, socketFactory } = client
  const connectionMs = numberIn(client, 'connectionTimeout', waitMs) || undefined
  const authenticationMs = sasl ? (numberIn(client, 'authenticationTimeout', milliseconds) ?? 10_000) : 0
  return {
    brokers,
    clientId: clientId || 'kafkajs',
    tls: ssl === false ? false : ssl || undefined,
    sasl: sasl ? toSasl(sasl, rootLogger) : undefined,
    socketFactory: socketFactory ? toSocketFactory(socketFactory) : undefined,
    connectTimeoutMs: connectionMs && Math.min(MAX_DELAY_MS, connectionMs + authenticationMs),
    requestTimeoutMs: numberIn(client, 'requestTimeout', waitMs) || undefined,
    metadataMaxAgeMs: Math.min(MAX_DELAY_MS, numberIn(config, 'metadataMaxAge', amount) ?? 0) || undefined,
    // A fatal error is reported as the crash or the rejection that it causes.
    logger: { warn: (line) => logger.warn(line, fields), error: (line) => logger.debug(line, fields) },
  }
}

export function groupOptions(config: ConsumerConfig): Omit<ConsumerOptions, 'brokers'> {
  const sessionTimeoutMs = numberIn(config, 'sessionTimeout', milliseconds) ?? 30_000
  const heartbeatIntervalMs = (numberIn(config, 'heartbeatInterval', waitMs) ?? 3000) || EAGER_HEARTBEAT_MS
  if (heartbeatIntervalMs >= sessionTimeoutMs) {
    throw invalidOption(
      'heartbeatInterval',
      `(${heartbeatIntervalMs}) must be lower than sessionTimeout (${sessionTimeoutMs})`,
    )
  }
  const minBytes = numberIn(config, 'minBytes', size) || 1
  const maxWaitMs = (numberIn(config, 'maxWaitTimeInMs', waitMs) ?? 5000) || 1
  return {
    groupId: config.groupId,
    sessionTimeoutMs,
    heartbeatIntervalMs,
    // A kafkajs handler may take as long as the session lasts.
    maxProcessingMs: Math.max(numberIn(config, 'rebalanceTimeout', milliseconds) ?? 60_000, sessionTimeoutMs),
    isolation: config.readUncommitted ? 'read_uncommitted' : 'read_committed',
    rack: config.rackId || undefined,
    // One fetch takes at most a third of the budget.
    maxBufferedBytes: Math.max(MiB, 3 * (numberIn(config, 'maxBytes', size) ?? 10 * MiB)),
    fetch: {
      minBytes,
      maxWaitMs: minBytes > 1 ? maxWaitMs : Math.min(maxWaitMs, IDLE_FETCH_MS),
      maxPartitionBytes: numberIn(config, 'maxBytesPerPartition', size) || undefined,
    },
    codecs: config.codecs,
  }
}

export function retryPlan(...layers: (RetryOptions | undefined)[]): RetryPlan {
  const retry: RetryOptions = Object.assign({}, ...layers)
  if (retry.restartOnFailure) callable(retry.restartOnFailure, 'retry.restartOnFailure')
  return {
    retries: numberIn(retry, 'retries', amount) ?? 5,
    initialRetryTime: numberIn(retry, 'initialRetryTime', amount) ?? 300,
    maxRetryTime: numberIn(retry, 'maxRetryTime', amount) ?? 30_000,
    factor: numberIn(retry, 'factor', amount) ?? 0.2,
    multiplier: numberIn(retry, 'multiplier', amount) ?? 2,
    restartOnFailure: retry.restartOnFailure,
  }
}

export function runPlan(config: ConsumerRunConfig): RunPlan {
  const { eachMessage, eachBatch, autoCommit = true, eachBatchAutoResolve = true } = config
  if (eachMessage) callable(eachMessage, 'eachMessage')
  else if (eachBatch) callable(eachBatch, 'eachBatch')
  return {
    eachMessage,
    eachBatch,
    autoCommit: Boolean(autoCommit),
    autoResolve: Boolean(eachBatchAutoResolve),
    concurrency: numberIn(config, 'partitionsConsumedConcurrently', concurrency) ?? 1,
    commitIntervalMs: numberIn(config, 'autoCommitInterval', amount) ?? Infinity,
    commitThreshold: numberIn(config, 'autoCommitThreshold', amount) ?? Infinity,
  }
}
