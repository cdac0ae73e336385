import { Alarm } from '../../async.ts'
import type { Cluster } from '../../cluster/index.ts'
import { findLeader, partitionError } from '../../cluster/leaders.ts'
import { asOdradekError, OdradekError } from '../../errors.ts'
import { byTopic } from '../../partitions.ts'
import { KafkaCode, Produce, type RequestInput, type ResponseOf, ZERO_UUID } from '../../protocol/index.ts'
import type { Accumulator } from './accumulator.ts'
import type { Batch } from './batch.ts'
import type { Identities } from './identities.ts'
import { type Flight, Outcomes } from './outcomes.ts'
import { MAX_IN_FLIGHT } from './sequence.ts'
import type { PartitionQueue } from './topic.ts'
import { type CoreSettings, NOT_IDEMPOTENT } from './types.ts'

const TOPIC_IDS_SINCE = 13
const WHAT = 'Writing to'

type Response = ResponseOf<typeof Produce>

interface Broker {
  readonly nodeId: number
  inFlight: number
  /** Resolves when the batches of all requests so far are compressed, which keeps the requests in order. */
  compressed: Promise<void> | undefined
}

interface Request {
  readonly flights: Flight[]
  bytes: number
}

/** Sends each broker the batches that are ready, in up to five requests at a time. Meanwhile batches grow. */
export class Sender {
  readonly #cluster: Cluster
  readonly #settings: CoreSettings
  readonly #accumulator: Accumulator
  readonly #identities: Identities
  readonly #outcomes: Outcomes
  readonly #brokers = new Map<number, Broker>()
  readonly #leaders = new WeakMap<PartitionQueue, number>()
  readonly #requests = new Set<Promise<void>>()
  readonly #retry = new Alarm(() => this.wake())
  #immediate: NodeJS.Immediate | undefined
  #closed = false

  constructor(cluster: Cluster, settings: CoreSettings, accumulator: Accumulator, identities: Identities) {
    this.#cluster = cluster
    this.#settings = settings
    this.#accumulator = accumulator
    this.#identities = identities
    this.#outcomes = new Outcomes(accumulator, identities)
  }

  /** Sends at the end of this turn of the event loop, so that its records share batches. */
  wake(): void {
    if (this.#immediate || this.#closed) return
    this.#immediate = setImmediate(() => {
      this.#immediate = undefined
      while (this.#round());
    })
  }

