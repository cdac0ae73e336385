import { json } from 'odradek'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { collect, range, setUp } from '../consumer/support.ts'

const read = (text: string | number[], deserializer = json()) =>
  deserializer(Buffer.from(text), { topic: 't', headers: [] })

test.each([
  ['{"id":9007199254740993}', { id: 9007199254740993n }],
  ['-9007199254740992', -9007199254740992n],
  [
    '[9007199254740991, 1e21, 0.12345678901234567890, 12345678901234567890.5]',
    [2 ** 53 - 1, 1e21, 0.12345678901234568, 1.2345678901234567e19],
  ],
  [
    '{"a":"id: 9007199254740993 \\" 9007199254740993","b":[[18446744073709551615]]}',
    { a: 'id: 9007199254740993 " 9007199254740993', b: [[2n ** 64n - 1n]] },
  ],
  ['{"a":9007199254740993,"a":"1","9007199254740993":null}', { a: '1', '9007199254740993': null }],
  ['\ufeff{"id":9007199254740993}', { id: 9007199254740993n }],
])('%s is read exactly', (text, value) => {
  expect(read(text)).toEqual(value)
})

test('a big integer is found wherever it lies, also after other digits', () => {
  for (const pad of range(0, 40)) {
    for (const before of ['', '1,', '123456789012345,']) {
      expect((read(`[${' '.repeat(pad)}${before}9007199254740993]`) as unknown[]).at(-1)).toBe(9007199254740993n)
    }
  }
})

test('a key named __proto__ stays a key', () => {
  expect(Object.entries(read('{"__proto__":9007199254740993}') as object)).toEqual([['__proto__', 9007199254740993n]])
})

test('bigIntegers chooses otherwise, with or without a schema', () => {
  expect(read('[9007199254740993, 1]', json({ bigIntegers: 'string' }))).toEqual(['9007199254740993', 1])
  expect(read('9007199254740993', json(z.number(), { bigIntegers: 'number' }))).toBe(2 ** 53)
  expect(() => json({ bigIntegers: 'BigInt' as never })).toThrow('Option "bigIntegers"')
})

test.each([
  ['', /empty/],
  [[0, 0, 0, 0, 42, 123, 125], /Schema Registry's prefix \(schema id 42\)/],
])('%j is refused by name', (text, message) => {
  expect(() => read(text)).toThrow(message)
})

test('each topic has its own deserializers, also when they work on the batch in place', async () => {
  const { cluster, reader } = await setUp()
  cluster.createTopic('notes')
  for (const topic of ['orders', 'notes']) cluster.produce(topic, ['1', '9007199254740993', '2'])
  const deserializers = { value: json(), topics: { orders: {}, notes: { value: (bytes: Buffer) => bytes.length } } }
  const records = await collect(reader({ topics: ['orders', 'notes'], until: 'end', deserializers }))
  const values = (name: string) => records.filter(({ topic }) => topic === name).map(({ value }) => value)
  expect([values('orders'), values('notes')]).toEqual([
    [1, 9007199254740993n, 2],
    [1, 16, 1],
  ])
})
