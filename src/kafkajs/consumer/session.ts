import { deferred } from '../../async.ts'
import { Consumer } from '../../consumer/consumer.ts'
import { type ConsumerPort, portOf } from '../../consumer/port.ts'
import type { ConsumerOptions } from '../../consumer/types.ts'
import type { TopicSelection } from '../../processing/topics.ts'
import { assignmentOf } from '../assigners.ts'
import { EVENTS } from '../event-names.ts'
import { type Events } from '../events.ts'
import { type RetryPlan, translate } from '../failures.ts'
import type { RunPlan } from '../options.ts'
import type { Logger } from '../types.ts'
import { Committer, toTopicOffsets } from './committer.ts'
import { Dispatcher } from './dispatcher.ts'
import { PauseAndSeek } from './pause-and-seek.ts'

export interface Subscribed extends TopicSelection {
  fromBeginning: boolean
}

export interface SessionSetup {
  options: ConsumerOptions
  groupId: string
  subscriptions: readonly Subscribed[]
  retry: RetryPlan
  events: Events
  logger: Logger
}

/** One native consumer, from `run` to a stop or a crash. */
export class Session {
  readonly consumer: Consumer
  readonly port: ConsumerPort
  readonly committer: Committer
  readonly pauseAndSeek: PauseAndSeek
  /** Resolves at the first assignment, or at the end if there is none. */
  readonly joined: Promise<void>
  /** Resolves once the consumer has closed, with the error if it crashed. */
  readonly ended: Promise<Error | undefined>

  constructor(setup: SessionSetup, plan: RunPlan) {
    const { options, subscriptions, retry, events, logger } = setup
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
    this.joined = Promise.race([assigned.promise, consumer.closed])
    this.#relayEvents(setup)
    consumer.on('assigned', () => assigned.resolve())

    port.setFromByTopic((topic) => {
      const last = subscriptions.findLast(({ names, patterns }) => {
        return names.includes(topic) || patterns.some((pattern) => pattern.test(topic))
      })
      return last?.fromBeginning ? 'earliest' : 'latest'
    })
    port.read(new Dispatcher({ port, plan, events, committer, pauseAndSeek, retry, logger, crash }), plan.concurrency)
    // kafkajs says so at every start, and health checks learn from it that a restart has worked. A failure is the crash.
    port.cluster.connect().then(
      () => events.emit(EVENTS.CONNECT),
      () => {},
    )
  }

  #relayEvents({ groupId, events, logger }: SessionSetup): void {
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
        memberAssignment: assignmentOf(assignment),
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
    consumer.on('fetch', ({ nodeId, durationMs }) => {
      events.emit(EVENTS.FETCH_START, { nodeId })
      events.emit(EVENTS.FETCH, { numberOfBatches: 0, duration: Math.round(durationMs), nodeId })
    })
    consumer.on('request', (info) => events.request(info))
    consumer.on('warning', ({ code }) => {
      if (code !== 'INCONSISTENT_GROUP' || !events.has(EVENTS.RECEIVED_UNSUBSCRIBED_TOPICS)) return
      // The warning has been logged, so nothing is hidden if this fails.
      this.#reportStrayTopics(groupId, events).catch(() => {})
    })
  }

  /** The member drops topics that it did not ask for, so only the coordinator has the whole assignment. */
  async #reportStrayTopics(groupId: string, events: Events): Promise<void> {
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
