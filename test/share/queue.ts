import { once } from 'node:events'
import { type OdradekError, ShareConsumer, type ShareConsumerOptions, type ShareRunOptions } from 'odradek'
import { onTestFinished } from 'vitest'
import { unique, waitFor } from '../support/index.ts'
import type { Config, TopicOptions } from '../support/kafka/client.ts'
import type { Kafka } from '../support/kafka/index.ts'

export const silent = { warn() {}, error() {} }
export const upTo = (count: number) => Array.from({ length: count }, (_, n) => n)
export const sorted = (numbers: number[]) => numbers.toSorted((a, b) => a - b)
/** A handler's work. */
export const work = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms))

/** A topic of `count` numbered records, and a share group of the same name that starts at its beginning. */
export async function createQueue(kafka: Kafka, count: number, config: Config = {}, topic: TopicOptions = {}) {
  const name = unique('share')
  await Promise.all([
    kafka.createTopic(name, topic),
    kafka.setGroupConfig(name, { 'share.auto.offset.reset': 'earliest', ...config }),
  ])
  if (count > 0) await kafka.fill(name, { count })

  function member<V = Buffer>(options: Partial<ShareConsumerOptions<Buffer, V>> = {}) {
    const defaults = { brokers: kafka.brokers, groupId: name, topics: name, logger: silent, closeTimeoutMs: 5000 }
    const consumer = new ShareConsumer<Buffer, V>({ ...defaults, ...options })
    onTestFinished(() => consumer.close())
    const warnings: OdradekError[] = []
    consumer.on('warning', (warning) => warnings.push(warning))
    /** Offset and delivery count of each call of the handler. */
    const seen: [number, number][] = []
    function run(handler: ShareRunOptions<Buffer, V>['eachRecord'] = () => {}, concurrency = 1) {
      return consumer.run({
        concurrency,
        eachRecord: (record, context) => {
          seen.push([Number(record.offset), record.deliveryCount])
          return handler(record, context)
        },
      })
    }
    const confirmed = (total: number) =>
      waitFor(
        () => consumer.stats().accepted + consumer.stats().rejected >= total,
        () => `${total} records: ${JSON.stringify([consumer.stats(), consumer.health(), warnings])}`,
      )
    return { consumer, warnings, seen, run, confirmed, offsets: () => seen.map(([offset]) => offset) }
  }

  /** Uses up one delivery of each of the first `total` records. */
  async function deliverOnce(total: number): Promise<void> {
    const { consumer, seen, run } = member({ closeTimeoutMs: 0 })
    void run((_, { signal }) => once(signal, 'abort'), total)
    await waitFor(() => seen.length === total)
    await consumer.close()
  }

  /** By Apache's tool. */
  async function lag(): Promise<number> {
    const output = await kafka.tool('consumer.group.ShareGroupCommand', ['--describe', '--group', name])
    const rows = output.split('\n').filter((line) => line.startsWith(name))
    if (rows.length === 0) throw new Error(`No partition is listed in: ${output}`)
    return rows.reduce((sum, row) => sum + Number(row.trim().split(/\s+/).at(-1)), 0)
  }
  return { name, member, deliverOnce, lag }
}