  /** Resolves when the requests so far are answered or lost. */
  async idle(): Promise<void> {
    await Promise.all(this.#requests)
  }

  close(): void {
    this.#closed = true
    if (this.#immediate) clearImmediate(this.#immediate)
    this.#retry.clear()
  }

  /** At most one request for each broker, with at most one batch for each partition. False if there was none. */
  #round(): boolean {
    const now = performance.now()
    const requests = new Map<Broker, Request>()
    for (const queue of this.#accumulator.active) {
      const broker = this.#leaderOf(queue)
      const batch = broker && broker.inFlight < MAX_IN_FLIGHT ? queue.sequence.next(now) : undefined
      if (queue.sequence.retryAt > now) this.#retry.by(queue.sequence.retryAt)
      if (!broker || !batch) continue
      const request = requests.get(broker) ?? { flights: [], bytes: 0 }
      if (request.bytes > 0 && request.bytes + batch.size > this.#settings.maxRequestBytes) continue
      const identity = this.#identities.identityFor(queue, batch)
      if (!identity) {
        queue.trouble = this.#identities.trouble ?? queue.trouble
        continue
      }
      if (batch === queue.open) queue.seal()
      const topicId = this.#accumulator.topics.get(queue.topic).id
      request.flights.push({ queue, topic: queue.topic, topicId, attempt: queue.sequence.start(identity, now) })
      request.bytes += batch.size
      requests.set(broker, request)
    }
    for (const [broker, { flights }] of requests) {
      for (const { queue } of flights) this.#accumulator.served(queue)
      const request = this.#send(broker, flights).finally(() => this.#requests.delete(request))
      this.#requests.add(request)
    }
    return requests.size > 0
  }

  /** Undefined if the queue must wait. */
  #leaderOf(queue: PartitionQueue): Broker | undefined {
    const { sequence } = queue
    const { metadata } = this.#cluster
    const nodeId = metadata.partition(queue)?.leader ?? -1
    if (this.#leaders.get(queue) !== nodeId) {
      // The old leader may never answer. Only with sequences is it safe not to wait for it.
      if (sequence.inFlight && sequence.identity === NOT_IDEMPOTENT) return undefined
      sequence.withdraw()
      this.#leaders.set(queue, nodeId)
      if (nodeId < 0) queue.trouble = findLeader(metadata, queue, WHAT) as OdradekError
    }
    if (nodeId < 0) {
      this.#accumulator.topics.refresh()
      return undefined
    }
    let broker = this.#brokers.get(nodeId)
    if (!broker) this.#brokers.set(nodeId, (broker = { nodeId, inFlight: 0, compressed: undefined }))
    return broker
  }

  async #send(broker: Broker, flights: Flight[]): Promise<void> {
    const channel = this.#cluster.channel(broker.nodeId, 'produce')
    const hasIds = flights.every(({ topicId }) => topicId !== ZERO_UUID)
    const maxVersion = Math.min(this.#identities.maxProduceVersion, hasIds ? Infinity : TOPIC_IDS_SINCE - 1)
    broker.inFlight++
    const jobs = flights.flatMap(({ attempt }) => attempt.batch.compress(this.#settings.codecs) ?? [])
    if (jobs.length > 0 || broker.compressed) {
      await (broker.compressed = Promise.all([broker.compressed, ...jobs]).then(() => {}))
    }
    let sent: Flight[] = []
    const body = (): RequestInput<typeof Produce> => {
      sent = flights.filter(({ queue, attempt }) => !attempt.batch.failure && queue.sequence.leave(attempt))
      if (sent.length === 0) throw new OdradekError('INTERNAL', 'The batches were withdrawn', { retriable: true })
      return this.#body(sent)
    }
    const outcome = await channel.send(Produce, body, { maxVersion }).catch(asOdradekError)
    broker.inFlight--
    if (this.#closed) return
    this.wake()
    if (!(outcome instanceof OdradekError)) this.#answered(sent, outcome, channel.address)
    else if (outcome.retriable && outcome.code !== 'INTERNAL') this.#accumulator.topics.refresh()
    for (const flight of flights) {
      const error = flight.attempt.batch.failure ?? outcome
      if (error instanceof OdradekError) this.#outcomes.unanswered(flight, error)
    }
  }

  #body(flights: readonly Flight[]): RequestInput<typeof Produce> {
    const { transactionalId } = this.#identities
    const wantsAll = ({ attempt }: { attempt: { batch: Batch } }): boolean => attempt.batch.origin.mode.acks === 'all'
    return {
      transactionalId,
      acks: flights.some(wantsAll) ? -1 : 1,
      // The broker gives up first, since its answer says more than silence, and keeps the connection.
      timeoutMs: Math.ceil(this.#cluster.requestTimeoutMs * 0.8),
      topicData: byTopic(flights, (name, ofTopic) => ({
        name,
        topicId: ofTopic[0]!.topicId,
        partitionData: ofTopic.map(({ queue, attempt }) => ({
          index: queue.partition,
          records: attempt.batch.encode(attempt, transactionalId !== null),
        })),
      })),
    }
  }

  #answered(flights: readonly Flight[], { responses, nodeEndpoints }: Response, broker: string): void {
    // Topic names and ids never have a space in them.
    const results = new Map(
      responses.flatMap(({ name, topicId, partitionResponses }) =>
        partitionResponses.map((result) => [`${name || topicId} ${result.index}`, result]),
      ),
    )
    for (const flight of flights) {
      const { queue, topic, topicId } = flight
      const result = results.get(`${topicId} ${queue.partition}`) ?? results.get(`${topic} ${queue.partition}`)
      if (!result) {
        const error = partitionError(KafkaCode.NETWORK_EXCEPTION, WHAT, queue, { broker, message: 'no answer for it' })
        this.#outcomes.unanswered(flight, error)
        continue
      }
      const { errorCode, errorMessage: message, currentLeader } = result
      const error = errorCode === 0 ? undefined : partitionError(errorCode, WHAT, queue, { broker, message })
      if (error?.retriable && errorCode !== KafkaCode.CONCURRENT_TRANSACTIONS) {
        const followed = this.#cluster.metadata.applyLeaderHint(queue, currentLeader, nodeEndpoints)
        if (!followed) this.#accumulator.topics.refresh()
      }
      this.#outcomes.answered(flight, result, error)
    }
  }
}
