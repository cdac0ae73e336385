import { checkOptions } from '../../consumer/options.ts'
import type { ConsumerOptions } from '../../consumer/types.ts'
import type { OdradekError } from '../../errors.ts'
import { nest } from '../../group/topic-lists.ts'
import { selectTopics } from '../../processing/topics.ts'
import { refuse, type TopicChoice, toChoices, toOffset, toPartition, toTopics } from '../arguments.ts'
import { PartitionAssigners, toAssignor } from '../assigners.ts'
import { EVENTS } from '../event-names.ts'
import { Events } from '../events.ts'
import { rethrow, translating } from '../failures.ts'
import { Link } from '../link.ts'
import { clusterOptions, groupOptions, retryPlan, runPlan } from '../options.ts'
import type { Cluster, ConsumerConfig, KafkaConfig, Logger } from '../types.ts'
import { toPartitionOffsets } from './committer.ts'
import type { Session, Subscribed } from './session.ts'
import { Supervisor } from './supervisor.ts'
import type { Consumer } from './types.ts'

const LATEST = -1n
const EARLIEST = -2n

/** A plain object, as in kafkajs: programs take its methods off it, and instrumentation replaces them. */
export function createConsumer(client: KafkaConfig, config: ConsumerConfig, rootLogger: Logger): Consumer {
  const { groupId, partitionAssigners, allowAutoTopicCreation = true } = config
  if (!groupId) refuse('Consumer groupId must be a non-empty string.')
  const logger = rootLogger.namespace('Consumer')
  const transport = clusterOptions(client, config, rootLogger)
  const events = new Events(logger, transport.clientId as string)
  const cluster = clusterView(() => supervisor.session)
  const options: ConsumerOptions = {
    ...transport,
    ...groupOptions(config),
    // The first lets kafkajs members in. The second gets this member into a group that native consumers started.
    assignors: partitionAssigners?.map((create) => {
      return create === PartitionAssigners.roundRobin
        ? 'RoundRobinAssigner'
        : toAssignor(create({ groupId, logger, cluster }))
    }) ?? ['RoundRobinAssigner', 'cooperative-sticky'],
    // A fatal error is logged as the crash that it causes.
    logger: { warn: (line) => logger.warn(line, { groupId }), error: (line) => logger.debug(line, { groupId }) },
  }
  checkOptions(options as ConsumerOptions<unknown, unknown>)

  const warn = ({ message }: OdradekError): void => logger.warn(message, { groupId })
  const link = new Link(transport, retryPlan(client.retry), {
    warn,
    fatal: warn,
    request: (info) => events.request(info),
  })
  const subscriptions: Subscribed[] = []
  const retry = retryPlan(client.retry, config.retry ?? { retries: 5 })
  const supervisor: Supervisor = new Supervisor({ options, groupId, subscriptions, retry, events, logger })

  const running = (): Session => {
    return supervisor.session ?? refuse('Consumer group was not initialized, consumer#run must be called first')
  }
  const setPaused = (paused: boolean, given: TopicChoice[] = []): void => {
    const choices = toChoices(given)
    running().pauseAndSeek.setPaused(paused, choices)
  }

  return {
    events: EVENTS,
    on: (name, listener) => events.on(name, listener),
    logger: () => logger,

    async connect() {
      link.keep = !supervisor.session
      await link.connect()
      events.emit(EVENTS.CONNECT)
    },

    async subscribe(subscription) {
      if (supervisor.session) refuse('Cannot subscribe to topic while consumer is running')
      const selection = translating(() => selectTopics(toTopics(subscription)))
      // Noted at once, since programs call `run` without waiting for this.
      const entry = { ...selection, fromBeginning: Boolean(subscription.fromBeginning) }
      subscriptions.push(entry)
      try {
        if (selection.names.length > 0) await link.checkTopics(selection.names, allowAutoTopicCreation)
      } catch (error) {
        if (!supervisor.session) subscriptions.splice(subscriptions.indexOf(entry), 1)
        throw error
      }
    },

    async run(runConfig = {}) {
      if (supervisor.session)
        return logger.warn('consumer#run was called, but the consumer is already running', { groupId })
      const plan = translating(() => runPlan(runConfig))
      link.release()
      await supervisor.start(plan)
    },

    stop: () => supervisor.stop(),

    async disconnect() {
      await supervisor.stop()
      link.close()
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
      const offset = toOffset(target.offset, EARLIEST)
      const place = offset === EARLIEST ? 'earliest' : offset === LATEST ? 'latest' : offset
      translating(() => running().pauseAndSeek.seek(partition, place))
    },

    describeGroup: () => link.describeGroup(groupId),
    pause: (choices) => setPaused(true, choices),
    resume: (choices) => setPaused(false, choices),
    paused: () => nest(supervisor.session?.consumer.paused() ?? []),
  }
}

function clusterView(current: () => Session | undefined): Cluster {
  return {
    findTopicPartitionMetadata(topic) {
      const partitions = current()?.port.cluster.metadata.topic(topic)?.partitions ?? []
      return partitions.map(({ leader, replicas }, partitionId) => {
        return { partitionErrorCode: 0, partitionId, leader, replicas: [...replicas] }
      })
    },
    async refreshMetadata() {
      await current()?.port.cluster.metadata.refresh().catch(rethrow)
    },
  }
}
