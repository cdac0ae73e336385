// Turns lines into records, by the flags of `produce`.
import { quote } from '../../errors.ts'
import { choice, type Flags, PARTITION } from '../arguments/flags.ts'
import { parseHeader, parsePartition } from '../arguments/values.ts'
import { usageError } from '../messages.ts'
import { type LineRecord, parseJsonLine } from './json-line.ts'
import { BadLine } from './lines.ts'

export const RECORD_FLAGS = {
  ...PARTITION,
  format: { type: 'string', short: 'f' },
  key: { type: 'string' },
  'key-separator': { type: 'string', short: 'K' },
  header: { type: 'string', multiple: true },
} as const

const LENGTH_BYTES = 10

export interface TopicRecord extends Omit<LineRecord, 'headers'> {
  topic: string
  headers: LineRecord['headers'] | undefined
}

/** Gives undefined for a line that holds nothing. Throws `BadLine`. */
export type Parser = (line: Buffer) => TopicRecord | undefined

/** `partition` is the one that all records go to, if the flags name one. `addedBytes` is at least what they add to a line. */
export function parserFor(
  topic: string,
  flags: Flags<typeof RECORD_FLAGS>,
): { parse: Parser; partition?: number; addedBytes: number } {
  const format = choice('--format', flags.format ?? 'value', ['value', 'json'])
  const [keyFlag, other] = (['key', 'key-separator'] as const).filter((name) => flags[name] !== undefined)
  if (other) throw usageError(`--${keyFlag} and --${other} both give the key. Give one of them`)
  if (keyFlag && format === 'json') throw usageError(`--${keyFlag} cannot be used with -f json, whose lines have keys`)
  const headers = (flags.header ?? []).map((text) => {
    const { key, value } = parseHeader(text)
    if (!value) throw usageError('--header must be NAME=TEXT')
    return { key, value }
  })
  const partition =
    flags.partition === undefined || /^any$/i.test(flags.partition) ? undefined : parsePartition(flags.partition)

  const addedBytes = [flags.key ?? '', ...(flags.header ?? [])].reduce(
    (sum, text) => sum + Buffer.byteLength(text) + LENGTH_BYTES,
    0,
  )

  if (format === 'json') {
    const parse: Parser = (line) => {
      if (isBlank(line)) return undefined
      const record = parseJsonLine(line)
      if (flags.partition !== undefined) record.partition = partition
      return { ...record, topic, headers: [...record.headers, ...headers] }
    }
    return { parse, partition, addedBytes }
  }

  const key = flags.key === undefined ? null : Buffer.from(flags.key)
  const anyHeaders = headers.length > 0 ? headers : undefined
  const separatorText = flags['key-separator']?.replaceAll('\\t', '\t')
  const separator = separatorText === undefined ? undefined : Buffer.from(separatorText)
  const parse: Parser = (line) => {
    if (line.length === 0) return undefined
    const record: TopicRecord = { topic, key, value: line, headers: anyHeaders, partition, timestamp: undefined }
    if (!separator) return record
    const at = line.indexOf(separator)
    if (at < 0 && isBlank(line)) return undefined
    if (at < 0) throw new BadLine(`it has no ${quote(separator.toString())} between a key and a value`)
    record.key = line.subarray(0, at)
    record.value = line.subarray(at + separator.length)
    return record
  }
  return { parse, partition, addedBytes }
}

function isBlank(line: Buffer): boolean {
  return line.every((byte) => byte === 32 || byte === 9)
}
