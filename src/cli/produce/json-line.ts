// The reverse of the format `json` of `consume`.
import { isUtf8 } from 'node:buffer'
import { quote } from '../../errors.ts'
import type { Header } from '../../protocol/records/index.ts'
import { BadLine } from './lines.ts'

export interface LineRecord {
  key: Buffer | null
  value: Buffer | null
  headers: Header[]
  partition: number | undefined
  timestamp: number | undefined
}

/** The last three say where the record was, which has no bearing on where it goes. */
const FIELDS = ['key', 'value', 'headers', 'partition', 'timestamp', 'topic', 'offset', 'timestampType']
const AS_VALUES = 'To write each line as it is, leave out -f json'
const SHOWN_CHARS = 60

export function parseJsonLine(line: Buffer): LineRecord {
  const fields = parseObject(line)
  const stranger = Object.keys(fields).find((name) => !FIELDS.includes(name))
  if (stranger !== undefined) {
    const name = quote(stranger.slice(0, SHOWN_CHARS))
    throw new BadLine(`it has the field ${name}, and not only ${FIELDS.slice(0, 5).join(', ')}. ${AS_VALUES}`)
  }
  // A forgotten value must not become a tombstone, which deletes its key.
  if (fields.value === undefined) throw new BadLine('it has no "value". For a tombstone, write "value":null')
  return {
    key: bytesOf(fields.key, '"key"'),
    value: bytesOf(fields.value, '"value"'),
    headers: headersOf(fields.headers ?? []),
    partition: wholeOf(fields.partition, '"partition" must be a whole number'),
    timestamp: timestampOf(fields),
  }
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

function parseObject(line: Buffer): Record<string, unknown> {
  if (!isUtf8(line)) throw new BadLine('it is not UTF-8. Save the file as UTF-8')
  let parsed: unknown
  try {
    parsed = JSON.parse(line.toString())
  } catch {
    // The reason below covers this too.
  }
  if (!isObject(parsed)) throw new BadLine('it is not a whole JSON object. Each record takes one line, as jq -c prints')
  return parsed
}

function bytesOf(field: unknown, name: string): Buffer | null {
  if (field === undefined || field === null) return null
  if (typeof field === 'string') {
    if (/\p{Cs}/u.test(field)) throw new BadLine(`${name} has half of a surrogate pair, which UTF-8 cannot hold`)
    return Buffer.from(field)
  }
  if (!isObject(field) || typeof field.base64 !== 'string' || Object.keys(field).length > 1) {
    throw new BadLine(
      `${name} must be a string, null or {"base64":"..."}. Put JSON inside a string, as jq's tojson does`,
    )
  }
  // Node passes over what is not base64 without a word.
  const bytes = Buffer.from(field.base64, 'base64')
  if (
    bytes.toString('base64url') !==
    field.base64
      .replace(/={1,2}$/, '')
      .replaceAll('+', '-')
      .replaceAll('/', '_')
  ) {
    throw new BadLine(`${name} is not valid base64`)
  }
  return bytes
}

function headersOf(field: unknown): Header[] {
  const pairs = isObject(field) ? Object.entries(field).map(([key, value]) => ({ key, value })) : field
  const refuse = (): Error => new BadLine('"headers" must be a list of {"key":"...","value":"..."}')
  if (!Array.isArray(pairs)) throw refuse()
  return pairs.map((pair: unknown) => {
    if (!isObject(pair) || typeof pair.key !== 'string' || pair.value === undefined) throw refuse()
    return { key: pair.key, value: bytesOf(pair.value, `the header ${quote(pair.key.slice(0, SHOWN_CHARS))}`) }
  })
}

function timestampOf({ timestamp, timestampType }: Record<string, unknown>): number | undefined {
  const rule = '"timestamp" must be milliseconds since 1970'
  // Records from before Kafka 0.10 show -1.
  const ms = timestamp === -1 ? undefined : wholeOf(timestamp, rule)
  // Retention would delete such a record at once. One that `consume` printed is copied as it is.
  if (timestampType === undefined && String(ms).length === 10)
    throw new BadLine(`${rule}, and ${ms} looks like seconds`)
  return ms
}

function wholeOf(field: unknown, rule: string): number | undefined {
  if (field === undefined || field === null) return undefined
  if (!Number.isSafeInteger(field) || (field as number) < 0) throw new BadLine(rule)
  return field as number
}
