import type { Fetcher, OffsetSpec, Position } from '../fetch/index.ts'
import { describeGroup, type GroupDescription, type MemberInfo } from '../group/index.ts'
import type { TopicPartition } from '../partitions.ts'
import type { Processing } from '../processing/processing.ts'
import type { JobSource } from '../processing/workers.ts'
import type { Assignment } from './assignment/assignment.ts'
import type { FirstSubscription } from './assignment/first-subscription.ts'
import type { Commits } from './commits.ts'
import type { ReadyQueue } from './delivery/ready-queue.ts'
import { startWorkers } from './delivery/run.ts'
import type { Group } from './group.ts'
import type { Lease } from './partition/lease.ts'
import type { Partition } from './partition/partition.ts'
import type { PartitionOffset } from './types.ts'

export type OwnedPartition = Pick<
  Partition,
  'topic' | 'partition' | 'phase' | 'flowing' | 'held' | 'done' | 'version' | 'highWatermark' | 'refetch' | 'readable'
>
export type OwnedLease = Lease<OwnedPartition>

/** All that the kafkajs adapter and the command line may use of a `Consumer`, beside its public methods. */
export interface ConsumerPort extends Pick<Processing, 'lifecycle' | 'cluster' | 'subscription' | 'pacer'> {
  /** Replaces the option `from`, before connecting. */
  setFromByTopic(fromOf: (topic: string) => OffsetSpec): void
  /** From now on, a record's bytes may be overwritten once it is done. */
  reuseResponses(): void
  /** How many offsets `until` has yet to hand out, or Infinity. */
  remaining(): number
  /** Reads through the worker loop, with jobs made of `lease()`. */
  read<Job>(jobs: JobSource<Job> & { accepts(partition: OwnedPartition): boolean }, concurrency: number): void
  lease(): OwnedLease | undefined
  /** Whether anything may be handed out now. */
  isOpen(): boolean
  countRecords(count: number): void
  partition(tp: TopicPartition): OwnedPartition | undefined
  /** After the last record that was handed out. */
  delivered(tp: TopicPartition): Position | undefined
  /** Commits all that is done. It never rejects. */
  autoCommit(): Promise<void>
  /** The done positions that differ from the group's commits. */
  uncommitted(): PartitionOffset[]
  member(): MemberInfo | undefined
  describeGroup(): Promise<GroupDescription | undefined>
}

interface Parts {
  processing: Processing
  fetcher: Fetcher
  group: Group | undefined
  queue: ReadyQueue
  assignment: Assignment
  first: FirstSubscription
  commits: Commits | undefined
}

const ports = new WeakMap<object, ConsumerPort>()

export function portOf(consumer: object): ConsumerPort {
  return ports.get(consumer) as ConsumerPort
}

export function openPort(consumer: object, parts: Parts): void {
  const { processing, fetcher, group, queue, assignment, first, commits } = parts
  const { lifecycle, cluster, subscription, pacer } = processing
  ports.set(consumer, {
    lifecycle,
    cluster,
    subscription,
    pacer,
    setFromByTopic: (fromOf) => first.setFromByTopic(fromOf),
    reuseResponses: () => fetcher.reuseResponses(),
    remaining: () =>
      [...assignment.partitions].reduce((sum, { cursor: { endOffset }, offsets: { delivered } }) => {
        return sum + (endOffset === undefined ? Infinity : Math.max(0, Number(endOffset - (delivered?.offset ?? 0n))))
      }, 0),
    read: (jobs, concurrency) => startWorkers(processing, queue, jobs, concurrency),
    lease: () => queue.takeOne(),
    isOpen: () => queue.open,
    countRecords: (count) => void (queue.counts.records += count),
    partition: (tp) => assignment.get(tp),
    delivered: (tp) => assignment.get(tp)?.offsets.delivered,
    autoCommit: async () => commits?.autoCommit(),
    uncommitted: () =>
      [...assignment.partitions].flatMap(({ topic, partition, done, offsets }) => {
        return done === undefined || done === (offsets.stored?.offset ?? offsets.committed)
          ? []
          : { topic, partition, nextOffset: done }
      }),
    member: () => group?.member?.info,
    describeGroup: async () => group && describeGroup(group.coordinator, group.id, cluster.signal),
  })
}
