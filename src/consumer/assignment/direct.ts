import { Alarm } from '../../async.ts'
import type { Client } from '../../client/client.ts'
import { partitionKey, type TopicPartition } from '../../partitions.ts'
import type { Assignment } from './assignment.ts'
import type { Rebalance } from './rebalance.ts'

/** A broker that has just started can deny a topic that exists, and giving a partition up forgets its position. */
const MISSING_GRACE_MS = 30_000

/** Stands in for the group where there is none: keeps the assignment equal to the partitions that are wanted. */
export class DirectAssignment {
  readonly #client: Client
  readonly #assignment: Assignment
  readonly #rebalance: Rebalance
  readonly #alarm = new Alarm(() => this.assign(this.#wanted))
  readonly #missingSince = new WeakMap<object, number>()
  #wanted: readonly TopicPartition[] = []
  #busy = false

  constructor(client: Client, assignment: Assignment, rebalance: Rebalance) {
    this.#client = client
    this.#assignment = assignment
    this.#rebalance = rebalance
    client.lifecycle.on('stop', () => this.#alarm.clear())
  }

  assign(wanted: readonly TopicPartition[]): void {
    this.#wanted = wanted
    if (this.#busy || this.#client.lifecycle.stopping) return
    const keys = new Set(wanted.map(partitionKey))
    const surplus = [...this.#assignment.partitions].filter((partition) => {
      return partition.phase !== 'leaving' && !keys.has(partition.key) && !this.#mayComeBack(partition)
    })
    const added = wanted.filter((tp) => !this.#assignment.get(tp))
    if (this.#rebalance.hasAssigned && surplus.length + added.length === 0) return
    this.#busy = true
    const change = surplus.length > 0 ? this.#rebalance.revoke(surplus) : this.#rebalance.assign(added)
    void change.then(() => {
      this.#busy = false
      this.assign(this.#wanted)
    })
  }

  #mayComeBack(partition: TopicPartition): boolean {
    const known = this.#client.cluster.metadata.topic(partition.topic)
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
