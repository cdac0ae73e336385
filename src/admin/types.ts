import type { BrokerInfo } from '../cluster/index.ts'
import type { PartitionLag } from '../fetch/index.ts'
import type { TopicPartition } from '../partitions.ts'

/** What every method of `Admin` takes. */
export interface CallOptions {
  /** The call rejects with `REQUEST_TIMED_OUT` after this long. The default is `requestTimeoutMs`. */
  timeoutMs?: number
}

/** For calls that look at the end of a partition. */
export interface IsolationOptions {
  /** Under `'read_committed'`, the default, a partition ends where its oldest open transaction begins. */
  isolation?: 'read_committed' | 'read_uncommitted'
}

/** The cluster's id and its brokers. */
export interface ClusterDescription {
  clusterId: string | null
  /** The broker that takes administrative requests. Under KRaft it is any broker, which passes them on. */
  controllerId: number | null
  /** Those that are up. */
  brokers: BrokerInfo[]
}

/** A topic with its partitions. */
export interface TopicDescription {
  topic: string
  /** Null before Kafka 2.8. */
  topicId: string | null
  /** Whether it is one of Kafka's own, such as `__consumer_offsets`. */
  internal: boolean
  partitions: PartitionDescription[]
}

/** Brokers are given by their ids. */
export interface PartitionDescription {
  partition: number
  leader: number | null
  replicas: number[]
  inSyncReplicas: number[]
  offlineReplicas: number[]
}

/** The layout and settings of a new topic. */
export interface CreateTopicOptions extends CallOptions {
  /** The default is the broker's `num.partitions`. */
  partitions?: number
  /** The default is the broker's `default.replication.factor`. */
  replicationFactor?: number
  /** The brokers of each partition, in place of `partitions` and `replicationFactor`. */
  replicas?: readonly (readonly number[])[]
  /** Such as `{ 'retention.ms': 86_400_000 }`. */
  config?: Readonly<Record<string, string | number | bigint | boolean>>
  /** Has the broker check the request, and change nothing. */
  validateOnly?: boolean
}

/** How partitions are added to a topic. */
export interface GrowTopicOptions extends CallOptions {
  /** The brokers of each new partition. */
  replicas?: readonly (readonly number[])[]
  /** Has the broker check the request, and change nothing. */
  validateOnly?: boolean
}

/** One setting of a topic or broker. */
export interface ConfigEntry {
  name: string
  /** Null if it is not set, or is a secret. */
  value: string | null
  /** Where it is set, by Kafka's name for the place: `DYNAMIC_TOPIC_CONFIG` for the topic itself. */
  source: ConfigSource
  readOnly: boolean
  sensitive: boolean
  /** Every place that sets it, strongest first. */
  synonyms: Pick<ConfigEntry, 'name' | 'value' | 'source'>[]
}

/** In the order of Kafka's numbers for them. */
export const CONFIG_SOURCES = [
  'UNKNOWN',
  'DYNAMIC_TOPIC_CONFIG',
  'DYNAMIC_BROKER_CONFIG',
  'DYNAMIC_DEFAULT_BROKER_CONFIG',
  'STATIC_BROKER_CONFIG',
  'DEFAULT_CONFIG',
] as const
/** Where a setting gets its value from. */
export type ConfigSource = (typeof CONFIG_SOURCES)[number]

/** A place in a partition. */
export interface LogOffset extends TopicPartition {
  offset: bigint
}

/** A group, as the cluster lists it. */
export interface GroupListing {
  groupId: string
  /** `classic`, `consumer` (KIP-848), `share` or `streams`. */
  type: string
  /** `consumer` for consumers, `connect` for Kafka Connect, and empty for a group that has only ever had commits. */
  protocolType: string
  /** Such as `Stable` or `Empty`. Null before Kafka 2.6. */
  state: string | null
}

/** A group with its members. */
export interface GroupDescription extends GroupListing {
  state: string
  /** Empty while a classic group rebalances, as are its members' topics and assignments. */
  assignor: string
  members: GroupMember[]
}

/** One member of a group, of any client. */
export interface GroupMember {
  memberId: string
  instanceId: string | null
  clientId: string
  clientHost: string
  /** What it subscribes to. */
  topics: string[]
  assignment: TopicPartition[]
  /** The subscription and the assignment as the classic protocol encodes them. */
  rawMetadata: Buffer
  rawAssignment: Buffer
}

/** A group's commit for one partition. */
export interface GroupCommit extends TopicPartition {
  /** The next offset to read. */
  nextOffset: bigint
  /** The application's own text. */
  metadata?: string | null
}

/** A group's lag in one partition, and the member that owns the partition. */
export interface GroupPartitionLag extends PartitionLag {
  owner: { memberId: string; instanceId: string | null; clientId: string; clientHost: string } | null
}
