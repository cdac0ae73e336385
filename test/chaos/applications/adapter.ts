import type { Consumer, TopicPartition } from '../../../src/index.ts'
import {
  type Consumer as AdapterConsumer,
  type EachBatchPayload,
  Kafka,
  type KafkaMessage,
  logLevel,
} from '../../../src/kafkajs/index.ts'
import { nameOf } from '../history.ts'
import { observe, sample } from './observe.ts'
import type { Application, Plan, Surroundings } from './plan.ts'
import type { Work } from './work.ts'

/** A kafkajs program. kafkajs has no events for ownership, so those come from the diagnostics channels. */
export class AdapterApplication implements Application {
  readonly #consumer: AdapterConsumer
  readonly #plan: Plan
  readonly #around: Surroundings
  readonly #work: Work
  readonly #owned = new Map<string, TopicPartition>()
  /** A seek that comes during a rebalance is kept for the assignment that ends it. */
  readonly #seeks = new Map<string, number>()
  /** What the channels name as the consumer. */
  #source: Consumer | undefined
  #running = false
  #end: (error?: unknown) => void = () => {}

  constructor(plan: Plan, around: Surroundings, work: Work) {
    const { brokers, socketFactory, ...options } = plan.options
    this.#plan = plan
    this.#around = around
    this.#work = work
    const kafka = new Kafka({
      brokers: String(brokers).split(','),
      clientId: options.clientId,
      requestTimeout: options.requestTimeoutMs,
      socketFactory:
        socketFactory &&
        (({ host, port, onConnect }) => {
          onConnect()
          return socketFactory({ host, port, tls: undefined }) as never
        }),
      logLevel: logLevel.WARN,
      logCreator:
        () =>
        ({ level, log }) =>
          work.logger[level === logLevel.ERROR && /Crash/.test(log.message) ? 'error' : 'warn'](log.message),
    })
    this.#consumer = kafka.consumer({
      groupId: options.groupId!,
      sessionTimeout: options.sessionTimeoutMs,
      heartbeatInterval: options.heartbeatIntervalMs,
      rebalanceTimeout: options.maxProcessingMs,
      metadataMaxAge: options.metadataMaxAgeMs,
      rackId: options.rack,
      minBytes: options.fetch?.minBytes,
      maxWaitTimeInMs: options.fetch?.maxWaitMs,
      maxBytesPerPartition: options.fetch?.maxPartitionBytes,
      // A crash ends the process, as a fatal error does.
      retry: { retries: 1000, initialRetryTime: 20, maxRetryTime: 1000, restartOnFailure: async () => false },
    })
    const on = (name: string, listener: (event: any) => unknown) => {
      around.listen(`odradek:${name}`, ({ consumer, event }) => {
        if (name === 'assigned') this.#source = consumer
        listener(event)
      })
    }
    observe(on, around, work)
    on('assigned', ({ partitions }) =>
      partitions.forEach((each: TopicPartition) => this.#owned.set(nameOf(each), each)),
    )
    on('assigned', ({ assignment }) => {
      for (const partition of assignment.map(nameOf)) {
        const offset = this.#seeks.get(partition)
        if (offset !== undefined) around.tell({ type: 'sought', partition, offset, how: 'kept', byRecord: false })
      }
      this.#seeks.clear()
    })
    for (const name of ['revoked', 'lost']) {
      on(name, ({ partitions }) => partitions.forEach((each: TopicPartition) => this.#owned.delete(nameOf(each))))
    }
  }

  async run(): Promise<void> {
    const consumer = this.#consumer
    const ended = new Promise((resolve) => (this.#end = resolve))
    consumer.on(consumer.events.CRASH, ({ payload }) => this.#end(payload.error))
    let ending = false
    this.#start(() => ending).catch((error) => ending || this.#end(error))
    const thrown = await ended
    ending = true
    this.#running = false
    await consumer.disconnect()
    const error = thrown === undefined ? undefined : this.#work.unexplained(thrown)
    this.#around.tell({ type: 'closed', bufferedBytes: this.#source?.stats().bufferedBytes ?? 0, error })
  }

  stop(): void {
    this.#around.tell({ type: 'stopping' })
    this.#end()
  }

  close(): void {
    this.stop()
  }

  assignment(): TopicPartition[] {
    return [...this.#owned.values()]
  }

  sample(): void {
    const paused = this.#consumer
      .paused()
      .flatMap(({ topic, partitions }) => partitions.map((partition) => nameOf({ topic, partition })))
    if (this.#source) sample(this.#source, { paused }, this.#around)
  }

  pause(partitions = this.assignment()): () => void {
    const choices = partitions.map(({ topic, partition }) => ({ topic, partitions: [partition] }))
    if (!this.#running) return () => {}
    this.#consumer.pause(choices)
    return () => this.#running && this.#consumer.resume(choices)
  }

  seek(partition: TopicPartition, target: bigint | 'earliest' | Date, offset: number): boolean {
    // kafkajs keeps a seek for a partition that is yet to come, and has none by time or past the end.
    if (!this.#running || !this.#owned.has(nameOf(partition)) || target !== BigInt(offset)) return false
    this.#seeks.set(nameOf(partition), offset)
    this.#consumer.seek({ ...partition, offset: String(target) })
    this.#around.tell({ type: 'sought', partition: nameOf(partition), offset, how: 'offset', byRecord: false })
    return true
  }

  async #start(ending: () => boolean): Promise<void> {
    const consumer = this.#consumer
    const { mode, concurrency, options } = this.#plan
    const topics = [options.topics ?? []].flat()
    await consumer.connect()
    if (!ending()) await consumer.subscribe({ topics, fromBeginning: options.from !== 'latest' })
    if (ending()) return
    await consumer.run({
      partitionsConsumedConcurrently: concurrency,
      ...(mode === 'eachBatch'
        ? { eachBatch: (payload) => this.#eachBatch(payload) }
        : { eachMessage: async ({ topic, partition, message }) => this.#handle({ topic, partition }, message) }),
    })
    this.#running = !ending()
    if (this.#running) this.#around.tell({ type: 'connected' })
  }

  /** The loop that kafkajs's manual gives. */
  async #eachBatch({ batch, resolveOffset, isRunning, isStale }: EachBatchPayload): Promise<void> {
    const { topic, partition } = batch
    for (const message of batch.messages) {
      if (!isRunning() || isStale()) return
      const { offset } = message
      await this.#handle({ topic, partition }, message)
      resolveOffset(offset)
    }
  }

  #handle(partition: TopicPartition, message: KafkaMessage): Promise<void> | undefined {
    const record = { ...partition, offset: BigInt(message.offset), value: Number.parseInt(String(message.value), 10) }
    if (this.#plan.edits) message.offset = String(record.offset + 1000n)
    return this.#work.perform(this.#work.begin([record]), true)
  }
}
