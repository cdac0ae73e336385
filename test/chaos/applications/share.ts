import { ShareConsumer, type TopicPartition } from '../../../src/index.ts'
import { nameOf } from '../history.ts'
import { sample } from './observe.ts'
import type { Application, Plan, Surroundings } from './plan.ts'
import type { Work } from './work.ts'

export class ShareApplication implements Application {
  readonly #consumer: ShareConsumer<Buffer, number>
  readonly #plan: Plan
  readonly #around: Surroundings
  readonly #work: Work

  constructor(plan: Plan, around: Surroundings, work: Work) {
    const { brokers, socketFactory, clientId, groupId = '', topics, deadLetterTopic, rack } = plan.options
    const { requestTimeoutMs, metadataMaxAgeMs, maxProcessingMs, closeTimeoutMs, maxBufferedBytes } = plan.options
    this.#plan = plan
    this.#around = around
    this.#work = work
    this.#consumer = new ShareConsumer<Buffer, number>({
      ...{ brokers, socketFactory, clientId, groupId, topics, deadLetterTopic, rack },
      ...{ requestTimeoutMs, metadataMaxAgeMs, maxProcessingMs, closeTimeoutMs, maxBufferedBytes },
      deserializers: { value: work.deserialize },
      onFailure: work.onFailure,
      logger: work.logger,
    })
    this.#consumer.on('warning', (warning) => {
      if (warning.code !== 'DELIVERY_LIMIT_REACHED') return
      around.tell({ type: 'skipped', partition: nameOf(warning as TopicPartition), offset: Number(warning.offset) })
    })
  }

  async run(): Promise<void> {
    const consumer = this.#consumer
    const error = await this.#read().then(
      () => undefined,
      (thrown) => this.#work.unexplained(thrown),
    )
    await consumer.close()
    this.#around.tell({ type: 'closed', bufferedBytes: consumer.stats().bufferedBytes, error })
  }

  stop(): void {
    this.#around.tell({ type: 'stopping' })
    this.#consumer.stop()
  }

  close(): void {
    this.#around.tell({ type: 'stopping' })
    void this.#consumer.close()
  }

  assignment(): TopicPartition[] {
    return this.#consumer.assignment()
  }

  sample(): void {
    sample(this.#consumer, { paused: [] }, this.#around)
  }

  async #read(): Promise<void> {
    const work = this.#work
    const { mode, concurrency } = this.#plan
    if (mode !== 'iterate') {
      return this.#consumer.run({ concurrency, eachRecord: (record) => work.perform(work.begin([record]), true) })
    }
    for await (const record of this.#consumer) {
      const given = work.begin([record])
      if (work.breaks) return work.tell('threw', given)
      await work.perform(given, false)
    }
  }
}
