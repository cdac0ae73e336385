// What the `feature` setting of an entry adds to a consumer.
import { json } from '../../dist/index.js'

export const features = {
  'async-deserializer': () => ({ options: { deserializers: { value: async (bytes) => bytes } } }),
  'dead-letters': (job) => ({ options: { deadLetterTopic: job.deadLetterTopic } }),
  async schema() {
    const { z } = await import('zod')
    const event = z.object({ id: z.number(), type: z.string(), user: z.string(), at: z.number(), note: z.string() })
    return { options: { deserializers: { value: json(event) } } }
  },
  /** Every span is recorded, and then dropped in place of being exported. */
  async otel() {
    const { context } = await import('@opentelemetry/api')
    const { AsyncLocalStorageContextManager } = await import('@opentelemetry/context-async-hooks')
    const { BasicTracerProvider } = await import('@opentelemetry/sdk-trace-base')
    const { instrument } = await import('../../dist/otel/index.js')
    context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
    return { attach: (consumer) => instrument(consumer, { tracerProvider: new BasicTracerProvider() }) }
  },
}
