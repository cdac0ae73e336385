import type { TopicPartition } from '../partitions.ts'
import type { RecordOf } from '../processing/record-types.ts'
import type {
  CommonEvents,
  CommonOptions,
  CommonStats,
  HandlerContext,
  Retry,
  TopicDeserializers,
} from '../processing/types.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'

/** A record that this member holds the lock of. */
export interface ShareRecord<K = Buffer, V = Buffer> extends ConsumerRecord<K, V> {
  /** How often the group has been given this record, from 1. */
  deliveryCount: number
}

/** What `new ShareConsumer` takes. */
export interface ShareConsumerOptions<K = Buffer, V = Buffer, T extends TopicDeserializers = {}>
  extends CommonOptions<K, V> {
  /** With `topics`, each topic that is read has an entry there. */
  deserializers?: CommonOptions<K, V>['deserializers'] & { topics?: T }
  /** The share group to join. */
  groupId: string
  /** `'group'` takes whatever the group's `share.isolation.level` gives, aborted records included. */
  isolation?: 'read_committed' | 'group'
  /** The broker's delivery limit, for a member that may not read it from the broker. */
  deliveryLimit?: number
  /** The group's delivery limit takes the place of `attempts`. */
  retry?: Omit<Retry, 'attempts'>
}

/** What `ShareConsumer.run` takes. */
export interface ShareRunOptions<K = Buffer, V = Buffer, T = {}> {
  /** `signal` aborts when the record's lock is lost, and at the deadline of `close()`. `attempt` is its `deliveryCount`. */
  eachRecord: (record: RecordOf<K, V, T> & ShareRecord<unknown, unknown>, context: HandlerContext) => unknown
  /** How many calls may run at once. The default is 1. */
  concurrency?: number
  /** Each field replaces that of the constructor's `retry`. */
  retry?: Omit<Retry, 'attempts'>
}

/** What `ShareConsumer.stats` gives. Counts run from the consumer's start. */
export interface ShareStats extends CommonStats {
  /** These four count what brokers have confirmed. */
  accepted: number
  released: number
  rejected: number
  renewed: number
  /** Records whose lock or acknowledgement was lost. */
  lost: number
  retries: number
}

/** The events of `ShareConsumer`, by name. */
export interface ShareConsumerEvents extends CommonEvents {
  /** `partitions` are the new ones, and `assignment` is all that the member has. */
  assigned: { partitions: TopicPartition[]; assignment: TopicPartition[] }
}

export type AnyShareOptions = ShareConsumerOptions<unknown, unknown, TopicDeserializers>
export type AnyShareRecord = ShareRecord<unknown, unknown>
