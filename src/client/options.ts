import type { ClusterOptions } from '../cluster/index.ts'
import {
  type Check,
  callable,
  checkedElsewhere,
  having,
  integer,
  MAX_INT32,
  milliseconds,
  must,
  text,
} from './checks.ts'
import type { Logger } from './reporter.ts'

/** What every client takes. */
export interface ClientOptions extends ClusterOptions {
  /** Gets warnings and errors, and notices if it has `info`. The default is the console. */
  logger?: Logger
  /** Aborting it stops the client. */
  signal?: AbortSignal
}

/** The cluster layer checks `brokers`, `tls` and `sasl`. */
export const clientChecks: Record<keyof ClientOptions, Check> = {
  brokers: checkedElsewhere,
  tls: checkedElsewhere,
  sasl: checkedElsewhere,
  maxVersions: checkedElsewhere,
  clientId: text,
  connectTimeoutMs: milliseconds,
  requestTimeoutMs: milliseconds,
  metadataMaxAgeMs: milliseconds,
  maxResponseBytes: integer(1024, MAX_INT32),
  socketFactory: callable,
  logger: having({ warn: callable, error: callable }),
  signal: must('an AbortSignal', (value) => value instanceof AbortSignal),
}

/** Names that people bring from other clients. */
export const clientHints = {
  'bootstrap.servers': 'Use "brokers"',
  bootstrapBrokers: 'Use "brokers"',
  ssl: 'Use "tls"',
}
