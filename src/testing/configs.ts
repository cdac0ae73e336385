import { quote } from '../errors.ts'
import type { Settings } from './settings.ts'

/** Kafka's own names and values, such as `{ 'max.message.bytes': 1000 }`. Null restores the default. */
export type ConfigValues = Readonly<Record<string, string | number | boolean | null>>

type Definitions = Readonly<Record<string, readonly [fallback: string | number | boolean, valid: RegExp]>>

const INTEGER = /^-?\d{1,19}$/
const COUNT = /^\d{1,10}$/
const POSITIVE = /^[1-9]\d{0,8}$/
const FRACTION = /^(0?\.\d+|[01](\.0*)?)$/
const BOOLEAN = /^(true|false)$/
const ANY = /^/
const NEVER = '9223372036854775807'

/** The first four take effect. The others are only stored, so that applications can create their topics. */
const TOPIC: Definitions = {
  'max.message.bytes': [1_048_588, COUNT],
  'min.insync.replicas': [1, POSITIVE],
  'message.timestamp.type': ['CreateTime', /^(CreateTime|LogAppendTime)$/],
  'cleanup.policy': ['delete', /^((compact|delete)(, ?(compact|delete))?)?$/],
  'compression.type': ['producer', /^(producer|uncompressed|gzip|snappy|lz4|zstd)$/],
  'delete.retention.ms': [86_400_000, INTEGER],
  'file.delete.delay.ms': [60_000, INTEGER],
  'flush.messages': [NEVER, INTEGER],
  'flush.ms': [NEVER, INTEGER],
  'index.interval.bytes': [4096, COUNT],
  'local.retention.bytes': [-2, INTEGER],
  'local.retention.ms': [-2, INTEGER],
  'max.compaction.lag.ms': [NEVER, INTEGER],
  'message.timestamp.after.max.ms': [3_600_000, INTEGER],
  'message.timestamp.before.max.ms': [NEVER, INTEGER],
  'min.cleanable.dirty.ratio': [0.5, FRACTION],
  'min.compaction.lag.ms': [0, INTEGER],
  preallocate: [false, BOOLEAN],
  'remote.storage.enable': [false, BOOLEAN],
  'retention.bytes': [-1, INTEGER],
  'retention.ms': [604_800_000, INTEGER],
  'segment.bytes': [1_073_741_824, COUNT],
  'segment.index.bytes': [10_485_760, COUNT],
  'segment.jitter.ms': [0, INTEGER],
  'segment.ms': [604_800_000, INTEGER],
  'unclean.leader.election.enable': [false, BOOLEAN],
}

/** The configs of one topic, group or broker. */
export class Config {
  readonly #definitions: Definitions
  readonly #chosen = new Map<string, string>()

  constructor(definitions: Definitions) {
    this.#definitions = definitions
  }

  get(name: string): string {
    return this.#chosen.get(name) ?? String(this.#definitions[name]![0])
  }

  number(name: string): number {
    return Number(this.get(name))
  }

  /** Sets all of them, or sets none and says why. */
  set(values: ConfigValues): string | undefined {
    const entries = Object.entries(values)
    for (const [name, value] of entries) {
      if (!Object.hasOwn(this.#definitions, name)) return `Unknown config name ${quote(name)}`
      const valid = value === null || this.#definitions[name]![1].test(String(value))
      if (!valid) return `Invalid value ${quote(String(value))} for config ${name}`
    }
    for (const [name, value] of entries) {
      if (value === null) this.#chosen.delete(name)
      else this.#chosen.set(name, String(value))
    }
    return undefined
  }

  list(): { name: string; value: string; isDefault: boolean }[] {
    return Object.keys(this.#definitions).map((name) => {
      return { name, value: this.get(name), isDefault: !this.#chosen.has(name) }
    })
  }
}

export function topicConfig(): Config {
  return new Config(TOPIC)
}

export function groupConfig({ consumerHeartbeatIntervalMs, consumerSessionTimeoutMs }: Settings): Config {
  return new Config({
    'consumer.heartbeat.interval.ms': [consumerHeartbeatIntervalMs, POSITIVE],
    'consumer.session.timeout.ms': [consumerSessionTimeoutMs, POSITIVE],
    'share.auto.offset.reset': ['latest', /^(latest|earliest|by_duration:P(\d+D)?(T(\d+H)?(\d+M)?([\d.]+S)?)?)$/],
    'share.delivery.count.limit': [5, POSITIVE],
    'share.heartbeat.interval.ms': [consumerHeartbeatIntervalMs, POSITIVE],
    'share.isolation.level': ['read_uncommitted', /^read_(un)?committed$/],
    'share.partition.max.record.locks': [2000, POSITIVE],
    'share.record.lock.duration.ms': [30_000, POSITIVE],
    'share.renew.acknowledge.enable': [true, BOOLEAN],
    'share.session.timeout.ms': [consumerSessionTimeoutMs, POSITIVE],
  })
}

/** The defaults, under the names by which a broker knows them. */
export function brokerConfig(settings: Settings): Config {
  const ofGroups = groupConfig(settings)
    .list()
    .map(({ name, value }) => [`group.${name}`, [value, ANY]])
  return new Config({
    'auto.create.topics.enable': [false, ANY],
    'message.max.bytes': TOPIC['max.message.bytes']!,
    'offset.metadata.max.bytes': [settings.offsetMetadataMaxBytes, ANY],
    'offsets.retention.minutes': [Math.ceil(settings.offsetsRetentionMs / 60_000), ANY],
    ...Object.fromEntries(ofGroups),
  })
}
