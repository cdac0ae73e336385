// A service that reads in one of the ways there are, and tells the history what it sees.
import { Writable } from 'node:stream'
import {
  Consumer,
  type ConsumerOptions,
  type ConsumerRecord,
  type FailureOutcome,
  type Fill,
  OdradekError,
  type Ordering,
  type TopicPartition,
} from '../../src/index.ts'
import type { Excuse, Happening } from './history.ts'
import type { Random } from './random.ts'

export const MODES = ['iterate', 'batches', 'poll', 'eachRecord', 'eachBatch', 'key', 'unordered', 'pipe'] as const
export type Mode = (typeof MODES)[number]
const LOOPS: Mode[] = ['iterate', 'batches', 'poll']
const OUTAGE_CODES = ['BROKERS_UNREACHABLE', 'DEAD_LETTER_FAILED']
const ORDERINGS: Partial<Record<Mode, Ordering>> = { key: 'key', unordered: 'none', pipe: 'none' }

export interface Plan {
  mode: Mode
  options: ConsumerOptions<Buffer, number>
  fill: Fill
  concurrency: number
  /** A handler awaits with this probability, for up to `workMs`. */
  awaitChance: number
  workMs: number
  /** Under `run`, a call throws with this probability. */
  throwChance: number
  /** What `onFailure` answers. */
  outcome: FailureOutcome
  /** One record in this many cannot be deserialized. 0 for none. */
  poisonEvery: number
  asyncDeserializer: boolean
  /** The longest that a hook takes. Left out, there are no hooks. */
  hookMs?: number
}

export interface Surroundings {
  random: Random
  tell(happening: Happening): void
  sleep(ms: number): Promise<void>
  /** Whether injected faults may have kept a first connection or a dead letter from the cluster. */
  unreachable(): boolean
}

type Numbered = ConsumerRecord<Buffer, number>

export const nameOf = ({ topic, partition }: TopicPartition): string => `${topic}-${partition}`

class Planted extends Error {}

export class Application {
  readonly consumer: Consumer<Buffer, number>
  /** Once set, handlers no longer throw or hang. */
  behaves = false
  /** The next handler takes this long. */
  hangMs = 0
  /** The next loop body leaves its loop. */
  breaks = false
  #pollCutShort = false
  readonly #plan: Plan
  readonly #around: Surroundings

  constructor(plan: Plan, around: Surroundings) {
    const { tell, random, sleep } = around
    const { hookMs } = plan
    this.#plan = plan
    this.#around = around
    const hook = hookMs === undefined ? undefined : () => sleep(random.int(0, hookMs))
    const commitsDonePrefix = plan.options.autoCommit === false && !LOOPS.includes(plan.mode)
    const consumer = new Consumer<Buffer, number>({
      ...plan.options,
      deserializers: {
        value: plan.asyncDeserializer
          ? (bytes) => this.#maybeAwait(5).then(() => this.#parse(bytes))
          : (bytes) => this.#parse(bytes),
      },
      onAssigned: hook,
      onRevoked: commitsDonePrefix ? () => this.#commit().then(hook) : hook,
      onLost: hook,
      onFailure: (error, record) => {
        if (!(error.cause instanceof Planted)) return 'stop'
        // It counts as done only when the broker has it.
        if (plan.outcome === 'deadLetter') return 'deadLetter'
        if (error.code === 'HANDLER_FAILED' && plan.outcome === 'stop') {
          this.#excuse('record failed')
          return 'stop'
        }
        tell({ type: 'skipped', partition: nameOf(record), offset: Number(record.offset) })
        return 'skip'
      },
      logger: {
        warn: (text) => tell({ type: 'note', text }),
        error: (text) => {
          tell({ type: 'note', text })
          if (text.includes('DEAD_LETTER_FAILED')) this.#excuse('record failed')
        },
      },
    })
    this.consumer = consumer
    tell({ type: 'started', ordering: ORDERINGS[plan.mode] ?? 'partition', plan: JSON.stringify(plan) })
    for (const type of ['assigned', 'revoked', 'lost'] as const) {
      consumer.on(type, ({ partitions }) => tell({ type, partitions: partitions.map(nameOf) }))
    }
    consumer.on('request', ({ api, error }) => api === 'OffsetCommit' && error && tell({ type: 'commit in doubt' }))
    consumer.on('warning', ({ code }) => {
      if (code === 'COMMIT_FAILED') this.#excuse('commit failed')
      if (code === 'CLOSE_TIMED_OUT' || code === 'MAX_PROCESSING_EXCEEDED') this.#excuse('deadline')
    })
  }

