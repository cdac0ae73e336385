import { encodeBatch } from '../../src/protocol.ts'
import type { Transaction } from '../../src/testing/index.ts'
import { nameOf, type Written } from '../chaos/history.ts'
import type { Stage } from './stage.ts'

/** Roughly what a record's objects take beside its bytes, and what a fetched batch's do. */
const RECORD_BYTES = 256
const BATCH_BYTES = 2048

/** Writes numbered records straight to the logs, some in transactions that stay open for a while. */
export class Writer {
  readonly written: Written[] = []
  readonly aborted: number[] = []
  /** The most that one batch takes in memory, once decoded. */
  batchBytes = 0
  /** Only partition 0 gets records. */
  othersQuiet = false
  readonly #open: { transaction: Transaction; records: Written[] }[] = []
  readonly #eras = new Map<string, number>()
  readonly #stage: Stage
  #hidden: Written[] = []
  #nextId = 1

  constructor(stage: Stage) {
    this.#stage = stage
  }

  step(): void {
    const { random, scenario } = this.#stage
    const topics = Object.keys(scenario.topics)
    if (topics.length === 0) return
    const topic = random.pick(topics)
    const count = scenario.hotKey && random.chance(0.1) ? 200 : random.pick([1, 5, 15, 40])
    if (!scenario.transactions || random.chance(0.4)) return void this.write(topic, count)
    if (this.#open.length === 0 || random.chance(0.3)) {
      this.#open.push({ transaction: this.#stage.cluster.beginTransaction(), records: [] })
    }
    const { transaction, records } = random.pick(this.#open)
    records.push(...this.#produce(topic, count, transaction))
    if (random.chance(0.6)) this.#endOldest()
  }

  write(topic: string, count: number, partition?: number): Written[] {
    const records = this.#produce(topic, count, this.#stage.cluster, partition)
    this.#acknowledge(records)
    return records
  }

  /** One batch that is small on the wire, and large once inflated. */
  writeCompressible(topic: string, partition: number, count: number): void {
    const records = this.#draw(count, partition)
    const inputs = records.map(({ key, value }) => ({
      key: key === null ? null : Buffer.from(key),
      value: Buffer.from(value),
    }))
    const first = this.#stage.cluster.appendRaw(topic, partition, encodeBatch({ compression: 'gzip', records: inputs }))
    this.#noteBatch(count)
    this.#acknowledge(records.map((record, index) => this.#placed(record, topic, partition, first + BigInt(index))))
  }

  writeToEveryPartition(): void {
    const { scenario, cluster } = this.#stage
    for (const topic of Object.keys(scenario.topics)) {
      for (const { partition } of cluster.describeTopic(topic).partitions) {
        while (this.#nextId % scenario.poisonEvery === 0) this.#nextId++
        this.write(topic, 1, partition)
      }
    }
  }

  endTransactions(): void {
    while (this.#open.length > 0) this.#endOldest()
  }

  /** What follows in this partition may have the offsets of earlier records. */
  cut(partition: string): void {
    this.#eras.set(partition, (this.#eras.get(partition) ?? 0) + 1)
  }

  #endOldest(): void {
    const { transaction, records } = this.#open.shift()!
    const commits = this.#stage.random.chance(0.5)
    transaction[commits ? 'commit' : 'abort']()
    if (!commits) this.aborted.push(...records.map(({ id }) => id))
    this.#acknowledge(commits ? records : [])
  }

  #acknowledge(records: Written[]): void {
    const { world } = this.#stage
    const open = this.#open.flatMap((each) => each.records)
    this.written.push(...records)
    this.#hidden = [...this.#hidden, ...records].filter((record) => {
      const hidden = open.some(({ partition, offset }) => partition === record.partition && offset < record.offset)
      if (!hidden) record.visibleAt = world.now
      return hidden
    })
  }

  #produce(topic: string, count: number, to: Pick<Transaction, 'produce'>, partition?: number): Written[] {
    const { random, scenario } = this.#stage
    const records = this.#draw(count, partition ?? (this.othersQuiet ? 0 : undefined))
    const batchRecords = random.pick([1, 4, 100])
    const plain = records.map(({ key, value, partition }) => ({ key, value, partition }))
    const places = to.produce(topic, plain, { batchRecords, compression: scenario.compression })
    this.#noteBatch(Math.min(count, batchRecords, Math.ceil(16_384 / scenario.valueBytes)))
    return places.map((place, index) => this.#placed(records[index]!, topic, place.partition, place.offset))
  }

  #draw(count: number, partition: number | undefined) {
    const { random, scenario } = this.#stage
    return Array.from({ length: count }, () => {
      const id = this.#nextId++
      const key = random.chance(0.1) ? null : `key-${scenario.hotKey && random.chance(0.5) ? 0 : random.int(0, 9)}`
      return { id, key, value: `${id} `.padEnd(scenario.valueBytes, '.'), partition }
    })
  }

  #placed({ id, key }: Pick<Written, 'id' | 'key'>, topic: string, index: number, offset: bigint): Written {
    const partition = nameOf({ topic, partition: index })
    return { id, key, partition, offset: Number(offset), at: this.#stage.world.now, era: this.#eras.get(partition) }
  }

  #noteBatch(records: number): void {
    const bytes = BATCH_BYTES + records * (RECORD_BYTES + this.#stage.scenario.valueBytes)
    this.batchBytes = Math.max(this.batchBytes, bytes)
  }
}
