import type { Transaction } from '../../src/testing/index.ts'
import { nameOf } from '../chaos/application.ts'
import type { Written } from '../chaos/history.ts'
import type { Stage } from './member.ts'

/** Writes numbered records straight to the logs, some in transactions that stay open for a while. */
export class Writer {
  readonly written: Written[] = []
  readonly aborted: number[] = []
  readonly #open: { transaction: Transaction; records: Written[] }[] = []
  readonly #stage: Stage
  #nextId = 1

  constructor(stage: Stage) {
    this.#stage = stage
  }

  step(): void {
    const { random, scenario, cluster } = this.#stage
    const topic = random.pick(Object.keys(scenario.topics))
    const count = random.pick([1, 5, 15, 40])
    if (!scenario.transactions || random.chance(0.4)) return void this.written.push(...this.#write(topic, count))
    if (this.#open.length === 0 || random.chance(0.3)) {
      this.#open.push({ transaction: cluster.beginTransaction(), records: [] })
    }
    const { transaction, records } = random.pick(this.#open)
    records.push(...this.#write(topic, count, transaction))
    if (random.chance(0.6)) this.#endOldest()
  }

  finish(): void {
    while (this.#open.length > 0) this.#endOldest()
    // A service that commits the records it gets can only reach the end if there is a record there.
    if (this.#stage.scenario.manualCommits) this.writeToEveryPartition()
  }

  writeToEveryPartition(): void {
    const { scenario, cluster } = this.#stage
    for (const topic of Object.keys(scenario.topics)) {
      for (const { partition } of cluster.describeTopic(topic).partitions) {
        while (this.#nextId % scenario.poisonEvery === 0) this.#nextId++
        this.written.push(...this.#write(topic, 1, cluster, partition))
      }
    }
  }

  #endOldest(): void {
    const { transaction, records } = this.#open.shift()!
    if (this.#stage.random.chance(0.5)) {
      transaction.commit()
      this.written.push(...records)
    } else {
      transaction.abort()
      this.aborted.push(...records.map(({ id }) => id))
    }
  }

  #write(topic: string, count: number, to: Pick<Transaction, 'produce'> = this.#stage.cluster, partition?: number) {
    const { random, scenario, world } = this.#stage
    const ids = Array.from({ length: count }, () => this.#nextId++)
    const records = ids.map((id) => {
      const key = random.chance(0.1) ? null : `key-${random.int(0, 9)}`
      return { key, value: `${id} `.padEnd(scenario.valueBytes, '.'), partition }
    })
    return to.produce(topic, records, { batchRecords: random.pick([1, 4, 100]) }).map((place, index): Written => {
      const where = { partition: nameOf({ topic, ...place }), offset: Number(place.offset) }
      return { ...where, id: ids[index]!, key: records[index]!.key, at: world.now }
    })
  }
}
