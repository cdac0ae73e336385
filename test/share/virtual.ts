// A share group in the test broker, under fake timers.
import { ShareConsumer } from 'odradek'
import { startCluster } from 'odradek/testing'
import { onTestFinished, vi } from 'vitest'

export const pass = (ms: number) => vi.advanceTimersByTimeAsync(ms)

/** Gives the time that has passed. */
export async function passUntil(done: () => unknown, limitMs = 60_000): Promise<number> {
  let ms = 0
  for (; !done(); ms += 50) {
    if (ms >= limitMs) throw new Error(`Waited ${limitMs} ms for ${String(done)}`)
    await pass(50)
  }
  return ms
}

/** The topic "jobs" holds `count` numbered records for the group "g". The topic "dead" is empty. */
export async function virtualQueue(count: number, config = {}) {
  vi.useFakeTimers()
  const kafka = await startCluster({ listen: false, consumerHeartbeatIntervalMs: 2000 })
  const consumers: ShareConsumer[] = []
  onTestFinished(async () => {
    const closed = Promise.all(consumers.map((each) => each.close()))
    await passUntil(() => consumers.every((each) => /^(closed|[A-Z_]+:)/.test(each.health().reason)))
    await Promise.all([pass(2000), closed])
    await kafka.close()
    vi.useRealTimers()
  })
  kafka.createTopic('jobs')
  kafka.createTopic('dead')
  kafka.configureGroup('g', { 'share.auto.offset.reset': 'earliest', ...config })
  if (count > 0)
    kafka.produce(
      'jobs',
      Array.from({ length: count }, (_, n) => String(n)),
    )

  function member(options = {}) {
    const { brokers, socketFactory } = kafka
    const logger = { warn() {}, error() {} }
    const consumer = new ShareConsumer({ brokers, socketFactory, logger, groupId: 'g', topics: 'jobs', ...options })
    consumers.push(consumer)
    const warnings = []
    consumer.on('warning', (warning) => warnings.push(warning))
    const accepted = (total: number, limitMs?: number) => passUntil(() => consumer.stats().accepted >= total, limitMs)
    return { consumer, warnings, accepted }
  }
  const deadLetters = () => kafka.read('dead').map(({ value }) => Number(String(value)))
  return { kafka, member, deadLetters }
}
