import fc from 'fast-check'
import { type AnyApi, apis } from '../../src/protocol/index.ts'
import { isInVersion, type Type } from '../../src/protocol/schema.ts'

export function versionsOf({ minVersion, maxVersion }: { minVersion: number; maxVersion: number }): number[] {
  return Array.from({ length: maxVersion - minVersion + 1 }, (_, index) => minVersion + index)
}

export const everyVersion: [AnyApi, number][] = apis.flatMap((api) =>
  versionsOf(api).map((version): [AnyApi, number] => [api, version]),
)

const signed = (bits: number) => fc.integer({ min: -(2 ** (bits - 1)), max: 2 ** (bits - 1) - 1 })
const buffer = (minLength: number, maxLength: number) =>
  fc.uint8Array({ minLength, maxLength, size: 'max' }).map((bytes) => Buffer.from(bytes))

// Lengths pass 127, where a compact length takes a second byte.
const scalars = {
  bool: fc.boolean(),
  int8: signed(8),
  int16: signed(16),
  int32: signed(32),
  int64: fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
  uuid: buffer(16, 16).map((bytes) => bytes.toString('base64url')),
  string: fc.oneof(
    { weight: 5, arbitrary: fc.string({ unit: 'binary', maxLength: 6 }) },
    { weight: 1, arbitrary: fc.integer({ min: 120, max: 135 }).map((length) => 'x'.repeat(length)) },
  ),
  bytes: buffer(0, 140),
  records: buffer(0, 140),
}

/** Any value that `version` can carry, in the form that decoding gives. */
export function valueOf(type: Type, version: number): fc.Arbitrary<unknown> {
  const value = presentValueOf(type, version)
  return version >= type.nullableSince ? fc.option(value, { freq: 4 }) : value
}

function presentValueOf(type: Type, version: number): fc.Arbitrary<unknown> {
  if (type.kind === 'array') return fc.array(valueOf(type.element, version), { maxLength: 3 })
  if (type.kind !== 'struct') return scalars[type.kind]
  const fields = Object.entries(type.fields).map(([name, field]) => {
    const fallback = fc.constant(field.default)
    if (!isInVersion(field, version)) return [name, fallback]
    const any = valueOf(field.type, version)
    return [name, field.tag === undefined ? any : fc.oneof(fallback, any)]
  })
  return fc.record(Object.fromEntries(fields), { noNullPrototype: true })
}
