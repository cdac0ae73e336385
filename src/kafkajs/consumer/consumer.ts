import { Admin } from '../../admin/index.ts'
import { withinTimeout } from '../../client/client.ts'
import { checkOptions } from '../../consumer/options.ts'
import { Runs } from '../../consumer/runs.ts'
import type { ConsumerOptions } from '../../consumer/types.ts'
import { nest } from '../../group/topic-lists.ts'
import { selectTopics } from '../../processing/topics.ts'
import { toGroupDescription } from '../admin/groups.ts'
import {
  refuse,
  type TopicChoice,
  toChoices,
  toPartition,
  toPartitionOffsets,
  toPlace,
  toTopics,
} from '../arguments.ts'
import { EVENTS } from '../event-names.ts'
import type { ConsumerEventMap } from '../event-types.ts'
import { Events } from '../events.ts'
import { rethrow, translating } from '../failures.ts'
import { Link } from '../link.ts'
import { clientOptions, groupOptions, retryPlan, runPlan, type Shared } from '../options.ts'
import type { ConsumerConfig } from '../types.ts'
import { PartitionAssigners, toAssignor } from './assigners.ts'
import { clusterView } from './cluster-view.ts'
import { Lookups } from './lookups.ts'
import type { Session, Subscribed } from './session.ts'
import { Supervisor } from './supervisor.ts'
import type { MonitoredConsumer } from './types.ts'

/** A plain object, as in kafkajs: programs take its methods off it, and instrumentation replaces them. */
export function createConsumer(shared: Shared, config: ConsumerConfig): MonitoredConsumer {
  const { client, transactionOffsets } = shared
  const { groupId, partitionAssigners, allowAutoTopicCreation = true } = config
  if (!groupId) refuse('Consumer groupId must be a non-empty string.')
  const logger = shared.logger.namespace('Consumer')
  const connection = clientOptions(shared, config, logger)
  const events = new Events<ConsumerEventMap>(EVENTS, logger, connection.clientId)
  const cluster = clusterView(() => supervisor.session?.port.cluster)
  const options: ConsumerOptions = {
    ...connection,
    ...groupOptions(config),
    // The first lets kafkajs members in. The second gets this member into a group that native consumers started.
    assignors: partitionAssigners?.map((create) => {
      return create === PartitionAssigners.roundRobin
        ? 'RoundRobinAssigner'
        : toAssignor(create({ groupId, logger, cluster }))
    }) ?? ['RoundRobinAssigner', 'cooperative-sticky'],
  }
  checkOptions(options as ConsumerOptions<unknown, unknown>)

  const lookups = new Lookups(new Link(() => events.hear(new Admin(connection)), retryPlan(client.retry)), connection)
  const subscriptions: Subscribed[] = []
  const retry = retryPlan(client.retry, config.retry ?? { retries: 5 })
  const runs = new Runs()
  const setup = { options, groupId, subscriptions, retry, events, logger, runs, transactionOffsets }
  const supervisor: Supervisor = new Supervisor(setup)

  const running = (): Session => {
    return supervisor.session ?? refuse('Consumer group was not initialized, consumer#run must be called first')
  }
  const setPaused = (paused: boolean, given: TopicChoice[] = []): void => {
    const choices = toChoices(given)
    running().pauseAndSeek.setPaused(paused, choices)
  }

  const consumer: MonitoredConsumer = {
    events: EVENTS,
    on: events.on,
    logger: () => logger,

    async connect() {
      await lookups.connect(!supervisor.session)
      events.emit(EVENTS.CONNECT)
    },

    async subscribe(subscription) {
      if (supervisor.session) refuse('Cannot subscribe to topic while consumer is running')
      const selection = translating(() => selectTopics(toTopics(subscription)))
      // Noted at once, since programs call `run` without waiting for this.
      const entry = { ...selection, fromBeginning: Boolean(subscription.fromBeginning) }
      subscriptions.push(entry)
      try {
        if (selection.names.length > 0) await lookups.checkTopics(selection.names, allowAutoTopicCreation)
      } catch (error) {
        if (!supervisor.session) subscriptions.splice(subscriptions.indexOf(entry), 1)
        throw error
      }
    },

    async run(runConfig = {}) {
      if (supervisor.session)
        return logger.warn('consumer#run was called, but the consumer is already running', { groupId })
      const plan = translating(() => runPlan(runConfig))
      lookups.release()
      await supervisor.start(plan)
    },

    stop: () => supervisor.stop(),

    async disconnect() {
      await supervisor.stop()
      await lookups.close()
      events.emit(EVENTS.DISCONNECT)
    },

    async commitOffsets(given = []) {
      const offsets = toPartitionOffsets(given)
      const session = running()
      if (session.consumer.stats().rebalances === 0) await session.joined
      await session.committer.raw(offsets)
    },

    seek(target) {
      const partition = toPartition(target)
      const place = toPlace(target.offset)
      translating(() => running().pauseAndSeek.seek(partition, place))
    },

    async describeGroup() {
      const { port } = supervisor.session ?? {}
      if (port?.lifecycle.connection !== 'connected' || port.lifecycle.stopping) return lookups.describeGroup(groupId)
      const described = await withinTimeout(port.cluster, 'describeGroup()', port.describeGroup()).catch(rethrow)
      return toGroupDescription(groupId, described)
    },

    health: () => supervisor.health(),
    lag: async () => supervisor.session?.consumer.lag().catch(rethrow) ?? [],
    pause: (choices) => setPaused(true, choices),
    resume: (choices) => setPaused(false, choices),
    paused: () => nest(supervisor.session?.consumer.paused() ?? []),
  }
  runs.register(consumer)
  return consumer
}
