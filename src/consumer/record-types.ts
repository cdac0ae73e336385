import type { TopicPartition } from '../partitions.ts'
import type { Retried } from '../processing/dead-letter.ts'
import type { TopicRecord } from '../processing/record-types.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'

/** Consecutive records of one partition. */
export interface Batch<K = Buffer, V = Buffer> extends TopicPartition {
  records: ConsumerRecord<K, V>[]
  highWatermark: bigint
}

/** A `Batch`. With deserializers by topic, checking its `topic` narrows the type of its records. */
export type BatchOf<K, V, Topics = {}> = [keyof Topics] extends [never]
  ? Batch<K, V>
  : TopicBatch<TopicRecord<K, V, Topics>, TopicRecord<K, V, Topics>>

/** A batch of a retry topic may hold records of any origin. */
export type TopicBatch<Each, All> = Each extends { topic: string }
  ? { topic: Each['topic']; partition: number; records: (Each extends Retried ? All : Each)[]; highWatermark: bigint }
  : never
