import { fields, oneOf } from '../client/checks.ts'
import { type StandardSchema, validatorOf } from '../client/standard-schema.ts'
import { invalidOption } from '../errors.ts'
import { type Header, type Slicer, utf8Slicer } from '../protocol/records/index.ts'
import { type BigIntegers, jsonReader } from './json.ts'

/** What a deserializer is told of the record. */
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

/** What `json` takes. */
export interface JsonOptions {
  /** What an integer outside the safe range becomes: a `bigint` by default. */
  bigIntegers?: BigIntegers
}

const checkJsonOptions = fields({ bigIntegers: oneOf('bigint', 'string', 'number') })

/** JSON, in which integers stay exact. With a schema, values are validated and their type is inferred. */
export function json<T = unknown>(schema?: StandardSchema<T>, options?: JsonOptions): Deserializer<T>
export function json<T = unknown>(options: JsonOptions): Deserializer<T>
export function json<T>(first?: StandardSchema<T> | JsonOptions, second: JsonOptions = {}): Deserializer<T> {
  refuseCallAsDeserializer('json', first)
  const onlyOptions = typeof first === 'object' && first !== null && 'bigIntegers' in first
  const [schema, options] = onlyOptions ? [undefined, first] : [first as StandardSchema<T> | undefined, second]
  checkJsonOptions(options, '')
  const parse = sliced<T>(jsonReader(options.bigIntegers ?? 'bigint'))
  if (schema === undefined) return parse
  const validate = validatorOf(schema, 'json(schema)')
  return (value) => validate(parse(value))
}

/** `value: json` for `value: json()` would otherwise turn every value into a function. */
function refuseCallAsDeserializer(name: string, argument: unknown): void {
  if (Buffer.isBuffer(argument)) throw invalidOption('deserializers', `needs ${name}() with its parentheses`)
}
