import { randomUUID } from 'node:crypto'
import { isUint8Array } from 'node:util/types'
import { type StandardSchema, validatorOf } from '../client/standard-schema.ts'
import { invalidOption } from '../errors.ts'

/** What a serializer is told of the record. */
export interface SerializerContext {
  topic: string
}

/** Never called for a null or absent key or value, which stays null. Text is written as UTF-8. */
export type Serializer<T> = (
  value: T,
  context: SerializerContext,
) => string | Uint8Array | null | PromiseLike<string | Uint8Array | null>

/** Bytes as they are, and nothing else. */
export function bytesSerializer(): Serializer<Uint8Array> {
  refuseCallAsSerializer('bytesSerializer', arguments.length)
  return (value) => {
    if (!isUint8Array(value)) throw new TypeError(`expected a Buffer or Uint8Array, not ${kindOf(value)}`)
    return value
  }
}

/** Text as UTF-8, and nothing else. */
export function stringSerializer(): Serializer<string> {
  refuseCallAsSerializer('stringSerializer', arguments.length)
  return (value) => {
    if (typeof value !== 'string') throw new TypeError(`expected a string, not ${kindOf(value)}`)
    return value
  }
}

/** `JSON.stringify`, with a bigint written as its digits. With a schema, a value that does not pass is not sent. */
export function jsonSerializer<T = unknown>(schema?: StandardSchema<T>): Serializer<T> {
  refuseCallAsSerializer('jsonSerializer', arguments.length)
  const stringify = stringifier()
  if (schema === undefined) return stringify
  const validate = validatorOf(schema, 'jsonSerializer(schema)')
  // The value is written as it was given, since a consumer with the same schema transforms it again.
  return (value) => {
    const text = stringify(value)
    const result = validate(value)
    return result instanceof Promise ? result.then(() => text) : text
  }
}

function stringifier(): (value: unknown) => string {
  // A replacer makes `JSON.stringify` several times slower, so it is used only once a bigint has been met.
  let withBigInts: ((value: unknown) => string | undefined) | undefined
  return (value) => {
    let text: string | undefined
    try {
      text = withBigInts ? withBigInts(value) : JSON.stringify(value)
    } catch (error) {
      if (withBigInts) throw error
      const stringify = bigIntStringifier()
      text = stringify(value)
      withBigInts = stringify
    }
    if (text === undefined) throw new TypeError(`JSON cannot hold ${kindOf(value)}`)
    return text
  }
}

/** Node 20 has no `JSON.rawJSON`, so each bigint passes through a string with a mark that no data has. */
function bigIntStringifier(): (value: unknown) => string | undefined {
  const mark = randomUUID()
  const marked = new RegExp(`"${mark}(-?\\d+)"`, 'g')
  const replacer = (_: string, each: unknown): unknown => (typeof each === 'bigint' ? `${mark}${each}` : each)
  return (value) => JSON.stringify(value, replacer)?.replace(marked, '$1')
}

export function kindOf(value: unknown): string {
  if (value === undefined || value === null) return String(value)
  return Array.isArray(value) ? 'an array' : typeof value === 'object' ? 'an object' : `a ${typeof value}`
}

/** A serializer is called with two arguments, and these take one at most. */
function refuseCallAsSerializer(name: string, argumentCount: number): void {
  if (argumentCount > 1) throw invalidOption('serializers', `needs ${name}() with its parentheses`)
}
