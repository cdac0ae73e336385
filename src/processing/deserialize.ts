import { isThenable } from '../async.ts'
import { OdradekError } from '../errors.ts'
import type { ConsumerRecord, Slicer } from '../protocol/records/index.ts'
import { describe, original } from './dead-letter.ts'
import { slicers } from './deserializers.ts'
import { recordMessage } from './failures.ts'
import type { AnyRecord, CommonOptions, RetryTopic, TopicDeserializers } from './types.ts'

/** Each record as the application will see it, or the error that took its place. */
export type Converted = AnyRecord | OdradekError

/** The failure of an async deserializer. Unlike a synchronous throw, it may pass, so it is worth another attempt. */
export class Rejection extends OdradekError {}

type Pair = NonNullable<CommonOptions['deserializers']>

export interface InPlace {
  key: Slicer | undefined
  value: Slicer | undefined
}

/** Applies the deserializers: during decoding where they allow it, else to records of bytes. */
export class RecordDeserializer {
  /** Records of bytes are what the application gets, from every topic. */
  readonly plain: boolean
  readonly #common: Pair
  readonly #byTopic = new Map<string, Pair>()
  readonly #retryTopics: Set<string>

  constructor(
    { key, value, topics = {} }: Pair & { topics?: TopicDeserializers } = {},
    retryTopics: readonly RetryTopic[] = [],
  ) {
    this.#common = { key, value }
    for (const [topic, own] of Object.entries(topics)) {
      if (own !== 'original') this.#byTopic.set(topic, { key: own.key ?? key, value: own.value ?? value })
    }
    this.#retryTopics = new Set(retryTopics.map(({ topic }) => topic))
    this.plain = [this.#common, ...this.#byTopic.values()]
      .map(inPlaceOf)
      .every((each) => each && !each.key && !each.value)
  }

  /** Set if none of the topic's deserializers needs a `Buffer` of its own. */
  inPlace(topic: string): InPlace | undefined {
    return this.#retryTopics.has(topic) ? undefined : inPlaceOf(this.#byTopic.get(topic) ?? this.#common)
  }

  /** Keeps the order, and leaves `raw` as it is. Async deserializers run side by side. Never throws or rejects. */
  convert(raw: readonly ConsumerRecord[]): Converted[] | Promise<Converted[]> {
    const converted: Converted[] = []
    const pending: Promise<unknown>[] = []
    for (const record of raw) {
      const { topic, partition, offset, timestamp, timestampType, headers } = record
      const copy: AnyRecord = {
        topic,
        partition,
        offset,
        timestamp,
        timestampType,
        key: record.key,
        value: record.value,
        headers,
      }
      const index = converted.push(copy) - 1
      const context = { topic: this.#retryTopics.has(topic) ? original(record).topic : topic, headers }
      const { key, value } = this.#byTopic.get(context.topic) ?? this.#common
      let part: 'key' | 'value' = 'key'
      try {
        if (key && record.key !== null) copy.key = key(record.key, context)
        if (isThenable(copy.key)) pending.push(awaitPart(converted, index, record, copy, part))
        part = 'value'
        if (value && record.value !== null) copy.value = value(record.value, context)
        if (isThenable(copy.value)) pending.push(awaitPart(converted, index, record, copy, part))
      } catch (cause) {
        converted[index] = failure(OdradekError, record, part, cause)
      }
    }
    return pending.length > 0 ? Promise.all(pending).then(() => converted) : converted
  }
}

function inPlaceOf({ key, value }: Pair): InPlace | undefined {
  if ([key, value].some((each) => each !== undefined && !slicers.has(each))) return undefined
  return { key: key && slicers.get(key), value: value && slicers.get(value) }
}

async function awaitPart(
  converted: Converted[],
  index: number,
  raw: ConsumerRecord,
  copy: AnyRecord,
  part: 'key' | 'value',
): Promise<void> {
  try {
    copy[part] = await copy[part]
  } catch (cause) {
    // A synchronous throw of the other part stands.
    if (converted[index] === copy) converted[index] = failure(Rejection, raw, part, cause)
  }
}

function failure(Kind: typeof OdradekError, record: ConsumerRecord, part: string, cause: unknown): OdradekError {
  // A wrong option is no fault of the record, and must not be skipped or dead-lettered with it.
  if (cause instanceof OdradekError && cause.code === 'INVALID_OPTION') return cause
  const { topic, partition, offset } = record
  const message = recordMessage(record, `has a ${part} that cannot be deserialized: ${describe(cause)}`)
  return new Kind('DESERIALIZATION_FAILED', message, { topic, partition, offset, cause })
}
