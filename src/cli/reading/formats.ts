import { isUtf8 } from 'node:buffer'
import { printable, quote } from '../../errors.ts'
import type { ConsumerRecord } from '../../protocol/records/index.ts'

/** What to print for a record, without the final newline. */
export type Format = (record: ConsumerRecord) => Buffer | string

export const FORMAT_NAMES = ['value', 'json', 'pretty'] as const

/** Escaping can make text six times as long, and a string has a limit. */
const MAX_TEXT_BYTES = 64 * 2 ** 20
const SHOWN_BYTES = 256

export function formatNamed(name: (typeof FORMAT_NAMES)[number], isTerminal: boolean): Format {
  if (name === 'json') return asJson
  if (name === 'pretty') return asPretty
  return isTerminal ? ({ value }) => printable(value?.toString() ?? '') : ({ value }) => value ?? ''
}

function isText(bytes: Buffer): boolean {
  return bytes.length <= MAX_TEXT_BYTES && isUtf8(bytes)
}

function jsonOf(bytes: Buffer | null): string {
  if (bytes === null) return 'null'
  return isText(bytes) ? quote(bytes.toString()) : `{"base64":"${bytes.toString('base64')}"}`
}

function asJson({ topic, partition, offset, timestamp, timestampType, key, value, headers }: ConsumerRecord): string {
  const pairs = headers.map((header) => `{"key":${quote(header.key)},"value":${jsonOf(header.value)}}`)
  return (
    `{"topic":${quote(topic)},"partition":${partition},"offset":${offset},"timestamp":${timestamp},` +
    `"timestampType":"${timestampType}","key":${jsonOf(key)},"value":${jsonOf(value)},"headers":[${pairs.join(',')}]}`
  )
}

function shown(bytes: Buffer | null, asText: (text: string) => string): string {
  if (bytes === null) return '(null)'
  if (isText(bytes)) return asText(bytes.toString()) || '(empty)'
  return `(${bytes.length} bytes) ${bytes.toString('hex', 0, SHOWN_BYTES)}${bytes.length > SHOWN_BYTES ? '...' : ''}`
}

function asPretty({ topic, partition, offset, timestamp, key, value, headers }: ConsumerRecord): string {
  const title = [`${printable(topic)}[${partition}]`, `offset ${offset}`]
  // Null for a time that no calendar has.
  if (timestamp >= 0) title.push(new Date(timestamp).toJSON() ?? String(timestamp))
  if (key !== null) title.push(`key ${shown(key, quote)}`)
  for (const header of headers) title.push(`${printable(header.key)}=${shown(header.value, quote)}`)
  return `${title.join('  ')}\n  ${shown(value, (text) => text.split(/\r?\n/).map(printable).join('\n  '))}`
}
