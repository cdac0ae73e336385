import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { parseTime } from '../../src/cli/arguments/times.ts'

const NOW = Date.parse('2026-07-10T12:00:00Z')

beforeAll(() => void vi.stubEnv('TZ', 'Europe/Prague'))
afterAll(() => void vi.unstubAllEnvs())

test.each([
  ['2026-03-01T14:30:00Z', '2026-03-01T14:30:00.000Z'],
  [' 2026-03-01 14:30:05,25 utc ', '2026-03-01T14:30:05.250Z'],
  ['2026-03-01T14:30:00.123456-05:30', '2026-03-01T20:00:00.123Z'],
  ['2026-03-01 14:30:00 +0200', '2026-03-01T12:30:00.000Z'],
  ['2026-03-01', '2026-02-28T23:00:00.000Z'],
  ['2026/7/1 9:05', '2026-07-01T07:05:00.000Z'],
  ['2026-03-29 03:30', '2026-03-29T01:30:00.000Z'],
  ['1772375400000', '2026-03-01T14:30:00.000Z'],
  ['15m', '2026-07-10T11:45:00.000Z'],
  ['-1h30m', '2026-07-10T10:30:00.000Z'],
  ['now-1.5d', '2026-07-09T00:00:00.000Z'],
  ['2 Hours ago', '2026-07-10T10:00:00.000Z'],
  ['now', '2026-07-10T12:00:00.000Z'],
  ['yesterday', '2026-07-08T22:00:00.000Z'],
])('%j is %s', (text, expected) => {
  expect(parseTime('--from', text, NOW).toISOString()).toBe(expected)
})

test.each([
  ['01/02/2026', 'the day or the month first'],
  ['1.2.26', 'the day or the month first'],
  ['1772375400', 'write 1772375400000'],
  ['20260301', 'has no unit'],
  ['15', 'has no unit'],
  ['202603011430', 'may be a date or a count'],
  ['2026-03-01-10:00', 'a time of day or a zone'],
  ['1M', 'minutes or months'],
  ['3 months', 'unknown unit'],
  ['2026-02-30', 'that exists'],
  ['2026-03-01T25:00Z', 'that exists'],
  ['2026-03-29 02:30', 'when the clocks change'],
  ['2026-10-25 02:30', 'when the clocks change'],
  ['2026-03-01 14:30 CST', 'is not a time'],
  ['14:30', 'is not a time'],
])('%j is refused by name', (text, cause) => {
  expect(() => parseTime('--from', text, NOW)).toThrow(`--from "${text}" `)
  expect(() => parseTime('--from', text, NOW)).toThrow(cause)
})
