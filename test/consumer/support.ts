import { Consumer, type ConsumerOptions, type OdradekError, string } from 'odradek'
import { startCluster } from 'odradek/testing'
import { onTestFinished } from 'vitest'
import { waitFor } from '../support/kafka/wait.ts'

export { deferred } from '../../src/async.ts'
export { waitFor }

export const P0 = { topic: 'orders', partition: 0 }
export const P1 = { topic: 'orders', partition: 1 }
export const PROTOCOLS = ['classic', 'consumer'] as const

export const range = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => from + index)
export const offsetsOf = (records: readonly { offset: bigint }[]) => records.map(({ offset }) => Number(offset))
export const coded = (code: OdradekError['code'], more = {}) => ({ name: 'OdradekError', code, ...more })
export const turn = () => new Promise((resolve) => setImmediate(resolve))
export const never = () => new Promise<never>(() => {})

export function fail(message = 'boom'): never {
  throw new Error(message)
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = []
  for await (const item of items) all.push(item)
  return all
}

/** Polls until there are exactly `count` records. The last poll's are in hand. */
export async function take<K, V>(consumer: Consumer<K, V>, count: number) {
  const records = await consumer.poll(Infinity, { maxRecords: count })
  while (records.length < count)
    records.push(...(await consumer.poll(Infinity, { maxRecords: count - records.length })))
  return records
}

/** Lets `count` more such events go by: how a test gives a wrong delivery or commit its chance without sleeping. */
export function after<K, V>(consumer: Consumer<K, V>, name: 'heartbeat' | 'fetch', count = 3): Promise<void> {
  return new Promise((resolve) => {
    const off = consumer.on(name, () => {
      if (--count > 0) return
      off()
      resolve()
    })
  })
}

/** A consumer with short intervals that the end of the test closes. It collects its warnings. */
export function open<K = string, V = string>(options: ConsumerOptions<K, V>) {
  const consumer = new Consumer<K, V>({
    heartbeatIntervalMs: 20,
    metadataMaxAgeMs: 50,
    fetch: { maxWaitMs: 20 },
    logger: { warn() {}, error() {} },
    deserializers: { key: string(), value: string() } as ConsumerOptions<K, V>['deserializers'],
    ...options,
  })
  const warnings: OdradekError[] = []
  consumer.on('warning', (warning) => warnings.push(warning))
  onTestFinished(() => consumer.close())
  return Object.assign(consumer, { warnings })
}

type Options<K, V> = Partial<ConsumerOptions<K, V>>

/** A cluster with the topic "orders". Each partition starts with `records` records, whose values are their offsets. */
export async function setUp({ partitions = 1, records = 0, brokers = 1 } = {}) {
  const cluster = await startCluster({ brokers, consumerHeartbeatIntervalMs: 20 })
  onTestFinished(() => cluster.close())
  cluster.createTopic('orders', { partitions })

  function add(count: number, { partition = 0, topic = 'orders', keys = 0, bytes = 0 } = {}) {
    const end = Number(cluster.describeTopic(topic).partitions[partition]?.endOffset)
    const made = range(end, end + count).map((n) => {
      return { partition, key: keys ? `k${n % keys}` : null, value: String(n).padEnd(bytes) }
    })
    cluster.produce(topic, made)
  }
  if (records > 0) for (const partition of range(0, partitions)) add(records, { partition })

  const bare = <K = string, V = string>(options: Options<K, V> = {}) => open({ brokers: cluster.brokers, ...options })
  return {
    cluster,
    add,
    /** With neither topics nor a group. */
    bare,
    reader: <K = string, V = string>(options: Options<K, V> = {}) => bare({ topics: 'orders', ...options }),
    member: <K = string, V = string>(options: Options<K, V> = {}) =>
      bare({ topics: 'orders', groupId: 'billing', ...options }),
    committed: () => cluster.committed('billing').map(({ offset }) => Number(offset)),
    members: () => cluster.describeGroup('billing').members,
    /** Counts requests from now on. */
    count(api: Parameters<typeof cluster.intercept>[0]) {
      const counter = { calls: 0 }
      cluster.intercept(api, () => {
        counter.calls++
      })
      return counter
    },
  }
}
