// The vocabulary for declaring messages. Declarations are plain data; codec.ts turns one into closures per version.
import { NO_BYTES } from './reader.ts'

/** The topic id that stands for "none". */
export const ZERO_UUID = 'AAAAAAAAAAAAAAAAAAAAAA'

export type Scalar = 'bool' | 'int8' | 'int16' | 'int32' | 'int64' | 'uuid' | 'string' | 'bytes' | 'records'

type Shape =
  | { readonly kind: Scalar }
  | { readonly kind: 'array'; readonly element: Type }
  | { readonly kind: 'struct'; readonly fields: Readonly<Record<string, Field>> }

/** A wire type that decodes to `Out` and encodes from `In`. */
export type Type<Out = unknown, In = Out> = Shape & {
  readonly zero: Out
  readonly nullableSince: number
  /** Never set: it only carries the type. */
  readonly input?: In
}

export interface Field<Out = unknown, In = Out> {
  readonly type: Type<Out, In>
  readonly since: number
  readonly until: number
  readonly default: Out
  readonly tag: number | undefined
  /** Whether a version without this field may drop its value. */
  readonly ignorable: boolean
  readonly required: boolean
}

/** A bare type is a required field of every version. */
export type Fields = Record<string, Type | Field>

type Flat<T> = { [K in keyof T]: T[K] } & {}
type OutOf<F> = F extends { type: { zero: infer Out } } ? Out : F extends { zero: infer Out } ? Out : never
type InOf<F> = F extends { type: { input?: infer In } } ? In : F extends { input?: infer In } ? In : never

export type Output<F> = { [K in keyof F]: OutOf<F[K]> } & {}
export type Input<F> = Flat<
  { [K in keyof F as F[K] extends { type: unknown } ? never : K]: InOf<F[K]> } & {
    [K in keyof F as F[K] extends { type: unknown } ? K : never]?: InOf<F[K]>
  }
>

function scalar<Out, In = Out>(kind: Scalar, zero: Out): Type<Out, In> {
  return { kind, zero, nullableSince: Infinity }
}

export const bool: Type<boolean> = scalar('bool', false)
export const int8: Type<number> = scalar('int8', 0)
export const int16: Type<number> = scalar('int16', 0)
export const int32: Type<number> = scalar('int32', 0)
export const int64: Type<bigint> = scalar('int64', 0n)
export const uuid: Type<string> = scalar('uuid', ZERO_UUID)
export const string: Type<string> = scalar('string', '')
export const bytes: Type<Buffer, Uint8Array> = scalar('bytes', NO_BYTES)
export const records: Type<Buffer, Uint8Array> = scalar('records', NO_BYTES)

export function nullable<Out, In>(type: Type<Out, In>, since = 0): Type<Out | null, In | null> {
  return { ...type, nullableSince: since }
}

// Defaults are shared by all decoded messages, so they are frozen.
export function array<Out, In>(element: Type<Out, In>): Type<Out[], readonly In[]> {
  return { kind: 'array', element, zero: Object.freeze([]) as never, nullableSince: Infinity }
}

export function struct<F extends Fields>(declared: F): Type<Output<F>, Input<F>> {
  const fields: Record<string, Field> = {}
  const zero: Record<string, unknown> = {}
  for (const [name, entry] of Object.entries(declared)) {
    fields[name] = 'kind' in entry ? { ...field(entry), required: true } : entry
    zero[name] = fields[name].default
  }
  return { kind: 'struct', fields, zero: Object.freeze(zero) as Output<F>, nullableSince: Infinity }
}

/** An array of structs. */
export function list<F extends Fields>(declared: F): Type<Output<F>[], readonly Input<F>[]> {
  return array(struct(declared))
}

/** A field that callers may leave out. `since` and `until` are inclusive versions. */
export function field<Out, In>(
  type: Type<Out, In>,
  options: { since?: number; until?: number; default?: NoInfer<Out>; tag?: number; ignorable?: boolean } = {},
): Field<Out, In> {
  const { since = 0, until = Infinity, default: fallback = type.zero, tag, ignorable = false } = options
  return { type, since, until, default: fallback, tag, ignorable, required: false }
}

export function isInVersion({ since, until }: Field, version: number): boolean {
  return since <= version && version <= until
}

export interface Api<Request extends Type = Type, Response extends Type = Type> {
  readonly name: string
  readonly key: number
  readonly minVersion: number
  readonly maxVersion: number
  /** The first version with compact lengths and tagged fields (KIP-482), or Infinity. */
  readonly flexibleSince: number
  /** The first version in which the client, not the broker, waits out `throttleTimeMs` (KIP-219), or Infinity. */
  readonly clientThrottlesSince: number
  readonly request: Request
  readonly response: Response
}

export type AnyApi = Api
export type RequestInput<A extends AnyApi> = Exclude<A['request']['input'], undefined>
export type RequestOf<A extends AnyApi> = A['request']['zero']
export type ResponseInput<A extends AnyApi> = Exclude<A['response']['input'], undefined>
export type ResponseOf<A extends AnyApi> = A['response']['zero']

export function api<Request extends Fields, Response extends Fields>(declared: {
  name: string
  key: number
  versions: readonly [min: number, max: number]
  flexibleSince?: number
  clientThrottlesSince?: number
  request: Request
  response: Response
}): Api<Type<Output<Request>, Input<Request>>, Type<Output<Response>, Input<Response>>> {
  const { name, key, versions, flexibleSince = Infinity, clientThrottlesSince = Infinity } = declared
  const [minVersion, maxVersion] = versions
  const request = struct(declared.request)
  const response = struct(declared.response)
  return { name, key, minVersion, maxVersion, flexibleSince, clientThrottlesSince, request, response }
}
