// kafkajs's public types, under the same names. Those of producers and admin clients are in their folders.
import type { Socket } from 'node:net'
import type { ConnectionOptions } from 'node:tls'
import type { Codecs } from '../protocol/records/index.ts'
import type { logLevel } from './log-level.ts'

export type BrokersFunction = () => string[] | Promise<string[]>

export interface KafkaConfig {
  brokers: string[] | BrokersFunction
  ssl?: ConnectionOptions | boolean
  sasl?: SASLOptions | Mechanism
  clientId?: string
  connectionTimeout?: number
  authenticationTimeout?: number
  /** No effect: a session is renewed before it ends. */
  reauthenticationThreshold?: number
  requestTimeout?: number
  /** No effect: requests always time out. */
  enforceRequestTimeout?: boolean
  retry?: RetryOptions
  socketFactory?: ISocketFactory
  logLevel?: logLevel
  logCreator?: logCreator
}

export interface ISocketFactoryArgs {
  host: string
  port: number
  ssl: ConnectionOptions
  onConnect: () => void
}
export type ISocketFactory = (args: ISocketFactoryArgs) => Socket

export interface OauthbearerProviderResponse {
  value: string
  extensions?: Record<string, string>
}

export type SASLOptions =
  | { mechanism: 'plain'; username: string; password: string }
  | { mechanism: 'scram-sha-256'; username: string; password: string }
  | { mechanism: 'scram-sha-512'; username: string; password: string }
  | { mechanism: 'oauthbearer'; oauthBearerProvider: () => Promise<OauthbearerProviderResponse> }
  | {
      mechanism: 'aws'
      authorizationIdentity: string
      accessKeyId: string
      secretAccessKey: string
      sessionToken?: string
    }
export type SASLMechanism = SASLOptions['mechanism']

export interface SaslAuthenticateArgs<Result> {
  request: { encode(): Buffer | Promise<Buffer> }
  response?: { decode(raw: Buffer): Buffer | Promise<Buffer>; parse(data: Buffer): Result }
}

export interface AuthenticationProviderArgs {
  host: string
  port: number
  logger: Logger
  saslAuthenticate: <Result>(args: SaslAuthenticateArgs<Result>) => Promise<Result | void>
}

export interface Authenticator {
  authenticate: () => Promise<void>
}

export interface Mechanism {
  mechanism: string
  authenticationProvider: (args: AuthenticationProviderArgs) => Authenticator
}

export interface RetryOptions {
  retries?: number
  initialRetryTime?: number
  maxRetryTime?: number
  factor?: number
  multiplier?: number
  restartOnFailure?: (error: Error) => Promise<boolean>
}

export interface LoggerEntryContent {
  readonly timestamp: string
  readonly message: string
  // oxlint-disable-next-line typescript/no-explicit-any -- programs read these fields without a cast
  [key: string]: any
}

export interface LogEntry {
  namespace: string
  level: logLevel
  label: string
  log: LoggerEntryContent
}
export type logCreator = (level: logLevel) => (entry: LogEntry) => void

export type Logger = Record<'error' | 'warn' | 'info' | 'debug', (message: string, extra?: object) => void> & {
  namespace: (namespace: string, level?: logLevel) => Logger
  setLogLevel: (level: logLevel) => void
}

export interface ConsumerConfig {
  groupId: string
  partitionAssigners?: PartitionAssigner[]
  metadataMaxAge?: number
  sessionTimeout?: number
  rebalanceTimeout?: number
  heartbeatInterval?: number
  maxBytesPerPartition?: number
  minBytes?: number
  maxBytes?: number
  maxWaitTimeInMs?: number
  retry?: RetryOptions
  allowAutoTopicCreation?: boolean
  /** No effect. */
  maxInFlightRequests?: number
  readUncommitted?: boolean
  rackId?: string
  /** Not in kafkajs. Synchronous decompressors, such as zstd for Node 20. */
  codecs?: Codecs
}

export interface PartitionMetadata {
  partitionErrorCode: number
  partitionId: number
  leader: number
  replicas: number[]
  isr: number[]
  offlineReplicas?: number[]
}

