import { comparePartitions, partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import type { Effect } from './types.ts'

/** With an id, a partition of a recreated topic differs from its namesake: one is revoked, the other assigned. */
export interface OwnedPartition extends TopicPartition {
  topicId?: string
}

function keyOf(partition: OwnedPartition): string {
  return `${partition.topicId ?? ''}/${partitionKey(partition)}`
}

function keyed(partitions: readonly OwnedPartition[]): Map<string, OwnedPartition> {
  return new Map(partitions.map((partition) => [keyOf(partition), partition]))
}

export function without(all: readonly OwnedPartition[], some: readonly OwnedPartition[]): OwnedPartition[] {
  const excluded = keyed(some)
  return all.filter((partition) => !excluded.has(keyOf(partition)))
}

/** Reconciliation for every protocol: brings what the listener holds to a target, one call at a time, revoking first. */
export class Reconciler {
  /** Counts from the start of `assign` to the end of `revoke`, which is as long as the listener may be working. */
  held: readonly OwnedPartition[] = []
  #target: readonly OwnedPartition[] | undefined
  #revoking: readonly OwnedPartition[] = []
  #lost: readonly OwnedPartition[] = []
  #calling = false

  get calling(): boolean {
    return this.#calling
  }

  get settled(): boolean {
    return !this.#calling && this.#target === undefined && this.#lost.length === 0
  }

  /** Ends in one `assign` call, even if nothing is added. A newer target replaces one not yet reached. */
  aim(target: readonly OwnedPartition[]): void {
    this.#target = [...keyed(target).values()]
  }

  /** Gives partitions up ahead of a join. Only while settled. */
  revoke(partitions: readonly OwnedPartition[], effects: Effect[]): void {
    this.#revoking = partitions
    this.#call('revoke', partitions, effects)
  }

  loseAll(effects: Effect[]): void {
    if (this.held.length > 0) effects.push({ type: 'fenced' })
    this.#lost = [...this.#lost, ...this.held]
    this.held = []
    this.#target = undefined
  }

  listenerDone(): void {
    this.#calling = false
    this.held = without(this.held, this.#revoking)
    this.#lost = without(this.#lost, this.#revoking)
    this.#revoking = []
  }

  /** Starts the next call, if one is due. */
  advance(effects: Effect[]): void {
    if (this.#calling) return
    if (this.#lost.length > 0) {
      this.#call('lose', this.#lost, effects)
      this.#lost = []
    } else if (this.#target) {
      const departing = without(this.held, this.#target)
      if (departing.length > 0) return this.revoke(departing, effects)
      this.#call('assign', without(this.#target, this.held), effects)
      this.held = this.#target
      this.#target = undefined
    }
  }

  #call(type: 'assign' | 'revoke' | 'lose', partitions: readonly OwnedPartition[], effects: Effect[]): void {
    this.#calling = true
    effects.push({ type, partitions: partitions.map(topicPartition).sort(comparePartitions) })
  }
}
