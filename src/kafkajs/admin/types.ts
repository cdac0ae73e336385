import type { KafkaJSProtocolError } from '../errors.ts'
import type { AdminEvents, ClientEventMap, Emitter } from '../event-types.ts'
import type { GroupDescription, Logger, PartitionMetadata, PartitionOffset, RetryOptions } from '../types.ts'
import type { ConfigResourceTypes, ConfigSource } from './constants.ts'
import type { IResourceConfigEntry, ReplicaAssignment, UnsupportedAdmin } from './unsupported-types.ts'

export interface AdminConfig {
  retry?: RetryOptions
}

export interface ITopicConfig {
  topic: string
  numPartitions?: number
  replicationFactor?: number
  replicaAssignment?: ReplicaAssignment[]
  configEntries?: IResourceConfigEntry[]
}
export interface ITopicPartitionConfig {
  topic: string
  count: number
  assignments?: number[][]
}
export interface ITopicMetadata {
  name: string
  partitions: PartitionMetadata[]
}

export type SeekEntry = PartitionOffset
export type FetchOffsetsPartition = PartitionOffset & { metadata: string | null }

export interface ResourceConfigQuery {
  type: ConfigResourceTypes
  name: string
  configNames?: string[]
}
export interface ConfigSynonyms {
  configName: string
  configValue: string
  configSource: ConfigSource
}
export interface ConfigEntries extends ConfigSynonyms {
  isDefault: boolean
  isSensitive: boolean
  readOnly: boolean
  configSynonyms: ConfigSynonyms[]
}
export interface DescribeConfigResponse {
  throttleTime: number
  resources: {
    resourceType: ConfigResourceTypes
    resourceName: string
    errorCode: number
    errorMessage: string
    configEntries: ConfigEntries[]
  }[]
}

export interface GroupOverview {
  groupId: string
  protocolType: string
}
export interface GroupDescriptions {
  groups: GroupDescription[]
}
export interface DeleteGroupsResult {
  groupId: string
  errorCode?: number
  error?: KafkaJSProtocolError
}

interface Change {
  validateOnly?: boolean
  /** A call may take this long, or `requestTimeout` if that is longer. */
  timeout?: number
}

export interface TopicAdmin {
  listTopics(): Promise<string[]>
  /** False if a topic was there already. It always waits for the leaders. */
  createTopics(options: Change & { topics: ITopicConfig[]; waitForLeaders?: boolean }): Promise<boolean>
  createPartitions(options: Change & { topicPartitions: ITopicPartitionConfig[] }): Promise<boolean>
  deleteTopics(options: { topics: string[]; timeout?: number }): Promise<void>
  fetchTopicMetadata(options?: { topics: string[] }): Promise<{ topics: ITopicMetadata[] }>
  describeConfigs(options: {
    resources: ResourceConfigQuery[]
    includeSynonyms: boolean
  }): Promise<DescribeConfigResponse>
  describeCluster(): Promise<{
    brokers: { nodeId: number; host: string; port: number }[]
    controller: number | null
    clusterId: string
  }>
}

export interface OffsetAdmin {
  fetchTopicOffsets(topic: string): Promise<(SeekEntry & { high: string; low: string })[]>
  fetchTopicOffsetsByTimestamp(topic: string, timestamp?: number): Promise<SeekEntry[]>
  deleteTopicRecords(options: { topic: string; partitions: SeekEntry[] }): Promise<void>
  fetchOffsets(options: {
    groupId: string
    topics?: string[]
    resolveOffsets?: boolean
  }): Promise<{ topic: string; partitions: FetchOffsetsPartition[] }[]>
  setOffsets(options: { groupId: string; topic: string; partitions: SeekEntry[] }): Promise<void>
  resetOffsets(options: { groupId: string; topic: string; earliest: boolean }): Promise<void>
}

export interface GroupAdmin {
  listGroups(): Promise<{ groups: GroupOverview[] }>
  describeGroups(groupIds: string[]): Promise<GroupDescriptions>
  deleteGroups(groupIds: string[]): Promise<DeleteGroupsResult[]>
}

export interface Admin extends TopicAdmin, OffsetAdmin, GroupAdmin, UnsupportedAdmin, Emitter<ClientEventMap<'admin'>> {
  connect(): Promise<void>
  disconnect(): Promise<void>
  logger(): Logger
  readonly events: AdminEvents
}
