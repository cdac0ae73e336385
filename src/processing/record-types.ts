// The type of a record when each topic has its own deserializers.
import type { ConsumerRecord } from '../protocol/records/index.ts'
import type { Retried } from './dead-letter.ts'
import type { Deserializer } from './deserializers.ts'

/** What the deserializer of that part gives, or `Otherwise` if the topic has none of its own. */
export type Deserialized<Own, Part extends 'key' | 'value', Otherwise> =
  Own extends Record<Part, Deserializer<infer T>> ? Awaited<T> : Otherwise

/** One member for each topic of `Topics`. A record of a retry topic shows its types once it has gone through `original`. */
export type TopicRecord<K, V, Topics> = {
  [Name in keyof Topics & string]: { topic: Name } & (Topics[Name] extends 'original'
    ? ConsumerRecord<unknown, unknown> & Retried
    : ConsumerRecord<Deserialized<Topics[Name], 'key', K>, Deserialized<Topics[Name], 'value', V>>)
}[keyof Topics & string]

/** Checking `topic` narrows it. */
export type RecordOf<K, V, Topics = {}> = [keyof Topics] extends [never]
  ? ConsumerRecord<K, V>
  : TopicRecord<K, V, Topics>
