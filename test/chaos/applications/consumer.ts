import { Writable } from 'node:stream'
import {
  Consumer,
  type ConsumerRecord,
  OdradekError,
  type RunContext,
  type TopicPartition,
} from '../../../src/index.ts'
import { nameOf } from '../history.ts'
import { observe, sample } from './observe.ts'
import { type Application, BY_RECORD, LOOPS, type Plan, type Surroundings } from './plan.ts'
import type { Given, Work } from './work.ts'

type Input = ConsumerRecord<Buffer, number>

const PUT_BACK_MS = 50

export class ConsumerApplication implements Application {
  readonly #consumer: Consumer<Buffer, number>
  readonly #plan: Plan
  readonly #around: Surroundings
  readonly #work: Work
  #pollCutShort = false

  constructor(plan: Plan, around: Surroundings, work: Work) {
    const { random, sleep } = around
    const { hookMs, options, mode } = plan
    this.#plan = plan
    this.#around = around
    this.#work = work
    const hook = hookMs === undefined ? undefined : () => sleep(random.int(0, hookMs))
    const commitsDonePrefix = options.autoCommit === false && !LOOPS.includes(mode)
    this.#consumer = new Consumer<Buffer, number>({
      ...options,
      deserializers: { value: work.deserialize },
      onAssigned: hook,
      onRevoked: commitsDonePrefix ? () => this.#commit().then(hook) : hook,
      onLost: hook,
      onFailure: work.onFailure,
      logger: work.logger,
    })
    observe((name, listener) => this.#consumer.on(name, listener), around, work)
    this.#consumer.on('failure', ({ error, outcome }) => {
      if (outcome !== 'deadLetter' || !plan.writes?.exactlyOnce) return
      around.tell({ type: 'set aside', partition: nameOf(error as TopicPartition), offset: Number(error.offset) })
    })
  }

  async run(): Promise<void> {
    const consumer = this.#consumer
    const { tell } = this.#around
    // If it fails, the read ends with the same error.
    consumer.connect().then(
      () => tell({ type: 'connected' }),
      () => {},
    )
    const error = await this.#read().then(
      () => undefined,
      (thrown) => this.#work.unexplained(thrown),
    )
    await consumer.close()
    tell({ type: 'closed', bufferedBytes: consumer.stats().bufferedBytes, error })
  }

  stop(): void {
    this.#around.tell({ type: 'stopping' })
    this.#consumer.stop()
  }

  close(): void {
    this.#pollCutShort = this.#plan.mode === 'poll'
    if (this.#pollCutShort) this.#work.excuse('last poll')
    this.#around.tell({ type: 'stopping' })
    void this.#consumer.close()
  }

  assignment(): TopicPartition[] {
    return this.#consumer.assignment()
  }

  sample(): void {
    const consumer = this.#consumer
    const positions = Object.fromEntries(
      consumer.assignment().map((each) => [nameOf(each), Number(consumer.position(each) ?? -1)]),
    )
    sample(consumer, { paused: consumer.paused().map(nameOf), positions }, this.#around)
  }

  pause(partitions?: TopicPartition[]): () => void {
    this.#consumer.pause(partitions)
    return () => this.#consumer.resume(partitions)
  }

  seek(partition: TopicPartition, target: bigint | 'earliest' | Date, offset: number): boolean {
    try {
      this.#consumer.seek({ ...partition, offset: target })
    } catch (error) {
      if (error instanceof OdradekError && ['PARTITION_NOT_OWNED', 'CLOSED'].includes(error.code)) return false
      throw error
    }
    const how = typeof target !== 'bigint' ? 'landmark' : target > offset ? 'past' : 'offset'
    const byRecord = this.#plan.mode in BY_RECORD
    this.#around.tell({ type: 'sought', partition: nameOf(partition), offset, how, byRecord })
    return true
  }

  async #read(): Promise<void> {
    const consumer = this.#consumer
    const { mode, fill, concurrency, attempts, writes } = this.#plan
    const retry = { attempts, backoffMs: 20 }
    const common = { retry, ...(writes?.exactlyOnce && { exactlyOnce: true }) }
    switch (mode) {
      case 'iterate':
        for await (const record of consumer) if (!(await this.#body([record]))) break
        return
      case 'batches':
        for await (const { records } of consumer.batches(fill)) if (!(await this.#body(records))) break
        return
      case 'poll':
        while (!consumer.isClosed && (await this.#body(await consumer.poll(300, fill))));
        return
      case 'pipe':
        return consumer.pipeTo(this.#sink())
      case 'eachBatch':
        return consumer.run({
          eachBatch: ({ records }, context) => this.#handle(records, context),
          concurrency,
          ...common,
          ...fill,
        })
      case 'eachPoll':
        return consumer.run({ eachPoll: (records, context) => this.#handle(records, context), ...common, ...fill })
      default: {
        const eachRecord = (record: Input, context: RunContext) => this.#handle([record], context)
        return consumer.run({ eachRecord, concurrency, ordering: BY_RECORD[mode], ...common })
      }
    }
  }

  /** A record is the stream's from the call of `write`, however long it then waits in the buffer. */
  #sink(): Writable {
    const queue: Given[] = []
    const sink = new Writable({
      objectMode: true,
      highWaterMark: this.#plan.concurrency,
      write: (record, _encoding, done) => {
        void Promise.resolve(this.#perform(queue.shift()!, [record], false)).then(() => done(), done)
      },
    })
    const write = sink.write.bind(sink)
    return Object.assign(sink, {
      write: (record: Input, done: () => void) => {
        queue.push(this.#work.begin([record]))
        return write(record, done)
      },
    })
  }

  /** False to leave the loop. */
  async #body(records: Input[]): Promise<boolean> {
    const work = this.#work
    if (records.length === 0) {
      const { dozeMs } = work
      work.dozeMs = 0
      if (dozeMs > 0) await this.#around.sleep(dozeMs)
      return true
    }
    if (!work.breaks) {
      await this.#handle(records)
      return true
    }
    // Nothing is done, so nothing may be committed for these.
    work.tell('threw', work.begin(records))
    this.#around.tell({ type: 'stopping' })
    return false
  }

  #handle(records: Input[], context?: RunContext): Promise<void> | undefined {
    const { topic, partition, offset } = records[0]!
    const { writes, options } = this.#plan
    if (writes) {
      for (const { key, value } of records)
        context?.send({ topic: writes.topic, key, value: `${value} ${options.clientId}` })
    }
    const given = this.#work.begin(records)
    if (!this.#work.putsBack || given.size > 1 || !this.seek({ topic, partition }, offset, Number(offset))) {
      return this.#perform(given, records, context !== undefined)
    }
    // The way to wait for something downstream that kafkajs programs use.
    void this.#around.sleep(PUT_BACK_MS).then(this.pause([{ topic, partition }]))
    this.#work.tell('threw', given)
    return undefined
  }

  #perform(given: Given, records: Input[], mayThrow: boolean): Promise<void> | undefined {
    const commits = this.#plan.options.autoCommit === false
    return this.#work.perform(given, mayThrow, commits ? () => this.#commit(records) : undefined)
  }

  async #commit(records?: Input[]): Promise<void> {
    try {
      await this.#consumer.commit(records)
    } catch (error) {
      const refused =
        error instanceof OdradekError && ['COMMIT_FAILED', 'PARTITION_NOT_OWNED', 'CLOSED'].includes(error.code)
      if (!refused && this.#work.unexplained(error)) throw error
      this.#around.tell({ type: 'note', text: `commit(): ${(error as Error).message}` })
      this.#work.excuse(this.#pollCutShort ? 'last poll' : 'commit failed')
    }
  }
}
