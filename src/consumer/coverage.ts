import { Alarm } from '../async.ts'
import type { Cluster } from '../cluster/index.ts'
import { OdradekError, quote } from '../errors.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import type { Ownership } from './ownership.ts'

/** A broker that has just started can deny a topic that exists, and giving a partition up forgets its position. */
const MISSING_GRACE_MS = 30_000

export function partitionsOf({ metadata }: Cluster, topics: Iterable<string>): TopicPartition[] {
  return [...topics].flatMap((topic) =>
    (metadata.topic(topic)?.partitions ?? []).map(({ partition }) => ({ topic, partition })),
  )
}

export function missingPartition({ topic, partition }: TopicPartition, count: number): OdradekError {
  const message = `Topic ${quote(topic)} has no partition ${partition}: it has ${count}, numbered from 0`
  return new OdradekError('TOPIC_NOT_FOUND', message, { topic, partition })
}

/** Stands in for the group where there is none: keeps the assignment equal to the partitions that are wanted. */
export class Coverage {
  readonly #cluster: Cluster
  readonly #ownership: Ownership
  readonly #alarm = new Alarm(() => this.cover(this.#wanted))
  readonly #missingSince = new WeakMap<object, number>()
  #wanted: readonly TopicPartition[] = []
  #started = false
  #busy = false

  constructor(cluster: Cluster, ownership: Ownership) {
    this.#cluster = cluster
    this.#ownership = ownership
    cluster.signal.addEventListener('abort', () => this.#alarm.clear())
  }

  cover(wanted: readonly TopicPartition[]): void {
    this.#wanted = wanted
    if (this.#busy || this.#cluster.signal.aborted) return
    const ownership = this.#ownership
    const keys = new Set(wanted.map(partitionKey))
    const surplus = [...ownership.partitions].filter((partition) => {
      return partition.phase !== 'leaving' && !keys.has(partition.key) && !this.#mayComeBack(partition)
    })
    const added = wanted.filter((tp) => !ownership.get(tp))
    if (this.#started && surplus.length + added.length === 0) return
    this.#started = this.#busy = true
    const change = surplus.length > 0 ? ownership.revoke(surplus) : ownership.assign(added)
    void change.then(() => {
      this.#busy = false
      if (!ownership.closing) this.cover(this.#wanted)
    })
  }

  #mayComeBack(partition: TopicPartition & { cursor: { topicMissing: boolean } }): boolean {
    const known = this.#cluster.metadata.topic(partition.topic)
    if (!known || known.partitions.length > 0) {
      this.#missingSince.delete(partition)
      return false
    }
    const now = performance.now()
    const since = this.#missingSince.get(partition) ?? now
    this.#missingSince.set(partition, since)
    if (now - since >= MISSING_GRACE_MS) return false
    this.#alarm.by(since + MISSING_GRACE_MS)
    return true
  }
}
