// Which kafkajs error stands for each of ours, and when kafkajs retries or restarts.

import { MAX_DELAY_MS } from '../async.ts'
import { messageOf, OdradekError } from '../errors.ts'
import { KafkaCode } from '../protocol/index.ts'
import {
  KafkaJSConnectionError,
  KafkaJSError,
  KafkaJSNonRetriableError,
  KafkaJSNotImplemented,
  KafkaJSNumberOfRetriesExceeded,
  KafkaJSProtocolError,
  KafkaJSRequestTimeoutError,
  KafkaJSSASLAuthenticationError,
  KafkaJSServerDoesNotSupportApiKey,
} from './errors.ts'
import type { RetryOptions } from './types.ts'

export type RetryPlan = Required<Omit<RetryOptions, 'restartOnFailure'>> & Pick<RetryOptions, 'restartOnFailure'>

const PROGRAMMING_ERRORS = new Set(['RangeError', 'ReferenceError', 'SyntaxError', 'TypeError'])

/** Kafka has renamed these since, and programs compare `error.type` with kafkajs's names. */
const OLD_NAMES: Record<string, string | undefined> = {
  UNKNOWN_SERVER_ERROR: 'UNKNOWN',
  NOT_LEADER_OR_FOLLOWER: 'NOT_LEADER_FOR_PARTITION',
  COORDINATOR_LOAD_IN_PROGRESS: 'GROUP_LOAD_IN_PROGRESS',
  COORDINATOR_NOT_AVAILABLE: 'GROUP_COORDINATOR_NOT_AVAILABLE',
  NOT_COORDINATOR: 'NOT_COORDINATOR_FOR_GROUP',
}

/** The original stays at hand as `cause`. */
export function translate(cause: unknown): Error {
  if (!(cause instanceof OdradekError)) return asError(cause)
  const { message, broker, kafkaCode, retriable } = cause
  switch (cause.code) {
    case 'BROKERS_UNREACHABLE':
    case 'CONNECTION_FAILED':
    case 'NOT_KAFKA':
    case 'TLS_FAILED':
      return new KafkaJSConnectionError(message, { broker, code: systemCode(cause), cause })
    case 'REQUEST_TIMED_OUT':
      return new KafkaJSRequestTimeoutError(message, { broker, cause })
    case 'AUTHENTICATION_FAILED':
      return new KafkaJSSASLAuthenticationError(message, { cause })
    case 'UNSUPPORTED_CODEC':
      return new KafkaJSNotImplemented(message, { cause })
    case 'UNSUPPORTED_VERSION':
      return new KafkaJSServerDoesNotSupportApiKey(message, { cause })
    case 'PARTITION_NOT_OWNED':
      return rebalancing(message, cause)
    case 'FENCED':
      if (kafkaCode === 'PRODUCER_FENCED') return protocolError('INVALID_PRODUCER_EPOCH', message, false, cause)
      break
    case 'TOPIC_NOT_FOUND':
      return protocolError('UNKNOWN_TOPIC_OR_PARTITION', message, true, cause)
    default:
  }
  const passing = retriable || cause.code === 'COMMIT_FAILED'
  if (kafkaCode !== undefined) return protocolError(kafkaCode, message, passing, cause)
  return passing ? new KafkaJSError(message, { cause }) : new KafkaJSNonRetriableError(message, { cause })
}

export function rethrow(thrown: unknown): never {
  throw translate(thrown)
}

export function translating<T>(work: () => T): T {
  try {
    return work()
  } catch (error) {
    return rethrow(error)
  }
}

export function rebalancing(message: string, cause?: unknown): KafkaJSProtocolError {
  return protocolError('REBALANCE_IN_PROGRESS', message, true, cause)
}

function protocolError(name: string, message: string, retriable: boolean, cause: unknown): KafkaJSProtocolError {
  const code = (KafkaCode as Record<string, number>)[name] ?? -1
  return new KafkaJSProtocolError({ message, type: OLD_NAMES[name] ?? name, code, retriable, cause })
}

/** How long to wait after the failure of that number, from 0. */
export function retryTimeMs(
  { initialRetryTime, multiplier, factor, maxRetryTime }: RetryPlan,
  retryCount: number,
): number {
  const jitter = 1 + factor * (2 * Math.random() - 1)
  return Math.ceil(Math.min(initialRetryTime * multiplier ** retryCount * jitter || 0, maxRetryTime, MAX_DELAY_MS))
}

/** The error to give up with, or undefined while the work should be tried again. */
export function verdict(thrown: unknown, retry: RetryPlan, retryCount: number): Error | undefined {
  const error = asError(thrown)
  const { name, retriable, cause } = (thrown ?? {}) as Partial<KafkaJSError>
  if (retriable === false || PROGRAMMING_ERRORS.has(name ?? '')) {
    return new KafkaJSNonRetriableError(error, { cause: cause ?? thrown })
  }
  if (retryCount < retry.retries) return undefined
  return new KafkaJSNumberOfRetriesExceeded(error, { retryCount, retryTime: retryTimeMs(retry, retryCount) })
}

/** The last kafkajs-style error in the chain of causes decides. */
export function deservesRestart(error: Error): boolean {
  if (error instanceof KafkaJSNumberOfRetriesExceeded) return true
  const seen = new Set<unknown>()
  let root = error
  while (root.cause && !(root.cause instanceof OdradekError) && !seen.has(root.cause)) {
    seen.add(root)
    root = root.cause as Error
  }
  return (root as Partial<KafkaJSError>).retriable === true
}

function systemCode({ cause }: Error): string | undefined {
  return cause instanceof OdradekError ? systemCode(cause) : (cause as NodeJS.ErrnoException | undefined)?.code
}

function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(messageOf(thrown), { cause: thrown })
}
