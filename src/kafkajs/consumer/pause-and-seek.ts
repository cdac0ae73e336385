import type { Consumer } from '../../consumer/consumer.ts'
import type { ConsumerPort } from '../../consumer/port.ts'
import type { SeekTarget } from '../../consumer/types.ts'
import { partitionKey, type TopicPartition, topicPartition } from '../../partitions.ts'
import type { TopicChoice } from '../arguments.ts'
import type { Committer } from './committer.ts'

/** Pauses and seeks, which kafkajs takes for whole topics and for partitions that are not assigned yet. */
export class PauseAndSeek {
  readonly #consumer: Consumer
  readonly #port: ConsumerPort
  readonly #committer: Committer
  /** The exceptions are the paused partitions, or the resumed ones when the whole topic is paused. */
  readonly #pauses = new Map<string, { all: boolean; exceptions: Set<number> }>()
  /** Seeks made while the group was rebalancing. */
  readonly #seeks = new Map<string, SeekTarget>()
  #joining = true

  constructor(consumer: Consumer, port: ConsumerPort, committer: Committer) {
    this.#consumer = consumer
    this.#port = port
    this.#committer = committer
    for (const name of ['rebalancing', 'revoked', 'lost'] as const) {
      consumer.on(name, () => {
        this.#joining = true
      })
    }
    consumer.on('assigned', ({ assignment }) => this.#assigned(assignment))
  }

  setPaused(paused: boolean, choices: readonly TopicChoice[]): void {
    for (const { topic, partitions } of choices) {
      const earlier = partitions && this.#pauses.get(topic)
      const rule = earlier ?? { all: paused && !partitions, exceptions: new Set<number>() }
      this.#pauses.set(topic, rule)
      for (const partition of partitions ?? []) {
        if (paused === rule.all) rule.exceptions.delete(partition)
        else rule.exceptions.add(partition)
      }
      const named = partitions?.map((partition) => ({ topic, partition }))
      this.#applyPauses(named ?? this.#consumer.assignment().filter((tp) => tp.topic === topic))
    }
  }

  seek(tp: TopicPartition, offset: SeekTarget): void {
    const owned = this.#port.partition(tp)
    if (this.#joining || owned?.phase === 'leaving') this.#seeks.set(partitionKey(tp), offset)
    if (!owned) return
    this.#consumer.seek({ ...topicPartition(tp), offset })
    this.#committer.soon()
  }

  /** A seek is not kept for a later assignment: by then it would undo or skip another member's work. */
  #assigned(assignment: TopicPartition[]): void {
    this.#joining = false
    this.#applyPauses(assignment)
    for (const tp of assignment) {
      const offset = this.#seeks.get(partitionKey(tp))
      if (offset !== undefined) this.seek(tp, offset)
    }
    this.#seeks.clear()
  }

  #applyPauses(partitions: readonly TopicPartition[]): void {
    for (const tp of partitions) {
      const rule = this.#pauses.get(tp.topic)
      if (rule) this.#consumer[rule.all === rule.exceptions.has(tp.partition) ? 'resume' : 'pause']([tp])
    }
  }
}
