import type { ConsumerEventMap, ConsumerEvents, RemoveInstrumentationEventListener } from '../event-types.ts'
import type {
  ConsumerRunConfig,
  ConsumerSubscribeTopic,
  ConsumerSubscribeTopics,
  GroupDescription,
  Logger,
  TopicPartitionOffset,
  TopicPartitionOffsetAndMetadata,
  TopicPartitions,
} from '../types.ts'

export interface Consumer {
  connect(): Promise<void>
  disconnect(): Promise<void>
  subscribe(subscription: ConsumerSubscribeTopics | ConsumerSubscribeTopic): Promise<void>
  /** Resolves once the group is joined, while consumption goes on. */
  run(config?: ConsumerRunConfig): Promise<void>
  stop(): Promise<void>
  commitOffsets(offsets: TopicPartitionOffsetAndMetadata[]): Promise<void>
  seek(target: TopicPartitionOffset): void
  describeGroup(): Promise<GroupDescription>
  pause(topics: { topic: string; partitions?: number[] }[]): void
  resume(topics: { topic: string; partitions?: number[] }[]): void
  paused(): TopicPartitions[]
  on<Name extends keyof ConsumerEventMap>(
    name: Name,
    listener: (event: ConsumerEventMap[Name]) => void,
  ): RemoveInstrumentationEventListener<Name>
  logger(): Logger
  readonly events: ConsumerEvents
}
