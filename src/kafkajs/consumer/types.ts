import type { Consumer as NativeConsumer } from '../../consumer/consumer.ts'
import type { ConsumerEventMap, ConsumerEvents, Emitter } from '../event-types.ts'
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

export interface Consumer extends Emitter<ConsumerEventMap> {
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
  logger(): Logger
  readonly events: ConsumerEvents
}

/** What `kafka.consumer()` gives. These two methods are not in kafkajs: see docs/monitoring.md. */
export interface MonitoredConsumer extends Consumer, Pick<NativeConsumer, 'health' | 'lag'> {}
