import { closedError, unlessAborted, waitAtMost } from '../../async.ts'
import { partitionsOf } from '../../client/topics.ts'
import { invalidOption, OdradekError, quote } from '../../errors.ts'
import { type TopicPartition, topicPartition } from '../../partitions.ts'
import type { Processing } from '../../processing/processing.ts'
import type { Topics } from '../../processing/types.ts'
import type { AnyOptions } from '../types.ts'
import { DirectAssignment } from './direct.ts'
import type { Membership } from './final-assignment.ts'
import type { FirstSubscription } from './first-subscription.ts'
import type { Until } from './until.ts'

const CONNECT_TIMEOUT_MS = 10_000

interface Parts extends Membership {
  processing: Processing
  first: FirstSubscription
  until: Until | undefined
}

/** Leads from `topics` or `partitions` to an assignment: fixes `from` and `until`, and joins the group or assigns directly. */
export class Subscriber {
  readonly #parts: Parts
  readonly #direct: DirectAssignment | undefined
  readonly #manual: readonly TopicPartition[] | undefined
  readonly #connectTimeoutMs: number
  #topics: ReadonlySet<string> = new Set()
  /** Resolves when `from` and `until` have been looked up for the latest topics. */
  #lookedUp: Promise<unknown> = Promise.resolve()
  #endsTaken: Promise<void> | undefined

  constructor(parts: Parts, { partitions, connectTimeoutMs = CONNECT_TIMEOUT_MS }: AnyOptions) {
    const { processing, group, assignment, rebalance } = parts
    this.#parts = parts
    this.#direct = group?.member ? undefined : new DirectAssignment(processing, assignment, rebalance)
    this.#manual = partitions?.map(topicPartition)
    this.#connectTimeoutMs = connectTimeoutMs
    processing.subscription.onChange((isNew) => this.#changed(isNew))
  }

  /** Once this resolves, `from: 'latest'` and `until: 'end'` are fixed, and without a group the partitions are assigned. */
  async connect(): Promise<void> {
    const { processing, until, rebalance } = this.#parts
    const { subscription, lifecycle } = processing
    if (until && subscription.isEmpty) throw invalidOption('until', 'needs "topics" or "partitions" before connecting')
    await subscription.connect()
    // A partition without a leader must not hold up a service's start.
    await waitAtMost(this.#connectTimeoutMs, unlessAborted(this.#lookedUp, lifecycle.stopSignal))
    if (lifecycle.stopping && !rebalance.hasAssigned) throw closedError()
  }

  subscribe(topics: Topics): void {
    const { subscription, lifecycle } = this.#parts.processing
    const bounded = this.#parts.until && lifecycle.connection !== 'none'
    const refusal = this.#manual ? 'with "partitions"' : bounded && 'under "until" once connected'
    if (refusal) throw new OdradekError('INVALID_STATE', `subscribe() cannot be used ${refusal}`)
    subscription.replace(topics)
  }

  #changed(isNew: boolean): void {
    const { processing, first, until } = this.#parts
    const { topics, missing } = processing.subscription
    const known = this.#topics
    this.#topics = new Set(topics)
    const absent = new Set(missing)
    first.keepOnly(new Set(topics.filter((name) => !absent.has(name))))
    if (isNew) {
      const existing = this.#manual?.filter((tp) => this.#exists(tp)) ?? partitionsOf(processing.cluster, topics)
      this.#endsTaken ??= until?.takeEnds(existing)
      const noted = first.subscribed(existing.filter(({ topic }) => !known.has(topic)))
      this.#lookedUp = Promise.all([noted, this.#endsTaken?.then(() => this.#apply())]).catch(processing.lifecycle.fail)
    }
    // A bounded read keeps to the topics that it began with.
    if (!until) this.#apply()
  }

  #apply(): void {
    const { processing, group } = this.#parts
    if (processing.lifecycle.stopping) return
    group?.member?.subscribe([...this.#topics])
    this.#direct?.assign(this.#manual ?? partitionsOf(processing.cluster, this.#topics))
  }

  #exists({ topic, partition }: TopicPartition): boolean {
    const { cluster, lifecycle, reporter } = this.#parts.processing
    const count = cluster.metadata.topic(topic)?.partitions.length ?? 0
    if (partition < count || count === 0) return count > 0
    const message = `Topic ${quote(topic)} has no partition ${partition}: it has ${count}, numbered from 0`
    const error = new OdradekError('TOPIC_NOT_FOUND', message, { topic, partition })
    if (this.#parts.until) lifecycle.fail(error)
    else reporter.warn(error)
    return false
  }
}
