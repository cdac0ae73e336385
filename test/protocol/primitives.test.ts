import fc from 'fast-check'
import Long from 'long'
import { expect, test } from 'vitest'
import { Reader } from '../../src/protocol/reader.ts'
import { written, writtenParts } from '../../src/protocol/writer.ts'

const runs = { seed: 20260, numRuns: 1000 }
const reader = (bytes: number[]) => new Reader(Buffer.from(bytes), 'test')

test('int64 agrees with long', () => {
  const property = fc.property(fc.integer(), fc.integer(), (low, high) => {
    const long = new Long(low, high)
    const value = BigInt(long.toString())
    expect([...written((writer) => writer.int64(value))]).toEqual(long.toBytesBE())
    expect(reader(long.toBytesBE()).int64()).toBe(value)
  })
  fc.assert(property, runs)
})

test('unsigned varints agree with arithmetic in long', () => {
  const nearPowers = fc.tuple(fc.nat(31), fc.integer({ min: -1, max: 1 })).map(([power, step]) => 2 ** power + step)
  const property = fc.property(fc.oneof(nearPowers, fc.integer({ min: 0, max: 2 ** 32 - 1 })), (value) => {
    const bytes: number[] = []
    let rest = Long.fromNumber(value, true)
    for (; rest.gte(128); rest = rest.div(128)) bytes.push(rest.mod(128).toNumber() + 128)
    bytes.push(rest.toNumber())
    expect([...written((writer) => writer.unsignedVarint(value))]).toEqual(bytes)
    expect(reader(bytes).unsignedVarint()).toBe(value)
  })
  fc.assert(property, runs)
})

test.each([[[0xff, 0xff, 0xff, 0xff, 0x10]], [[0x80, 0x80, 0x80, 0x80, 0x80, 0]]])('refuses the varint %j', (bytes) => {
  expect(() => reader(bytes).unsignedVarint()).toThrow('longer than 32 bits')
})

test('a reader stays inside its view of a larger buffer', () => {
  const view = new Reader(Buffer.from([9, 0, 1, 9, 9]).subarray(1, 3), 'test')
  expect(view.int16()).toBe(1)
  expect(() => view.int8()).toThrow('Malformed test at byte 2')
})

test.each([1, 5000, 3_000_000])('%i written bytes are not touched by later writes', (length) => {
  const first = written((writer) => writer.bytes(Buffer.alloc(length, 1)))
  written((writer) => writer.bytes(Buffer.alloc(length, 2)))
  expect(first.equals(Buffer.alloc(length, 1))).toBe(true)
})

test('a failed write leaves nothing behind, and writes can nest', () => {
  const failing = () =>
    written((writer) => {
      writer.int8(9)
      throw new Error('stop')
    })
  expect(failing).toThrow('stop')
  const bytes = written((outer) => {
    outer.int8(1)
    outer.bytes(written((inner) => inner.int8(2)))
    outer.int8(3)
  })
  expect([...bytes]).toEqual([1, 2, 3])
})

test('large byte fields are referred to in parts, and copied in whole bytes', () => {
  const large = Buffer.alloc(5000, 7)
  const write = (writer) => {
    writer.int8(1)
    writer.bytes(large)
    writer.bytes(Buffer.of(2))
  }
  const parts = writtenParts(write)
  const whole = written(write)
  expect(parts).toEqual([Buffer.of(1), large, Buffer.of(2)])
  expect(parts[1]).toBe(large)
  large.fill(0)
  expect(whole).toEqual(Buffer.concat([Buffer.of(1), Buffer.alloc(5000, 7), Buffer.of(2)]))
})
