import { setTimeout as sleep } from 'node:timers/promises'
import type { Kafka, Place } from '../support/kafka/index.ts'
import { nameOf } from './application.ts'
import type { Written } from './history.ts'
import type { Random } from './random.ts'

const KEYS = 60
const PATIENCE = { 'request.timeout.ms': 3000, 'delivery.timeout.ms': 10_000, 'max.block.ms': 10_000 }

/** Writes numbered records with the Java producer, and remembers what became of them. */
export class Writer {
  readonly acknowledged: Written[] = []
  readonly aborted: number[] = []
  readonly #kafka: Kafka
  readonly #topic: string
  readonly #partitions: number
  readonly #random: Random
  #nextId = 0

  constructor(kafka: Kafka, topic: string, partitions: number, random: Random) {
    this.#kafka = kafka
    this.#topic = topic
    this.#partitions = partitions
    this.#random = random
  }

  /** Plain and transactional writes run side by side, so that their batches interleave. */
  async writeWhile(goOn: () => boolean): Promise<void> {
    const loop = async (write: () => Promise<void>, pauseMs: number) => {
      while (goOn()) {
        // A write that fails may or may not be in the log. The Java consumer settles that at the end.
        await write().catch(() => {})
        await sleep(pauseMs)
      }
    }
    let transactions = 0
    await Promise.all([loop(() => this.#plain(), 300), loop(() => this.#transaction(transactions++ % 2 === 0), 600)])
  }

  async #plain(): Promise<void> {
    const records = this.#draw()
    const compression = this.#random.pick(['none', 'gzip', 'snappy', 'lz4'])
    this.#acknowledge(records, await this.#kafka.produce(this.#topic, records, { compression, config: PATIENCE }))
  }

  async #transaction(aborts: boolean): Promise<void> {
    const records = this.#draw()
    const transaction = this.#kafka.transaction({ config: { ...PATIENCE, 'transaction.timeout.ms': 15_000 } })
    const places = await transaction.produce(this.#topic, records).catch(() => undefined)
    await sleep(this.#random.int(0, 500))
    if (aborts || !places) {
      this.aborted.push(...records.map(({ id }) => id))
      return transaction.abort()
    }
    await transaction.commit()
    this.#acknowledge(records, places)
  }

  #draw() {
    return Array.from({ length: this.#random.int(20, 200) }, () => {
      const id = this.#nextId++
      const key = this.#random.int(0, KEYS - 1)
      return { id, key: `key-${key}`, value: `${id} `.padEnd(100, '.'), partition: key % this.#partitions }
    })
  }

  #acknowledge(records: { id: number; key: string }[], places: Place[]): void {
    for (const [index, { partition, offset }] of places.entries()) {
      const { id, key } = records[index]!
      this.acknowledged.push({ id, key, partition: nameOf({ topic: this.#topic, partition }), offset: Number(offset) })
    }
  }
}
