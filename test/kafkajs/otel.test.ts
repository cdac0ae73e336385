import adapter from 'odradek/kafkajs'
import { instrument } from 'odradek/otel'
import { startCluster } from 'odradek/testing'
import { expect, test } from 'vitest'
import { producerOf, startSdk, traced } from '../otel/sdk.ts'
import { waitFor } from '../support/index.ts'
import { Rig } from './harness.ts'

test("instrument() follows the adapter's consumer from run to run, until it is disabled", async () => {
  const cluster = await startCluster()
  const rig = new Rig(adapter, cluster.brokers)
  cluster.createTopic(rig.topic)
  const sdk = startSdk()
  try {
    const consumer = await rig.subscribed()
    const instrumentation = instrument(consumer, sdk.providers)
    expect(() => instrument(consumer, sdk.providers)).toThrow(/already instrumented/)
    for (const n of [0, 1, 2]) {
      let handled = false
      await consumer.run({ eachMessage: async () => void (handled = true) })
      if (n === 2) instrumentation.disable()
      cluster.produce(rig.topic, [traced(n)])
      await waitFor(() => handled)
      if (n === 1) expect((await sdk.points('odradek.lag')).map(({ value }) => value)).toEqual([0])
      await consumer.stop()
    }
    const producers = sdk.spans().map((span) => span.parentSpanContext?.spanId ?? span.links[0]?.context.spanId)
    expect(producers).toEqual([0, 1].map((n) => producerOf(n).spanId))
  } finally {
    await rig.close()
    await cluster.close()
  }
})
