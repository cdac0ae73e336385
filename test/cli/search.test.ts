import fc from 'fast-check'
import { expect, test } from 'vitest'
import { requiredText, searchFor } from '../../src/cli/consume/search.ts'

test.each([
  [String.raw`"id":\d+,"status":"paid"`, ',"status":"paid"'],
  [String.raw`^a\.bc?d`, 'a.b'],
  ['x(long|longer)yz[)|]', 'yz'],
  ['one|two', ''],
  [String.raw`\x41bc`, ''],
])('%s requires %j', (source, text) => {
  expect(requiredText(source)).toBe(text)
})

test.each([
  [String.raw`\p{Lu}cole`, 'École', true],
  ['[😁]', '😀', false],
])('%s on %s is %s', (pattern, text, matches) => {
  expect(searchFor(pattern, {})(Buffer.from(text))).toBe(matches)
})

test('a search agrees with RegExp', () => {
  const pieces = String.raw`a b ab . * + ? {2} {0,1} { } ( ) (?: (?! | [ab] [^a] [] ] \. \\ \b \d \( \1 ^ $ é 😀`.split(
    ' ',
  )
  const joined = (from: string[], maxLength: number) =>
    fc.array(fc.constantFrom(...from), { minLength: 1, maxLength }).map((parts) => parts.join(''))
  const texts = fc.array(joined(['a', 'b', 'ab', '.', '1', '{', '}', '(', ']', '\\', 'é', '😀', '\n'], 6), {
    minLength: 20,
  })
  fc.assert(
    fc.property(joined(pieces, 6), texts, (pattern, values) => {
      let expression: RegExp
      try {
        expression = new RegExp(pattern, pattern.includes('😀') ? 'mu' : 'm')
      } catch {
        return fc.pre(false)
      }
      const search = searchFor(pattern, {})
      expect(values.filter((value) => search(Buffer.from(value)))).toEqual(
        values.filter((value) => expression.test(value)),
      )
    }),
    { seed: 1, numRuns: 1500 },
  )
})

test('plain text is still found once its rarest byte is known', () => {
  const search = searchFor('order-A1042', {})
  expect(search(Buffer.from('order-1042 '.repeat(30_000)))).toBe(false)
  expect(['an order-A1042.', 'basket-A1042', 'order-A104'].map((text) => search(Buffer.from(text)))).toEqual([
    true,
    false,
    false,
  ])
})
