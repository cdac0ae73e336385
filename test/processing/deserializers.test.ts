import { spawnSync } from 'node:child_process'
import { bytes, header, json, string } from 'odradek'
import * as v from 'valibot'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { coded, collect, range, setUp } from '../consumer/support.ts'

test('async deserializers run side by side, and records keep their order', async () => {
  const { reader } = await setUp({ records: 1200 })
  let [active, peak] = [0, 0]
  async function value(raw: Buffer) {
    peak = Math.max(peak, ++active)
    await new Promise((resolve) => setTimeout(resolve, 5 - (Number(raw) % 5)))
    active--
    return Number(raw)
  }
  const records = await collect(reader({ until: 'end', deserializers: { value } }))
  expect(records.map((record) => record.value)).toEqual(range(0, 1200))
  expect(peak).toBeGreaterThan(1)
})

test.each([
  ['bytes()', bytes(), Buffer.from],
  ['string()', string(), String],
  ['a function', (raw: Buffer) => `<${raw.toString()}>`, (text: string) => `<${text}>`],
  ['an async function', async (raw: Buffer) => raw.length, Buffer.byteLength],
] as const)('null stays null and empty stays empty through %s', async (_, each, expected) => {
  const { cluster, reader } = await setUp()
  const forms = [null, '', 'é🙂']
  const pairs = forms.flatMap((key) => forms.map((value) => ({ key, value })))
  cluster.produce('orders', pairs)
  const records = await collect(reader<unknown, unknown>({ until: 'end', deserializers: { key: each, value: each } }))
  const convert = (text: string | null) => (text === null ? null : (expected as (text: string) => unknown)(text))
  expect(records.map(({ key, value }) => [key, value])).toEqual(
    pairs.map(({ key, value }) => [convert(key), convert(value)]),
  )
})

test('a deserializer gets the topic and headers, of which header() gives the last', async () => {
  const { cluster, reader } = await setUp()
  const headers = ['a', 'b'].map((value) => ({ key: 'type', value }))
  cluster.produce('orders', [{ value: 'x', headers }])
  const value = (_: Buffer, context) => `${context.topic} ${header(context, 'type')?.toString()}`
  expect(await collect(reader({ until: 'end', deserializers: { value } }))).toMatchObject([{ value: 'orders b' }])
})

test.each([
  ['zod', z.object({ id: z.number(), tag: z.string().default('none') })],
  ['async zod', z.object({ id: z.number().refine(async () => true), tag: z.string().default('none') })],
  ['valibot', v.object({ id: v.number(), tag: v.optional(v.string(), 'none') })],
])("json() gives a %s schema's output, and names the field that is wrong", async (_, schema) => {
  const { cluster, reader } = await setUp()
  cluster.produce('orders', ['{"id":1}', '{"id":"2"}', '', { value: null }])
  const problems: string[] = []
  const consumer = reader({
    until: 'end',
    deserializers: { value: json(schema) },
    onFailure: ({ message }) => (problems.push(message), 'skip'),
  })
  expect((await collect(consumer)).map(({ value }) => value)).toEqual([{ id: 1, tag: 'none' }, null])
  expect(problems).toEqual([expect.stringMatching(/offset 1 .* id: /), expect.stringMatching(/offset 2 .*JSON/)])
})

test('json without its parentheses is an error of the options, which no policy skips', async () => {
  const { reader } = await setUp({ records: 1 })
  const read = async () =>
    collect(reader({ until: 'end', deserializers: { value: json as never }, onFailure: () => 'skip' }))
  await expect(read()).rejects.toMatchObject(coded('INVALID_OPTION', { message: expect.stringContaining('json()') }))
  expect(() => json({} as never)).toThrow(/Standard Schema/)
})

test('records have the types that types.fixture.ts expects', () => {
  const flags =
    '--ignoreConfig --noEmit --strict --skipLibCheck --allowImportingTsExtensions --module nodenext --types node'
  const args = ['node_modules/typescript/bin/tsc', ...flags.split(' '), 'test/consumer/types.fixture.ts']
  const { stdout, status } = spawnSync(process.execPath, args, { encoding: 'utf8' })
  expect({ stdout, status }).toEqual({ stdout: '', status: 0 })
})
