import { type ErrorCode, OdradekError } from '../../errors.ts'
import type {
  ProducerRecord as NativeRecord,
  OpenTransaction,
  Producer,
  SendOptions,
  SendResult,
} from '../../producer/index.ts'
import { KafkaJSNumberOfRetriesExceeded } from '../errors.ts'
import { type RetryPlan, retryTimeMs, translate } from '../failures.ts'
import type { Link } from '../link.ts'
import { toPartitionMetadata } from '../topics.ts'
import type { PartitionMetadata } from '../types.ts'
import { checkMessages, toRecord, toRecordMetadata, toSendOptions } from './records.ts'
import type { ICustomPartitioner, ProducerBatch, RecordMetadata, TopicMessages } from './types.ts'

export interface SendSetup {
  readonly link: Link<Producer>
  readonly retry: RetryPlan
  readonly idempotent: boolean
  readonly partitioner: ReturnType<ICustomPartitioner> | undefined
  /** Left out if topics may not be created. */
  readonly autoCreate: ((topic: string) => Promise<void>) | undefined
}

/** A transaction stays with the producer that began it, and must not connect another. */
export interface Begun {
  readonly producer: Producer
  readonly native: OpenTransaction
}

/** kafkajs would have used up its retries on these. */
const WAITED_IN_VAIN: readonly ErrorCode[] = ['SEND_TIMED_OUT', 'SEND_OUTCOME_UNKNOWN', 'TOPIC_NOT_FOUND']

type Layouts = ReadonlyMap<string, PartitionMetadata[]>

/** Takes calls to a `Producer`, each topic's in their order, though some must wait for the topic or its partitions. */
export class Sends {
  readonly #setup: SendSetup
  /** Topics that have been seen to exist. */
  readonly #known = new Set<string>()
  readonly #lookups = new Map<string, Promise<PartitionMetadata[]>>()
  /** For each topic, the last call that has yet to reach the producer. These never reject. */
  readonly #waiting = new Map<string, Promise<unknown>>()

  constructor(setup: SendSetup) {
    this.#setup = setup
  }

  /** Resolves when the calls so far have reached the producer, or failed. */
  async handedOver(): Promise<void> {
    await Promise.all(this.#waiting.values())
  }

  async send(batch: ProducerBatch, transaction?: Begun): Promise<RecordMetadata[]> {
    const { link, idempotent, partitioner } = this.#setup
    const { topicMessages = [], acks } = batch
    checkMessages(topicMessages)
    const options = toSendOptions(batch, idempotent)
    const target = transaction?.native ?? link.ready
    const direct =
      !partitioner && topicMessages.every(({ topic }) => this.#known.has(topic) && !this.#waiting.has(topic))
    try {
      const results = await (direct && target
        ? target.send(this.#records(topicMessages), options)
        : this.#inTurn(topicMessages, options, transaction))
      return acks === 0 ? [] : toRecordMetadata(results)
    } catch (thrown) {
      throw this.#failure(thrown)
    }
  }

  async #inTurn(given: TopicMessages[], options: SendOptions | undefined, transaction?: Begun): Promise<SendResult[]> {
    // Callers refill their arrays without waiting.
    const topicMessages = given.map(({ topic, messages }) => ({ topic, messages: [...messages] }))
    const topics = [...new Set(topicMessages.map(({ topic }) => topic))]
    const earlier = topics.flatMap((topic) => this.#waiting.get(topic) ?? [])
    const connected = transaction ? Promise.resolve(transaction.producer) : this.#setup.link.connect()
    const layouts = Promise.all(topics.map(async (topic) => [topic, await this.#lookUp(topic, connected)] as const))
    const handedOver = Promise.allSettled([connected, layouts, ...earlier]).then(async () => {
      const target = transaction?.native ?? (await connected)
      // In an object, so that the next call does not wait for the brokers.
      return { results: target.send(this.#records(topicMessages, new Map(await layouts)), options) }
    })
    const leave = (): void => {
      for (const topic of topics) if (this.#waiting.get(topic) === turn) this.#waiting.delete(topic)
    }
    const turn = handedOver.then(leave, leave)
    for (const topic of topics) this.#waiting.set(topic, turn)
    return (await handedOver).results
  }

  #lookUp(topic: string, connected: Promise<Producer>): Promise<PartitionMetadata[]> {
    const lookup =
      this.#lookups.get(topic) ?? this.#describe(topic, connected).finally(() => this.#lookups.delete(topic))
    this.#lookups.set(topic, lookup)
    return lookup
  }

  async #describe(topic: string, connected: Promise<Producer>): Promise<PartitionMetadata[]> {
    const { autoCreate } = this.#setup
    const producer = await connected
    const partitions = await producer.partitions(topic).catch(async (error: OdradekError) => {
      if (error.code !== 'TOPIC_NOT_FOUND' || !autoCreate) throw error
      await autoCreate(topic)
      return producer.partitions(topic)
    })
    this.#known.add(topic)
    return partitions.map(toPartitionMetadata)
  }

  #records(topicMessages: readonly TopicMessages[], layouts?: Layouts): NativeRecord[] {
    const { partitioner } = this.#setup
    const records: NativeRecord[] = []
    for (const { topic, messages } of topicMessages) {
      const partitionMetadata = layouts?.get(topic) as PartitionMetadata[]
      for (const message of messages) {
        const partition = partitioner ? partitioner({ topic, partitionMetadata, message }) : message.partition
        records.push(toRecord(topic, message, partition))
      }
    }
    return records
  }

  #failure(thrown: unknown): Error {
    const error = translate(thrown)
    if (!(thrown instanceof OdradekError)) return error
    if (thrown.code === 'TOPIC_NOT_FOUND') this.#known.delete(thrown.topic ?? '')
    if (!WAITED_IN_VAIN.includes(thrown.code)) return error
    const { retry } = this.#setup
    const last = { retryCount: retry.retries, retryTime: retryTimeMs(retry, retry.retries) }
    return new KafkaJSNumberOfRetriesExceeded(error, last)
  }
}
