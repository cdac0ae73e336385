import {
  arrayOf,
  boolean,
  type Check,
  checkedElsewhere,
  fields,
  integer,
  milliseconds,
  must,
  waitMs,
} from '../client/checks.ts'
import { invalidOption } from '../errors.ts'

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
  /** Kafka's `group.consumer.heartbeat.interval.ms`, also for share groups. Default 100. */
  consumerHeartbeatIntervalMs: number
  /** Kafka's `group.consumer.session.timeout.ms`, also for share groups. Default 45,000. */
  consumerSessionTimeoutMs: number
  /** Refuses a KIP-848 commit from any older member epoch, as Kafka did before 4.3 (KIP-1251). Default `false`. */
  strictMemberEpochs: boolean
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
  strictMemberEpochs: false,
  offsetsRetentionMs: 604_800_000,
  offsetMetadataMaxBytes: 4096,
  transactionVersion: 2,
  maxProducerEpoch: 32_766,
}

const CHECKS: Record<keyof Settings, Check> = {
  brokers: integer(1, MAX_BROKERS),
  listen: boolean,
  racks: arrayOf(must('a string', (rack) => typeof rack === 'string')),
  initialRebalanceDelayMs: waitMs,
  consumerHeartbeatIntervalMs: milliseconds,
  consumerSessionTimeoutMs: milliseconds,
  strictMemberEpochs: boolean,
  offsetsRetentionMs: integer(1),
  offsetMetadataMaxBytes: integer(0),
  transactionVersion: integer(0, 2),
  maxProducerEpoch: integer(1, DEFAULTS.maxProducerEpoch),
}

/** For an argument whose range depends on the cluster's state. */
export function checkInteger(name: string, value: number, min: number, max: number): number {
  integer(min, max)(value, name)
  return value
}

export function resolveSettings(options: Partial<Settings>): Settings {
  fields({ ...CHECKS, maxVersions: checkedElsewhere })(options, '')
  const given = Object.entries(options).filter(([, value]) => value !== undefined)
  const settings: Settings = { ...DEFAULTS, ...Object.fromEntries(given) }
  if (settings.racks.length > settings.brokers) {
    throw invalidOption('racks', `must list one name for each of the ${settings.brokers} brokers`)
  }
  return settings
}
