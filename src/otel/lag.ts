import { type Attributes, type Meter, type ObservableResult, ValueType } from '@opentelemetry/api'
import { Alarm, deferred } from '../async.ts'
import type { Consumer } from '../consumer/consumer.ts'
import type { PartitionLag } from '../fetch/index.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import { destination } from './attributes.ts'

/** A collection waits for its slowest gauge, so an outage of Kafka would hold up all the application's metrics. */
const PATIENCE_MS = 2000

/**
 * Gives a function that ends the observing. The SDK goes on exporting a gauge's last value, so a partition that has
 * left is set to zero: otherwise a sum over the members would count its old lag for ever.
 */
export function observeLag(
  meter: Meter,
  client: Attributes,
  consumer: Pick<Consumer, 'lag' | 'assignment'>,
): () => void {
  const gauge = meter.createObservableGauge('odradek.lag', {
    unit: '{message}',
    valueType: ValueType.INT,
    description: 'Offsets between what is done and the end of each owned partition.',
  })
  const reported = new Map<string, TopicPartition>()
  let asking: Promise<PartitionLag[]> | undefined
  let ended = false

  async function ask(): Promise<PartitionLag[]> {
    // The consumer warns of an outage itself.
    asking ??= consumer
      .lag()
      .catch(() => [])
      .finally(() => (asking = undefined))
    const late = deferred<PartitionLag[]>()
    const alarm = new Alarm(() => late.resolve([]))
    alarm.by(performance.now() + PATIENCE_MS)
    return Promise.race([asking, late.promise]).finally(() => alarm.clear())
  }

  async function observe(result: ObservableResult): Promise<void> {
    // Asking would also connect a consumer that the application has not started.
    const lags = ended || consumer.assignment().length === 0 ? [] : await ask()
    for (const each of lags) {
      result.observe(each.lag, { ...client, ...destination(each) })
      reported.set(partitionKey(each), each)
    }
    const owned = new Set(ended ? [] : consumer.assignment().map(partitionKey))
    for (const [key, each] of reported) {
      if (owned.has(key)) continue
      result.observe(0, { ...client, ...destination(each) })
      reported.delete(key)
    }
    if (ended) gauge.removeCallback(observe)
  }

  gauge.addCallback(observe)
  return () => {
    ended = true
    if (reported.size === 0) gauge.removeCallback(observe)
  }
}
