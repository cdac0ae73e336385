import { backoffMs } from '../async.ts'
import type { OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import type { SharePartition } from './acquisition.ts'

/** An assigned partition, and how fetching it goes. */
export class Route implements SharePartition {
  readonly topic: string
  readonly partition: number
  readonly topicId: string
  /** A fetch of it has succeeded. */
  reached = false
  retryAt = 0
  failing: { error: OdradekError; since: number } | undefined
  #failures = 0

  constructor({ topic, partition }: TopicPartition, topicId: string) {
    this.topic = topic
    this.partition = partition
    this.topicId = topicId
  }

  answered(): void {
    this.reached = true
    this.failing = undefined
    this.#failures = 0
  }

  failed(error: OdradekError): void {
    this.failing = { error, since: this.failing?.since ?? performance.now() }
  }

  backOff(error: OdradekError): void {
    this.failed(error)
    this.retryAt = performance.now() + backoffMs(this.#failures++)
  }
}
