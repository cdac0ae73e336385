// One group on real Kafka: its topics, steady traffic, its members of any client, and a ledger of what they read.
import { setTimeout as sleep } from 'node:timers/promises'
import { Consumer } from 'odradek'
import type { TestContext } from 'vitest'
import { partitionKey } from '../../src/partitions.ts'
import { unique, waitFor } from '../support/index.ts'
import type { Kafka } from '../support/kafka/index.ts'

export interface Peer {
  /** Also its client id. */
  name: string
  stop(): Promise<unknown>
}

export interface Ours extends Peer {
  consumer: Consumer
  /** `assigned a-0 a-1` and the like, with topics under their short names. Empty changes are left out. */
  changes: string[]
  assignors: string[]
  warnings: string[]
  read: string[]
  /** Resolves when `run` ends, with its error if it has one. */
  ended: Promise<unknown>
  held(): string[]
}

export class Fleet {
  readonly kafka: Kafka
  readonly groupId = unique('group')
  readonly members = new Set<Peer>()
  /** How often each record was handled, by `topic-partition@offset`. */
  readonly handled = new Map<string, number>()
  /** Partitions that one of our members was given while another still had them. */
  readonly shared: string[] = []
  readonly #prefix = `${unique('t')}.`
  readonly #partitions = new Map<string, number>()
  readonly #produced: string[] = []
  readonly #owners = new Map<string, string>()
  #traffic: Promise<void> | undefined
  #flowing = false
  #names = 0

  constructor(kafka: Kafka, { onTestFinished }: TestContext) {
    this.kafka = kafka
    onTestFinished(async () => {
      await this.#stopTraffic()
      await Promise.allSettled([...this.members].map((member) => member.stop()))
    })
  }

  topic(short: string) {
    return this.#prefix + short
  }

  short(text: string) {
    return text.replaceAll(this.#prefix, '')
  }

  nextName(kind: string) {
    return `${kind}${++this.#names}`
  }

  async create(topics: Record<string, number>) {
    for (const [short, partitions] of Object.entries(topics)) {
      if (this.#partitions.has(short)) await this.kafka.addPartitions(this.topic(short), partitions)
      else await this.kafka.createTopic(this.topic(short), { partitions })
      this.#partitions.set(short, partitions)
    }
  }

  /** One record to every partition. */
  async produce() {
    for (const [short, count] of this.#partitions) {
      const records = Array.from({ length: count }, (_, partition) => ({ partition, value: 'x' }))
      for (const { partition, offset } of await this.kafka.produce(this.topic(short), records)) {
        this.#produced.push(`${short}-${partition}@${offset}`)
      }
    }
  }

  startTraffic() {
    this.#flowing = true
    this.#traffic = (async () => {
      while (this.#flowing) await Promise.all([this.produce(), sleep(150)])
    })()
  }

  async #stopTraffic() {
    this.#flowing = false
    await this.#traffic
  }

  record(topic: string, partition: number | string, offset: bigint | string) {
    const key = `${this.short(topic)}-${partition}@${offset}`
    this.handled.set(key, (this.handled.get(key) ?? 0) + 1)
    return key
  }

  /** Ends the traffic and waits until every record has been handled. Gives those handled more than once. */
  async drain() {
    await this.#stopTraffic()
    await this.produce()
    await this.#allHandled()
    return [...this.handled].filter(([, times]) => times > 1).map(([key]) => key)
  }

  /** Runs `action` with no record on its way. */
  async whileQuiet(action: () => Promise<unknown>) {
    const wasFlowing = this.#flowing
    await this.#stopTraffic()
    if (wasFlowing) await this.#allHandled()
    await action()
    if (wasFlowing) this.startTraffic()
  }

  async #allHandled() {
    const missing = () => this.#produced.filter((key) => !this.handled.has(key))
    await waitFor(
      () => missing().length === 0,
      () => `the records ${missing().slice(0, 10).join(' ')}`,
    )
  }

  /** Starts one of ours. `topics` are short names. */
  start({ topics = [...this.#partitions.keys()], handle, beforeRelease, ...options }: Record<string, any> = {}): Ours {
    const name = this.nextName('odradek')
    const changes: string[] = []
    const note = (change: string) => async (partitions) => {
      const keys = partitions.map((partition) => this.short(partitionKey(partition)))
      if (keys.length > 0) changes.push([change, ...keys].join(' '))
      if (change === 'revoked') await beforeRelease?.()
      for (const key of keys) {
        if (change === 'assigned' && this.#owners.has(key)) this.shared.push(key)
        if (change === 'assigned') this.#owners.set(key, name)
        else if (this.#owners.get(key) === name) this.#owners.delete(key)
      }
    }
    const consumer = new Consumer({
      brokers: this.kafka.brokers,
      groupId: this.groupId,
      clientId: name,
      topics: topics.map((topic) => (typeof topic === 'string' ? this.topic(topic) : topic)),
      onAssigned: note('assigned'),
      onRevoked: note('revoked'),
      onLost: note('lost'),
      logger: { debug() {}, info() {}, warn() {}, error() {} },
      ...options,
    })
    const eachRecord = async (record) => {
      await handle?.(record, consumer)
      member.read.push(this.record(record.topic, record.partition, record.offset))
    }
    const member: Ours = {
      name,
      consumer,
      changes,
      assignors: [],
      warnings: [],
      read: [],
      ended: consumer.run({ eachRecord }).catch((error) => error),
      held: () =>
        consumer
          .assignment()
          .map((partition) => this.short(partitionKey(partition)))
          .sort(),
      stop: async () => {
        this.members.delete(member)
        await consumer.close()
      },
    }
    consumer.on('assigned', ({ assignor }) => member.assignors.push(assignor))
    consumer.on('warning', ({ code }) => member.warnings.push(code))
    this.members.add(member)
    return member
  }

  /**
   * Waits until Kafka shows a stable group of the running members, in which each has some partitions, every
   * partition of `topics` has exactly one owner, and ours hold what Kafka says they do.
   */
  async settled(topics = [...this.#partitions.keys()]) {
    const all = topics.flatMap((topic) =>
      Array.from({ length: this.#partitions.get(topic)! }, (_, i) => `${topic}-${i}`),
    )
    let seen
    const check = async () => {
      await sleep(100)
      const { state, members, ...group } = await this.kafka
        .describeGroup(this.groupId)
        .catch(() => ({ state: '', members: [] }))
      const keysOf = ({ assignment }) => assignment.map((partition) => this.short(partitionKey(partition))).sort()
      const shares: Record<string, string[]> = Object.fromEntries(
        members.map((member) => [member.clientId, keysOf(member)]),
      )
      seen = { ...group, state, shares }
      const agrees = (member) => {
        const share = shares[member.name]
        return share?.length > 0 && (!member.held || String(member.held()) === String(share))
      }
      const complete = String(Object.values(shares).flat().sort()) === String(all.sort())
      return (
        /^stable$/i.test(state) && members.length === this.members.size && complete && [...this.members].every(agrees)
      )
    }
    await waitFor(check, () => `the group to settle. It is ${JSON.stringify(seen)}`)
    return seen as { type: string; assignor: string; shares: Record<string, string[]> }
  }
}