  /** Reads until the consumer has closed. */
  async run(): Promise<void> {
    const { consumer } = this
    const { tell, unreachable } = this.#around
    let error: { code: string; message: string } | undefined
    consumer.connect().then(
      () => tell({ type: 'connected' }),
      // The read ends with the same error.
      () => {},
    )
    try {
      await this.#read()
    } catch (thrown) {
      const { code, message, cause } = thrown as OdradekError
      const explained = cause instanceof Planted || (OUTAGE_CODES.includes(code) && unreachable())
      if (!explained) error = { code, message }
    }
    await consumer.close()
    tell({ type: 'closed', bufferedBytes: consumer.stats().bufferedBytes, error })
  }

  /** Unlike `stop`, it neither waits for the last poll nor counts it as done. */
  close(): void {
    this.#pollCutShort = this.#plan.mode === 'poll'
    if (this.#pollCutShort) this.#excuse('last poll')
    void this.consumer.close()
  }

  /** Under key order, a pause can leave records undone below others that are done. */
  pause(partitions?: TopicPartition[]): void {
    if (this.#plan.mode === 'key') this.#excuse('paused')
    this.consumer.pause(partitions)
  }

  async #read(): Promise<void> {
    const { consumer } = this
    const { mode, fill, concurrency } = this.#plan
    const retry = { attempts: 3, backoffMs: 20 }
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
      case 'eachBatch':
        return consumer.run({ eachBatch: ({ records }) => this.#handle(records, true), concurrency, retry, ...fill })
      case 'pipe':
        return consumer.pipeTo(this.#sink())
      default: {
        const eachRecord = (record: Numbered) => this.#handle([record], true)
        return consumer.run({ eachRecord, concurrency, retry, ordering: ORDERINGS[mode] })
      }
    }
  }

  /** A record is the stream's from the call of `write`, however long it then waits in the buffer. */
  #sink(): Writable {
    const sink = new Writable({
      objectMode: true,
      highWaterMark: this.#plan.concurrency,
      write: (record, _encoding, done) => void Promise.resolve(this.#work([record], false)).then(() => done(), done),
    })
    const write = sink.write.bind(sink)
    return Object.assign(sink, {
      write: (record: Numbered, done: () => void) => {
        this.#tellOf('begin', [record])
        return write(record, done)
      },
    })
  }

  /** False to leave the loop. */
  async #body(records: Numbered[]): Promise<boolean> {
    if (records.length === 0) return true
    if (!this.breaks) {
      await this.#handle(records)
      return true
    }
    // Nothing is done, so nothing may be committed for these.
    this.#tellOf('begin', records)
    this.#tellOf('threw', records)
    return false
  }

  #handle(records: Numbered[], mayThrow = false): Promise<void> | undefined {
    this.#tellOf('begin', records)
    return this.#work(records, mayThrow)
  }

  /** Synchronous where it can be, since the consumer has a path of its own for that. */
  #work(records: Numbered[], mayThrow: boolean): Promise<void> | undefined {
    const { random, sleep } = this.#around
    const { awaitChance, workMs, throwChance, options } = this.#plan
    const finish = () => {
      const throws = mayThrow && !this.behaves && random.chance(throwChance)
      this.#tellOf(throws ? 'threw' : 'done', records)
      if (throws) throw new Planted('a passing failure')
      return options.autoCommit === false ? this.#commit(records) : undefined
    }
    const hangMs = this.behaves ? 0 : this.hangMs
    this.hangMs = 0
    return hangMs > 0 || random.chance(awaitChance) ? sleep(hangMs || random.int(0, workMs)).then(finish) : finish()
  }

  async #commit(records?: Numbered[]): Promise<void> {
    try {
      await this.consumer.commit(records)
    } catch (error) {
      const refused =
        error instanceof OdradekError && ['COMMIT_FAILED', 'PARTITION_NOT_OWNED', 'CLOSED'].includes(error.code)
      if (!refused) throw error
      this.#around.tell({ type: 'note', text: `commit(): ${error.message}` })
      this.#excuse(this.#pollCutShort ? 'last poll' : 'commit failed')
    }
  }

  #tellOf(type: 'begin' | 'done' | 'threw', records: Numbered[]): void {
    for (const partition of new Set(records.map(nameOf))) {
      const own = records.filter((record) => nameOf(record) === partition)
      const seen = own.map(({ offset, value }) => ({ offset: Number(offset), id: value ?? -1 }))
      this.#around.tell({ type, partition, records: seen })
    }
  }

  #parse(bytes: Buffer): number {
    const id = Number.parseInt(bytes.toString('latin1'), 10)
    if (id > 0 && id % this.#plan.poisonEvery === 0) throw new Planted('a poison record')
    return id
  }

  async #maybeAwait(ms: number): Promise<void> {
    const { random, sleep } = this.#around
    if (random.chance(0.1)) await sleep(random.int(0, ms))
  }

  #excuse(excuse: Excuse): void {
    this.#around.tell({ type: 'excuse', excuse })
  }
}
