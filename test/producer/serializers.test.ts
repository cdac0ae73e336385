import fc from 'fast-check'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { bytesSerializer, json, jsonSerializer, stringSerializer } from '../../src/index.ts'

const context = { topic: 't', headers: [] }

test('json() reads back what jsonSerializer() writes, large integers included', () => {
  const serialize = jsonSerializer()
  const large = fc.oneof(fc.bigInt({ min: 2n ** 53n }), fc.bigInt({ max: -(2n ** 53n) }))
  const values = fc.array(fc.oneof(large, fc.string(), fc.integer(), fc.record({ id: large, text: large.map(String) })))
  fc.assert(
    fc.property(values, (value) => {
      expect(json()(Buffer.from(serialize(value, context) as string), context)).toEqual(value)
    }),
    { seed: 20_270_102 },
  )
})

test('what JSON cannot hold is refused', () => {
  const circle: Record<string, unknown> = {}
  circle.self = circle
  expect(() => jsonSerializer()(circle, context)).toThrow('circular')
  expect(() => jsonSerializer()(() => {}, context)).toThrow('a function')
})

test('a schema checks the value, which is written as it was given', () => {
  const serialize = jsonSerializer(z.object({ total: z.number().transform((cents) => cents / 100) }))
  expect(serialize({ total: 250 }, context)).toBe('{"total":250}')
  expect(() => serialize({ total: 'many' } as never, context)).toThrow('total')
})

test('the plain serializers take only their own type', () => {
  expect(stringSerializer()('a', context)).toBe('a')
  expect(() => stringSerializer()(5 as never, context)).toThrow('not a number')
  expect(bytesSerializer()(Uint8Array.of(1), context)).toEqual(Uint8Array.of(1))
  expect(() => bytesSerializer()('a' as never, context)).toThrow('not a string')
})
