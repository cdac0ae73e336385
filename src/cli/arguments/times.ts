import { quote } from '../../errors.ts'
import { usageError } from '../messages.ts'

const MINUTE_MS = 60_000
const DAY_MS = 24 * 60 * MINUTE_MS
const UNITS: [RegExp, number][] = [
  [/^ms$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, MINUTE_MS],
  [/^(h|hrs?|hours?)$/, 60 * MINUTE_MS],
  [/^(d|days?)$/, DAY_MS],
  [/^(w|weeks?)$/, 7 * DAY_MS],
]
const ISO =
  /^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)? *(?:(Z|UTC|GMT)|([+-])([01]\d):?([0-5]\d)?)?$/i
const AGO = /^(?:now *)?-? *((?:\d+(?:\.\d+)? *[a-z]+ *)+?)(?:ago)?$/i
const MAX_LENGTH = 100
const EXAMPLES = '2026-03-01, 2026-03-01T14:30:00Z, 15m or milliseconds since 1970'

type Refuse = (problem: string) => Error

/** Reads a time as people type it. One that could mean two things is refused. */
export function parseTime(flag: string, given: string, now = Date.now()): Date {
  const text = given.trim()
  const refuse: Refuse = (problem) => usageError(`${flag} ${quote(text.slice(0, MAX_LENGTH))} ${problem}`)
  if (text.length > MAX_LENGTH) throw refuse('is too long for a time')
  if (/^now$/i.test(text)) return new Date(now)
  if (/^(today|yesterday)$/i.test(text)) {
    const day = new Date(now)
    return new Date(day.getFullYear(), day.getMonth(), day.getDate() - (/^y/i.test(text) ? 1 : 0))
  }
  if (/^\d{13}$/.test(text)) return new Date(Number(text))
  if (/^(\d{12}|\d{14})$/.test(text)) throw refuse('may be a date or a count. Write a date as YYYY-MM-DD HH:MM')
  if (/^\d{9,10}$/.test(text)) throw refuse(`may be seconds or milliseconds since 1970. For seconds, write ${text}000`)
  if (/^-?\d+$/.test(text))
    throw refuse(`has no unit, and is not taken as an offset here. Write a time such as ${EXAMPLES}`)
  if (/^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b/.test(text)) {
    throw refuse('may have the day or the month first. Write it as YYYY-MM-DD')
  }
  const iso = ISO.exec(text)
  if (iso) return calendarTime(iso, refuse)
  const [, span] = AGO.exec(text) ?? []
  if (span) return new Date(Math.max(0, now - spanMs(span, refuse)))
  throw refuse(`is not a time such as ${EXAMPLES}`)
}

export function parsePastTime(flag: string, text: string, now = Date.now()): Date {
  const time = parseTime(flag, text, now)
  if (+time > now) throw usageError(`${flag} is ${time.toISOString()}, which is in the future`)
  return time
}

/** A place in a log: one of its ends, by any client's word for it, or a past time. */
export function parsePlace(flag: string, text: string, now = Date.now()): 'earliest' | 'latest' | Date {
  if (/^(earliest|beginning)$/i.test(text.trim())) return 'earliest'
  return /^(end|latest)$/i.test(text.trim()) ? 'latest' : parsePastTime(flag, text, now)
}

/** `until` is not included. */
export function parseRange(flags: { from?: string; until?: string }): {
  from: 'earliest' | 'latest' | Date
  until: 'end' | Date | undefined
} {
  const now = Date.now()
  const from = parsePlace('--from', flags.from ?? 'earliest', now)
  const until = flags.until === undefined ? undefined : parsePlace('--until', flags.until, now)
  if (until === 'earliest') throw usageError('--until must be end or a time')
  if (from instanceof Date && until instanceof Date && from >= until) {
    throw usageError(`--from (${from.toISOString()}) must be before --until (${until.toISOString()})`)
  }
  return { from, until: until === 'latest' ? 'end' : until }
}

function spanMs(span: string, refuse: Refuse): number {
  let total = 0
  for (const [, count, unit = ''] of span.matchAll(/([\d.]+) *([a-z]+)/gi)) {
    if (unit === 'M') throw refuse('may be minutes or months. Write m for minutes, or count in days with d')
    const [, unitMs] = UNITS.find(([names]) => names.test(unit.toLowerCase())) ?? []
    if (unitMs === undefined) throw refuse('has an unknown unit. Use ms, s, m, h, d or w')
    total += Number(count) * unitMs
  }
  return total
}

function calendarTime(match: RegExpExecArray, refuse: Refuse): Date {
  const [, year, month = '', day = '', hour = '0', minute = '00', second = '00', fraction = ''] = match
  const [utc, sign, zoneHours, zoneMinutes = '0'] = match.slice(8)
  const two = (digits: string): string => digits.padStart(2, '0')
  const clock = `${year}-${two(month)}-${two(day)}T${two(hour)}:${minute}:${second}.${fraction.padEnd(3, '0').slice(0, 3)}Z`
  // Date would turn 30 February into a day in March.
  if (new Date(clock).toJSON() !== clock) throw refuse('is not a date and time that exists')
  const clockMs = Date.parse(clock)
  if (utc) return new Date(clockMs)
  if (sign && match[4] === undefined)
    throw refuse('may end in a time of day or a zone. Put T or a space before the hour')
  if (sign) return new Date(clockMs - Number(`${sign}1`) * (Number(zoneHours) * 60 + Number(zoneMinutes)) * MINUTE_MS)
  if (match[4] === undefined) return new Date(clock.slice(0, -1))

  const zoneMs = (at: number): number => new Date(at).getTimezoneOffset() * MINUTE_MS
  const zones = new Set([zoneMs(clockMs - DAY_MS), zoneMs(clockMs + DAY_MS)])
  const [zone, other] = [...zones].filter((each) => zoneMs(clockMs + each) === each)
  if (zone === undefined || other !== undefined) {
    throw refuse('is skipped or repeated when the clocks change here. Add a zone, such as Z or +01:00')
  }
  return new Date(clockMs + zone)
}
