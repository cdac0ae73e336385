import { KafkaJSProtocolError } from '../errors.ts'
import { translate } from '../failures.ts'

/**
 * kafkajs takes lists where `Admin` takes one thing. This tries them all, and gives the brokers' refusals. Any other
 * error is thrown, once every call has ended.
 */
export async function refusalsOf<Item>(
  items: readonly Item[],
  work: (item: Item) => Promise<unknown>,
): Promise<{ item: Item; error: KafkaJSProtocolError }[]> {
  const outcomes = await Promise.allSettled(items.map(async (item) => work(item)))
  return outcomes.flatMap((outcome, index) => {
    if (outcome.status === 'fulfilled') return []
    const error = translate(outcome.reason)
    if (!(error instanceof KafkaJSProtocolError)) throw error
    return { item: items[index] as Item, error }
  })
}
