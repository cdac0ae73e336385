import type { Consumer } from '../../consumer/consumer.ts'
import type { ConsumerPort } from '../../consumer/port.ts'
import { EVENTS } from '../event-names.ts'
import type { ConsumerEventMap } from '../event-types.ts'
import type { Events } from '../events.ts'

/** kafkajs reports a fetch even when it has nothing to fetch, and health checks take those as a sign of life. */
export function relayFetches(
  consumer: Consumer,
  { cluster, lifecycle }: ConsumerPort,
  events: Events<ConsumerEventMap>,
  maxWaitMs: number,
): void {
  const report = (id: number, duration: number): void => {
    // kafkajs declares a number, and gives a string.
    const nodeId = String(id) as unknown as number
    events.emit(EVENTS.FETCH_START, { nodeId })
    events.emit(EVENTS.FETCH, { numberOfBatches: 0, duration, nodeId })
  }
  const reportIfIdle = (): void => {
    if (!events.has(EVENTS.FETCH) && !events.has(EVENTS.FETCH_START)) return
    if (consumer.paused().length < consumer.assignment().length) return
    for (const { nodeId } of cluster.metadata.brokers()) report(nodeId, maxWaitMs)
  }
  let timer: NodeJS.Timeout | undefined
  consumer.on('fetch', ({ nodeId, durationMs }) => report(nodeId, Math.round(durationMs)))
  consumer.on('assigned', () => {
    if (!lifecycle.stopping) timer ??= setInterval(reportIfIdle, maxWaitMs)
  })
  lifecycle.on('stop', () => clearInterval(timer))
}
