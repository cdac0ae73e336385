import { type StandardSchema, validatorOf } from '../client/standard-schema.ts'
import { invalidOption } from '../errors.ts'
import { type Header, jsonSlicer, type Slicer, utf8Slicer } from '../protocol/records/index.ts'

export interface DeserializerContext {
  topic: string
  headers: readonly Header[]
}

/** Never called for a null key or value, which stays null. */
export type Deserializer<T> = (bytes: Buffer, context: DeserializerContext) => T | PromiseLike<T>

/** The built-in deserializers that can work straight on a batch's bytes. Bytes need no slicer. */
export const slicers = new WeakMap<Deserializer<unknown>, Slicer | undefined>()

export function sliced<T>(slicer: Slicer | undefined): (bytes: Buffer) => T {
  const deserializer = (bytes: Buffer): T => (slicer ? slicer(bytes, 0, bytes.length) : bytes) as T
  slicers.set(deserializer, slicer)
  return deserializer
}

/** The bytes as they are: the default. */
export function bytes(): Deserializer<Buffer> {
  refuseCallAsDeserializer('bytes', arguments[0])
  return sliced(undefined)
}

/** UTF-8 text. */
export function string(): Deserializer<string> {
  refuseCallAsDeserializer('string', arguments[0])
  return sliced(utf8Slicer)
}

/** `JSON.parse`, so numbers past 2^53 lose digits. With a schema, values are validated and their type is inferred. */
export function json<T = unknown>(schema?: StandardSchema<T>): Deserializer<T> {
  refuseCallAsDeserializer('json', schema)
  const parse = sliced<T>(jsonSlicer)
  if (schema === undefined) return parse
  const validate = validatorOf(schema, 'json(schema)')
  return (value) => validate(parse(value))
}

/** `value: json` for `value: json()` would otherwise turn every value into a function. */
function refuseCallAsDeserializer(name: string, argument: unknown): void {
  if (Buffer.isBuffer(argument)) throw invalidOption('deserializers', `needs ${name}() with its parentheses`)
}
