import type { Client } from '../../client/client.ts'
import type { Gap } from '../../fetch/index.ts'
import { partitionKey, type TopicPartition } from '../../partitions.ts'
import { ZERO_UUID } from '../../protocol/index.ts'
import type { Partition } from '../partition/partition.ts'

/** How long the partitions of a topic that is gone, or no longer read, are remembered. */
const REMEMBER_MS = 600_000

interface Released extends TopicPartition {
  readonly topicId: string
  readonly handedOutEnd: bigint
  /** Undefined once the partition is known to have gone to another member, whose position then counts. */
  done: bigint | undefined
  missingSince: number | undefined
}

/** What outlasts the ownership of a partition. A group takes away those of a deleted topic, which may come back. */
export class ReleasedPartitions {
  readonly #client: Client
  readonly #reportGap: (gap: Gap) => void
  readonly #released = new Map<string, Released>()

  constructor(client: Client, reportGap: (gap: Gap) => void) {
    this.#client = client
    this.#reportGap = reportGap
    client.cluster.metadata.onChange(() => {
      for (const released of this.#released.values()) this.#check(released)
    })
  }

  /** The partition is owned again. Gives how far its earlier owners in this consumer handed records out. */
  take(tp: TopicPartition): bigint {
    const released = this.#released.get(partitionKey(tp))
    if (released) this.#check(released)
    // Until fresh metadata has shown the topic, a gap may still have to be reported.
    if (released?.missingSince === undefined && released?.done === undefined) this.#released.delete(partitionKey(tp))
    return released?.handedOutEnd ?? 0n
  }

  add({ topic, partition, key, cursor, handedOut, done }: Partition): void {
    const { cluster, lifecycle } = this.#client
    if (lifecycle.stopping) return
    const released = {
      topic,
      partition,
      topicId: cursor.topicId,
      handedOutEnd: handedOut.end,
      done,
      missingSince: undefined,
    }
    this.#released.set(key, released)
    // The coordinator or the group's leader may know of a deletion before this member does.
    cluster.metadata.refresh().then(
      () => {
        if (this.#released.get(key) === released && this.#check(released)) released.done = undefined
      },
      () => {},
    )
  }

  /** Whether its topic is still the same. */
  #check(released: Released): boolean {
    const { topic, partition, topicId, done, missingSince } = released
    const known = this.#client.cluster.metadata.topic(topic)
    if (!known?.partitions.length) {
      // Nothing is known of a topic that is no longer read.
      if (!known && topicId === ZERO_UUID) released.done = undefined
      released.missingSince ??= performance.now()
      if (performance.now() - released.missingSince > REMEMBER_MS) this.#released.delete(partitionKey(released))
      return false
    }
    released.missingSince = undefined
    const recreated =
      topicId === ZERO_UUID || known.id === ZERO_UUID ? missingSince !== undefined : known.id !== topicId
    if (!recreated || done === undefined) return !recreated
    released.done = undefined
    this.#reportGap({ topic, partition, from: done, to: 0n, reason: 'recreated' })
    return false
  }
}
