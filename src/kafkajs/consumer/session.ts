import { deferred } from '../../async.ts'
import { Consumer } from '../../consumer/consumer.ts'
import { type ConsumerPort, portOf } from '../../consumer/port.ts'
import type { Runs } from '../../consumer/runs.ts'
import type { ConsumerOptions } from '../../consumer/types.ts'
import { groupBy, type TopicPartition } from '../../partitions.ts'
import type { TopicSelection } from '../../processing/topics.ts'
import { EVENTS } from '../event-names.ts'
import type { ConsumerEventMap } from '../event-types.ts'
import type { Events } from '../events.ts'
import { type RetryPlan, translate } from '../failures.ts'
import type { RunPlan } from '../options.ts'
import type { TransactionOffsets } from '../transaction-offsets.ts'
import type { Logger } from '../types.ts'
import { assignmentOf } from './assigners.ts'
import { Committer, toTopicOffsets } from './committer.ts'
import { Dispatcher } from './dispatcher.ts'
import { relayFetches } from './fetch-events.ts'
import { PauseAndSeek } from './pause-and-seek.ts'

export interface Subscribed extends TopicSelection {
  fromBeginning: boolean
}

export interface SessionSetup {
  options: ConsumerOptions
  groupId: string
  subscriptions: readonly Subscribed[]
  retry: RetryPlan
  events: Events<ConsumerEventMap>
  logger: Logger
  runs: Runs
  transactionOffsets: TransactionOffsets
}

/** One native consumer, from `run` to a stop or a crash. */
export class Session {
  readonly consumer: Consumer
  readonly port: ConsumerPort
  readonly committer: Committer
  readonly pauseAndSeek: PauseAndSeek
  /** Resolves at the first assignment, with the ends of the logs looked up, or at the end if there is none. */
  readonly joined: Promise<void>
  /** Resolves once the consumer has closed, with the error if it crashed. */
  readonly ended: Promise<Error | undefined>

  constructor(setup: SessionSetup, plan: RunPlan) {
    const { options, groupId, subscriptions, retry, events, logger, runs, transactionOffsets } = setup
    const topics = subscriptions.flatMap(({ names, patterns }) => [...names, ...patterns])
    const consumer = new Consumer({ ...options, topics, autoCommit: plan.autoCommit })
    const port = portOf(consumer)
    const committer = new Committer(consumer, port, plan)
    const pauseAndSeek = new PauseAndSeek(consumer, port, committer)
    this.consumer = consumer
    this.port = port
    this.committer = committer
    this.pauseAndSeek = pauseAndSeek

    let crashedWith: Error | undefined
    const crash = (error: Error): void => {
      crashedWith ??= error
      consumer.stop()
    }
    this.ended = consumer.closed.then(() => crashedWith ?? (port.lifecycle.error && translate(port.lifecycle.error)))
    const assigned = deferred()
    this.joined = Promise.race([assigned.promise.then(() => port.lifecycle.connect()).catch(() => {}), consumer.closed])
    this.#relayEvents(setup)
    consumer.on('assigned', () => assigned.resolve())

    relayFetches(consumer, port, events, options.fetch?.maxWaitMs as number)
    const stopHearing = transactionOffsets.on(
      (id, offsets) => id === groupId && committer.committedInTransaction(offsets),
    )
    consumer.on('close', stopHearing)
    runs.began(consumer)

    const fromBeginning = (topic: string): boolean => subscriptions.findLast(covers(topic))?.fromBeginning === true
    port.setFromByTopic((topic) => (fromBeginning(topic) ? 'earliest' : 'latest'))
    consumer.on('gap', (gap) => {
      // After a seek past the end, kafkajs starts as if there were no commit.
      if (gap.reason !== 'out-of-range' || !fromBeginning(gap.topic)) return
      queueMicrotask(() => port.lifecycle.stopping || pauseAndSeek.seek(gap, 'earliest'))
    })
    port.read(new Dispatcher({ port, plan, events, committer, pauseAndSeek, retry, logger, crash }), plan.concurrency)
    // kafkajs says so at every start, and health checks learn from it that a restart has worked. A failure is the crash.
    port.cluster.connect().then(
      () => events.emit(EVENTS.CONNECT),
      () => {},
    )
  }

  #relayEvents({ groupId, subscriptions, events, logger }: SessionSetup): void {
    const { consumer, port } = this
    const membership = (): { groupId: string; memberId: string; groupGenerationId: number } => {
      const { memberId = '', generation = -1 } = port.member() ?? {}
      return { groupId, memberId, groupGenerationId: generation }
    }
    let joinStartedAt: number | undefined = Date.now()
    consumer.on('rebalancing', ({ memberId }) => {
      if (joinStartedAt !== undefined) return
      joinStartedAt = Date.now()
      events.emit(EVENTS.REBALANCING, { groupId, memberId })
    })
    consumer.on('assigned', ({ assignment, assignor }) => {
      const { memberId } = membership()
      const leaderId = port.member()?.leaderId ?? ''
      const joined = {
        groupId,
        memberId,
        leaderId,
        isLeader: leaderId === memberId,
        memberAssignment: assignmentOf(asSubscribed(assignment, subscriptions)),
        groupProtocol: assignor ?? '',
        duration: Date.now() - (joinStartedAt ?? Date.now()),
      }
      joinStartedAt = undefined
      events.emit(EVENTS.GROUP_JOIN, joined)
      logger.info('Consumer has joined the group', joined)
    })
    consumer.on('heartbeat', () => events.emit(EVENTS.HEARTBEAT, membership()))
    consumer.on('commit', ({ offsets }) => {
      events.emit(EVENTS.COMMIT_OFFSETS, { ...membership(), topics: toTopicOffsets(offsets) })
    })
    events.hear(consumer)
    consumer.on('warning', ({ code }) => {
      if (code !== 'INCONSISTENT_GROUP' || !events.has(EVENTS.RECEIVED_UNSUBSCRIBED_TOPICS)) return
      // The warning has been logged, so nothing is hidden if this fails.
      this.#reportStrayTopics(groupId, events).catch(() => {})
    })
  }

  /** The member drops topics that it did not ask for, so only the coordinator has the whole assignment. */
  async #reportStrayTopics(groupId: string, events: Events<ConsumerEventMap>): Promise<void> {
    const { memberId = '', generation: generationId = -1 } = this.port.member() ?? {}
    const { members = [] } = (await this.port.describeGroup()) ?? {}
    const assignedTopics = Object.keys(
      assignmentOf(members.find((each) => each.memberId === memberId)?.assignment ?? []),
    )
    const topicsSubscribed = [...this.port.subscription.topics]
    const topicsNotSubscribed = assignedTopics.filter((topic) => !topicsSubscribed.includes(topic))
    if (topicsNotSubscribed.length === 0) return
    const topics = { assignedTopics, topicsSubscribed, topicsNotSubscribed }
    events.emit(EVENTS.RECEIVED_UNSUBSCRIBED_TOPICS, { groupId, generationId, memberId, ...topics })
  }
}

function covers(topic: string): (subscribed: Subscribed) => boolean {
  return ({ names, patterns }) => names.includes(topic) || patterns.some((pattern) => pattern.test(topic))
}

/** In the order in which their topics were named, and those of patterns after them. */
function asSubscribed(assignment: readonly TopicPartition[], subscriptions: readonly Subscribed[]): TopicPartition[] {
  const owned = groupBy(assignment, ({ topic }) => topic)
  const topics = new Set([...subscriptions.flatMap(({ names }) => names), ...owned.keys()])
  return [...topics].flatMap((topic) => owned.get(topic) ?? [])
}
