import { Cluster, MAX_RESPONSE_BYTES, type RequestInfo } from '../cluster/index.ts'
import type { CommonEvents, CommonOptions } from '../consumer/types.ts'
import type { Lifecycle } from './lifecycle.ts'
import type { Reporter } from './reporter.ts'

export function createCluster(
  options: CommonOptions<unknown, unknown>,
  reporter: Reporter<CommonEvents>,
  fatal: Lifecycle['fail'],
): Cluster {
  const { brokers, clientId, tls, sasl, connectTimeoutMs, requestTimeoutMs, metadataMaxAgeMs, socketFactory } = options
  // A fetch is at most a third of the budget, so a raised budget never runs into the cap.
  const maxResponseBytes =
    options.maxResponseBytes ?? Math.min(0x7fffffff, Math.max(MAX_RESPONSE_BYTES, options.maxBufferedBytes ?? 0))
  return new Cluster(
    {
      brokers,
      clientId,
      tls,
      sasl,
      connectTimeoutMs,
      requestTimeoutMs,
      metadataMaxAgeMs,
      socketFactory,
      maxResponseBytes,
    },
    { warn: (error) => reporter.warn(error), fatal, request: (info: RequestInfo) => reporter.emit('request', info) },
  )
}