/** What an assigner may ask of the cluster. */
export interface Cluster {
  findTopicPartitionMetadata(topic: string): PartitionMetadata[]
  findLeaderForPartitions(topic: string, partitions: number[]): Record<string, number[]>
  getNodeIds(): number[]
  addTargetTopic(topic: string): Promise<void>
  addMultipleTargetTopics(topics: string[]): Promise<void>
  refreshMetadata(): Promise<void>
  refreshMetadataIfNecessary(): Promise<void>
}

export type Assignment = Record<string, number[]>
export interface GroupMember {
  memberId: string
  memberMetadata: Buffer
}
export interface GroupMemberAssignment {
  memberId: string
  memberAssignment: Buffer
}
export interface GroupState {
  name: string
  metadata: Buffer
}
export interface MemberMetadata {
  version: number
  topics: string[]
  userData: Buffer
}
export interface MemberAssignment {
  version: number
  assignment: Assignment
  userData: Buffer
}

export interface ISerializer<Value> {
  encode(value: Value): Buffer
  decode(bytes: Buffer): Value | null
}

export interface Assigner {
  name: string
  version: number
  assign(group: { members: GroupMember[]; topics: string[] }): Promise<GroupMemberAssignment[]>
  protocol(subscription: { topics: string[] }): GroupState
}
export type PartitionAssigner = (config: { cluster: Cluster; groupId: string; logger: Logger }) => Assigner

export interface IHeaders {
  [name: string]: Buffer | string | (Buffer | string)[] | undefined
}

export interface KafkaMessage {
  key: Buffer | null
  value: Buffer | null
  timestamp: string
  offset: string
  attributes: number
  /** Always there. It is optional so that programs can go on building messages without it. */
  headers?: IHeaders
  size?: number
}

export interface TopicPartition {
  topic: string
  partition: number
}
export interface TopicPartitions {
  topic: string
  partitions: number[]
}
export interface PartitionOffset {
  partition: number
  offset: string
}
export interface TopicOffsets {
  topic: string
  partitions: PartitionOffset[]
}
export interface Offsets {
  topics: TopicOffsets[]
}
export type OffsetsByTopicPartition = Offsets
export type TopicPartitionOffset = TopicPartition & { offset: string }
export type TopicPartitionOffsetAndMetadata = TopicPartitionOffset & { metadata?: string | null }

export interface Batch extends TopicPartition {
  highWatermark: string
  messages: KafkaMessage[]
  isEmpty(): boolean
  firstOffset(): string | null
  lastOffset(): string
  offsetLag(): string
  offsetLagLow(): string
}

export interface EachMessagePayload extends TopicPartition {
  message: KafkaMessage
  heartbeat: () => Promise<void>
  pause: () => () => void
}

export interface EachBatchPayload extends Pick<EachMessagePayload, 'heartbeat' | 'pause'> {
  batch: Batch
  resolveOffset: (offset: string) => void
  commitOffsetsIfNecessary: (offsets?: Offsets) => Promise<void>
  uncommittedOffsets: () => OffsetsByTopicPartition
  isRunning: () => boolean
  isStale: () => boolean
}

export type ConsumerEachMessagePayload = EachMessagePayload
export type ConsumerEachBatchPayload = EachBatchPayload
export type EachMessageHandler = (payload: EachMessagePayload) => Promise<void>
export type EachBatchHandler = (payload: EachBatchPayload) => Promise<void>

export interface ConsumerRunConfig {
  autoCommit?: boolean
  autoCommitInterval?: number | null
  autoCommitThreshold?: number | null
  eachBatchAutoResolve?: boolean
  partitionsConsumedConcurrently?: number
  eachBatch?: EachBatchHandler
  eachMessage?: EachMessageHandler
}

export interface ConsumerSubscribeTopic {
  topic: string | RegExp
  fromBeginning?: boolean
}
export interface ConsumerSubscribeTopics {
  topics: (string | RegExp)[]
  fromBeginning?: boolean
}

export type ConsumerGroupState = 'Unknown' | 'PreparingRebalance' | 'CompletingRebalance' | 'Stable' | 'Dead' | 'Empty'

export interface MemberDescription extends GroupMember, GroupMemberAssignment {
  clientHost: string
  clientId: string
}

export interface GroupDescription {
  errorCode?: number
  groupId: string
  members: MemberDescription[]
  protocol: string
  protocolType: string
  state: ConsumerGroupState
}
