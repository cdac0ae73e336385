import { isThenable } from '../async.ts'
import { OdradekError } from '../errors.ts'
import type { ConsumerRecord, Slicer } from '../protocol/records/index.ts'
import { describe } from './dead-letter.ts'
import { type Deserializer, slicers } from './deserializers.ts'
import { recordMessage } from './failures.ts'
import type { AnyRecord, CommonOptions } from './types.ts'

/** Each record as the application will see it, or the error that took its place. */
export type Converted = AnyRecord | OdradekError

/** The failure of an async deserializer. Unlike a synchronous throw, it may pass, so it is worth another attempt. */
export class Rejection extends OdradekError {}

/** Applies the deserializers: during decoding where they allow it, else to records of bytes. */
export class RecordDeserializer {
  /** Records of bytes are what the application gets. */
  readonly plain: boolean
  /** Set if no deserializer needs a `Buffer` of its own. */
  readonly inPlace: { key: Slicer | undefined; value: Slicer | undefined } | undefined
  readonly #key: Deserializer<unknown> | undefined
  readonly #value: Deserializer<unknown> | undefined

  constructor({ key, value }: NonNullable<CommonOptions['deserializers']> = {}) {
    this.#key = key
    this.#value = value
    if ([key, value].every((each) => each === undefined || slicers.has(each))) {
      this.inPlace = { key: key && slicers.get(key), value: value && slicers.get(value) }
    }
    this.plain = this.inPlace !== undefined && !this.inPlace.key && !this.inPlace.value
  }

  /** As `convert`, but if a deserializer is async this gives undefined, and `later` gets the records. */
  convertOr(raw: readonly ConsumerRecord[], later: (converted: Converted[]) => void): Converted[] | undefined {
    const converted = this.convert(raw)
    if (Array.isArray(converted)) return converted
    void converted.then(later)
    return undefined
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
      const context = { topic, headers }
      let part: 'key' | 'value' = 'key'
      try {
        if (this.#key && record.key !== null) copy.key = this.#key(record.key, context)
        if (isThenable(copy.key)) pending.push(awaitPart(converted, index, record, copy, part))
        part = 'value'
        if (this.#value && record.value !== null) copy.value = this.#value(record.value, context)
        if (isThenable(copy.value)) pending.push(awaitPart(converted, index, record, copy, part))
      } catch (cause) {
        converted[index] = failure(OdradekError, record, part, cause)
      }
    }
    return pending.length > 0 ? Promise.all(pending).then(() => converted) : converted
  }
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
