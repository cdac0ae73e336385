// From a record as the application gives it to one that the core can take.
import { isDate, isUint8Array } from 'node:util/types'
import { isThenable } from '../async.ts'
import { anObject, integer, MAX_INT32, must } from '../client/checks.ts'
import { topicName } from '../client/topics.ts'
import { invalidOption, messageOf, OdradekError, quote } from '../errors.ts'
import type { Bytes, HeaderInput } from '../protocol/records/record-encoder.ts'
import { copyOf, type RawRecord } from './core/index.ts'
import { kindOf, type Serializer } from './serializers.ts'
import type { ProducerRecord, Serializers } from './types.ts'

type Field = 'key' | 'value'
type Given = ProducerRecord<unknown, unknown>

const partitionNumber = integer(0, MAX_INT32)
const timestampNumber = must('a valid Date, or whole milliseconds since 1970', isTimestamp)
const headerValue = must('a string, a Buffer or null', (value) => value === null || isPayload(value))
const headerKey = must('a string', (value) => typeof value === 'string')

let checkedTopic: string | undefined

function isPayload(value: unknown): value is string | Uint8Array {
  // Under Jest, a Buffer is not an instance of the test's own Uint8Array.
  return typeof value === 'string' || value instanceof Uint8Array || isUint8Array(value)
}

function isTimestamp(value: unknown): boolean {
  return Number.isSafeInteger(value) && (value as number) >= 0
}

/**
 * Checks and serializes. `index` names a record of an array in errors. The result may refer to the caller's buffers,
 * unless it is a promise, which it is only if a serializer gave one.
 */
export function prepare<K, V>(
  record: ProducerRecord<K, V>,
  serializers: Serializers<K, V> | undefined,
  index?: number,
): RawRecord | Promise<RawRecord> {
  if (typeof record !== 'object' || record === null) anObject(record, nameOf(index))
  const { topic, partition, key, value, headers, timestamp } = record
  if (topic !== checkedTopic || topic === undefined) {
    topicName(topic, `${nameOf(index)}.topic`)
    checkedTopic = topic
  }
  if (value === undefined) throw missingValue(record, index)
  if (partition !== undefined && (typeof partition !== 'number' || partition !== (partition | 0) || partition < 0)) {
    partitionNumber(partition, `${nameOf(index)}.partition`)
  }
  const raw = {
    topic,
    partition,
    key: key as Bytes,
    value: value as Bytes,
    headers: headers == null ? undefined : prepareHeaders(headers, index),
    timestamp: timestamp === undefined ? undefined : prepareTimestamp(timestamp, index),
  }
  if (serializers) return serialize(raw, serializers as Serializers<unknown, unknown>)
  if (key != null && !isPayload(key)) throw needsSerializer(topic, 'key', key)
  if (value !== null && !isPayload(value)) throw needsSerializer(topic, 'value', value)
  return raw
}

function nameOf(index: number | undefined): string {
  return index === undefined ? 'record' : `records[${index}]`
}

function missingValue(record: Given, index: number | undefined): OdradekError {
  if (!('messages' in record)) return invalidOption(`${nameOf(index)}.value`, 'is missing. For a tombstone, pass null')
  const problem = 'is unknown. Pass an array of records to send(), each with its own "topic" and "value"'
  return invalidOption(`${nameOf(index)}.messages`, problem)
}

function prepareTimestamp(given: number | Date, index: number | undefined): number | undefined {
  const timestamp = typeof given !== 'number' && isDate(given) ? given.getTime() : given
  if (timestamp === -1) return undefined
  if (!isTimestamp(timestamp)) timestampNumber(given, `${nameOf(index)}.timestamp`)
  return timestamp as number
}

function prepareHeaders(given: NonNullable<Given['headers']>, index: number | undefined): HeaderInput[] | undefined {
  if (typeof given !== 'object') anObject(given, `${nameOf(index)}.headers`)
  const headers: HeaderInput[] = []
  const add = (key: string, value: Bytes): void => {
    if (typeof key !== 'string') headerKey(key, `${nameOf(index)}.headers[${headers.length}].key`)
    if (value !== null && !isPayload(value)) headerValue(value, `${nameOf(index)}.headers.${key}`)
    headers.push({ key, value })
  }
  if (Array.isArray(given)) for (const header of given) add(header?.key, header?.value)
  else {
    // A Map or a Headers object has no fields of its own, and would pass for no headers.
    const entries = Symbol.iterator in given ? (given as Iterable<[string, Bytes]>) : Object.entries(given)
    for (const [key, value] of entries) if (value !== undefined) add(key, value as Bytes)
  }
  return headers.length > 0 ? headers : undefined
}

function serialize(raw: RawRecord, serializers: Serializers<unknown, unknown>): RawRecord | Promise<RawRecord> {
  const key = serializeField(raw, 'key', serializers.key)
  // If the value's serializer throws, nobody else waits for this.
  if (key instanceof Promise) key.catch(() => {})
  const value = serializeField(raw, 'value', serializers.value)
  raw.key = key instanceof Promise ? null : key
  raw.value = value instanceof Promise ? null : value
  if (!(key instanceof Promise || value instanceof Promise)) return raw
  const copy = copyOf(raw)
  return Promise.all([key instanceof Promise ? key : copy.key, value instanceof Promise ? value : copy.value]).then(
    ([key, value]) => ({ ...copy, key, value }),
  )
}

function serializeField(
  raw: RawRecord,
  field: Field,
  serializer: Serializer<unknown> | undefined,
): Bytes | Promise<Bytes> {
  const { topic } = raw
  const given: unknown = field === 'key' ? raw.key : raw.value
  if (given == null) return null
  if (!serializer) {
    if (!isPayload(given)) throw needsSerializer(topic, field, given)
    return given
  }
  try {
    const result = serializer(given, { topic })
    if (typeof result === 'string' || !isThenable(result)) return serialized(result)
    return Promise.resolve(result)
      .then(serialized)
      .catch((cause: unknown) => Promise.reject(serializerFailed(topic, field, cause)))
  } catch (cause) {
    throw serializerFailed(topic, field, cause)
  }
}

/** Bytes are copied, since a serializer may write the next record into the same memory. */
function serialized(result: unknown): Bytes {
  if (result === null || typeof result === 'string') return result
  if (isPayload(result)) return Buffer.from(result)
  throw new TypeError(`it gave ${kindOf(result)}, where a string, a Buffer or null is needed`)
}

function serializerFailed(topic: string, field: Field, cause: unknown): OdradekError {
  const message = `The ${field} of a record for topic ${quote(topic)} could not be serialized: ${messageOf(cause)}`
  return new OdradekError('SERIALIZATION_FAILED', message, { topic, cause })
}

function needsSerializer(topic: string, field: Field, given: unknown): OdradekError {
  const message =
    `The ${field} of a record for topic ${quote(topic)} is ${kindOf(given)}. ` +
    `Pass a string or a Buffer, or set serializers.${field}, for example to jsonSerializer()`
  return new OdradekError('SERIALIZATION_FAILED', message, { topic })
}
