import { setTimeout } from 'node:timers/promises'
import { Consumer, string } from 'odradek'

const PATIENCE_MS = 45_000

export interface TeamOptions {
  brokers: string
  topic: string
  groupId: string
  groupProtocol: 'classic' | 'consumer'
  autoCommit?: boolean
}

export interface Delivery {
  member: string
  partition: number
  key: string | null
  value: string | null
}

/** The consumers of one group, by name, and what they were given. */
export class Team {
  /** In the order in which they were handled, over all members. */
  readonly deliveries: Delivery[] = []
  readonly #options: TeamOptions
  readonly #members = new Map<string, { consumer: Consumer<string, string>; reading: Promise<void> }>()
  readonly #joined = new Set<string>()
  readonly #failures: unknown[] = []

  constructor(options: TeamOptions) {
    this.#options = options
  }

  join(name: string): void {
    const { topic, ...options } = this.#options
    const consumer = new Consumer({
      ...options,
      clientId: name,
      topics: [topic],
      deserializers: { key: string(), value: string() },
      // Classic members hear of a rebalance through heartbeats, which are 3 s apart by default.
      ...(options.groupProtocol === 'classic' && { heartbeatIntervalMs: 100 }),
    })
    consumer.on('assigned', () => this.#joined.add(name))
    const read = async (): Promise<void> => {
      for await (const { partition, key, value } of consumer)
        this.deliveries.push({ member: name, partition, key, value })
    }
    this.#members.set(name, { consumer, reading: read().catch((error: unknown) => void this.#failures.push(error)) })
  }

  async leave(name: string): Promise<void> {
    const member = this.#members.get(name)
    member?.consumer.stop()
    await member?.reading
    this.#members.delete(name)
    this.#joined.delete(name)
  }

  /** Rejects if a member has failed. */
  async close(): Promise<void> {
    await Promise.all(Array.from(this.#members.keys(), (name) => this.leave(name)))
    if (this.#failures.length > 0) throw this.#failures.shift()
  }

  /** Each member's partitions. */
  get shares(): Map<string, number[]> {
    const partitionsOf = (consumer: Consumer<string, string>): number[] =>
      consumer
        .assignment()
        .map(({ partition }) => partition)
        .sort((a, b) => a - b)
    return new Map(Array.from(this.#members, ([name, { consumer }]) => [name, partitionsOf(consumer)]))
  }

  /** Waits until every member has joined, no partition has two owners, and the shares have these sizes, largest first. */
  async sharing(sizes: readonly number[]): Promise<void> {
    await this.#until(`shares of ${sizes.join(', ')} partitions`, () => {
      const shares = [...this.shares.values()].sort((a, b) => b.length - a.length)
      const disjoint = new Set(shares.flat()).size === shares.flat().length
      return this.#joined.size === sizes.length && disjoint && shares.every(({ length }, i) => length === sizes[i])
    })
  }

  async received(count: number): Promise<void> {
    await this.#until(`${count} records`, () => this.deliveries.length >= count)
  }

  async #until(what: string, condition: () => boolean): Promise<void> {
    const deadline = performance.now() + PATIENCE_MS
    while (!condition()) {
      if (this.#failures.length > 0) throw this.#failures.shift()
      if (performance.now() > deadline) {
        const state = `${this.deliveries.length} records and shares ${JSON.stringify([...this.shares])}`
        throw new Error(`Group ${this.#options.groupId} should have had ${what}, but has ${state}`)
      }
      await setTimeout(10)
    }
  }
}
