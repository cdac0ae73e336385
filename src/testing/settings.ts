import { inspect } from 'node:util'
import { MAX_DELAY_MS } from '../async.ts'
import { invalidOption, OdradekError, printable } from '../errors.ts'

export const MAX_BROKERS = 100
export const MAX_PARTITIONS = 100_000

export interface Settings {
  /** Their node ids count from 1. Default 1. */
  brokers: number
  /** With `false` no port is opened, and clients connect through `socketFactory`. Default `true`. */
  listen: boolean
  /** Each broker's rack, in order. A fetch that names a follower's rack is sent to that follower. */
  racks: readonly string[]
  /** Kafka's `group.initial.rebalance.delay.ms`. Default 0. */
  initialRebalanceDelayMs: number
  /** Kafka's `group.consumer.heartbeat.interval.ms`. Default 100. */
  consumerHeartbeatIntervalMs: number
  /** Kafka's `group.consumer.session.timeout.ms`. Default 45,000. */
  consumerSessionTimeoutMs: number
  /** Kafka's `offsets.retention.minutes`, in milliseconds. Default seven days. */
  offsetsRetentionMs: number
  /** Kafka's `offset.metadata.max.bytes`. Default 4,096. */
  offsetMetadataMaxBytes: number
  /** Kafka's feature `transaction.version`. Below 2, clients use the first transaction protocol. Default 2. */
  transactionVersion: number
  /** After this epoch, a transactional producer is given a new producer id. Default 32,766, as in Kafka. */
  maxProducerEpoch: number
}

const DEFAULTS: Settings = {
  brokers: 1,
  listen: true,
  racks: [],
  initialRebalanceDelayMs: 0,
  consumerHeartbeatIntervalMs: 100,
  consumerSessionTimeoutMs: 45_000,
  offsetsRetentionMs: 604_800_000,
  offsetMetadataMaxBytes: 4096,
  transactionVersion: 2,
  maxProducerEpoch: 32_766,
}

export function checkInteger(name: string, value: number, min: number, max: number): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value
  throw invalidOption(name, `must be a whole number from ${min} to ${max}, not ${printable(inspect(value))}`)
}

export function checkKeys(options: object, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null) {
    const message = `Expected an object with any of ${known.join(', ')}, not ${printable(inspect(options))}`
    throw new OdradekError('INVALID_OPTION', message)
  }
  const unknown = Object.keys(options).find((key) => !known.includes(key))
  if (unknown !== undefined) throw invalidOption(unknown, `is unknown. Use one of: ${known.join(', ')}`)
}

export function resolveSettings(options: Partial<Settings>): Settings {
  checkKeys(options, [...Object.keys(DEFAULTS), 'maxVersions'])
  const given = Object.entries(options).filter(([, value]) => value !== undefined)
  const settings: Settings = { ...DEFAULTS, ...Object.fromEntries(given) }
  const { brokers, listen, racks } = settings
  checkInteger('brokers', brokers, 1, MAX_BROKERS)
  checkInteger('initialRebalanceDelayMs', settings.initialRebalanceDelayMs, 0, MAX_DELAY_MS)
  checkInteger('consumerHeartbeatIntervalMs', settings.consumerHeartbeatIntervalMs, 1, MAX_DELAY_MS)
  checkInteger('consumerSessionTimeoutMs', settings.consumerSessionTimeoutMs, 1, MAX_DELAY_MS)
  checkInteger('offsetsRetentionMs', settings.offsetsRetentionMs, 1, Number.MAX_SAFE_INTEGER)
  checkInteger('offsetMetadataMaxBytes', settings.offsetMetadataMaxBytes, 0, Number.MAX_SAFE_INTEGER)
  checkInteger('transactionVersion', settings.transactionVersion, 0, 2)
  checkInteger('maxProducerEpoch', settings.maxProducerEpoch, 1, DEFAULTS.maxProducerEpoch)
  if (typeof listen !== 'boolean') throw invalidOption('listen', 'must be true or false')
  if (!Array.isArray(racks) || racks.length > brokers || racks.some((rack) => typeof rack !== 'string')) {
    throw invalidOption('racks', `must list one name for each of the ${brokers} brokers`)
  }
  return settings
}
