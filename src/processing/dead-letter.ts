// What a failed record looks like in a dead-letter or retry topic. docs/handlers.md has the format, and users store it.
import { messageOf, type OdradekError, printable } from '../errors.ts'
import type { ConsumerRecord, Header } from '../protocol/records/index.ts'
import { header } from './header.ts'
import type { AnyRecord } from './types.ts'

/** An error must not push a record over the broker's size limit. */
const MAX_CHARS = 1000
const MAX_CAUSES = 10
const ORIGIN_TOPIC = 'odradek.origin.topic'
const RETRY_VERSION = '1'

export interface RetryMark {
  /** Empty for a consumer with no group. */
  groupId: string
  /** Milliseconds since the epoch. */
  dueAt: number
  /** It failed during an outage. */
  inOutage: boolean
}

/** Marks, for the compiler alone, a record whose `topic` may be a retry topic. */
export interface Retried {
  readonly '~retried': true
}

/** Undefined unless the record has retry headers of a version that is known. */
export function retryMarkOf(record: Pick<AnyRecord, 'headers'>): RetryMark | undefined {
  if (textOf(record, 'odradek.retry.version') !== RETRY_VERSION) return undefined
  return {
    groupId: textOf(record, 'odradek.origin.group') ?? '',
    dueAt: Number(textOf(record, 'odradek.retry.due')),
    inOutage: textOf(record, 'odradek.retry.outage') === 'true',
  }
}

/** A record of a retry topic with the topic, partition, offset and timestamp that it first had. Any other comes back as it is. */
export function original<Record extends AnyRecord>(record: Record): Exclude<Record, Retried>
export function original(record: AnyRecord): AnyRecord {
  if (retryMarkOf(record) === undefined) return record
  const topic = textOf(record, ORIGIN_TOPIC)
  const [partition = '', offset = '', timestamp = ''] = ['partition', 'offset', 'timestamp'].map((name) => {
    return textOf(record, `odradek.origin.${name}`)
  })
  if (topic === undefined || ![partition, offset, timestamp].every((each) => /^-?\d{1,19}$/.test(each))) return record
  return { ...record, topic, partition: Number(partition), offset: BigInt(offset), timestamp: Number(timestamp) }
}

/** With `retry`, they are those of a retry record. A record that was `retried` gives up its last set, and keeps its origin. */
export function failureHeaders(
  record: ConsumerRecord,
  error: OdradekError,
  { groupId, retried, retry }: { groupId: string | undefined; retried: boolean; retry?: Omit<RetryMark, 'groupId'> },
): Header[] {
  const origin = retried ? original(record) : record
  const own = origin === record ? Infinity : record.headers.findLastIndex(({ key }) => key === ORIGIN_TOPIC)
  const thrown = error.cause ?? error
  const added = {
    [ORIGIN_TOPIC]: origin.topic,
    'odradek.origin.partition': origin.partition,
    'odradek.origin.offset': origin.offset,
    'odradek.origin.timestamp': origin.timestamp,
    'odradek.origin.group': groupId ?? (retry && ''),
    'odradek.error.code': error.code,
    'odradek.error.message': messageOf(thrown).slice(0, MAX_CHARS),
    'odradek.error.name': nameOf(thrown)?.slice(0, MAX_CHARS),
    'odradek.error.causes': causesOf(thrown).join('\n').slice(0, MAX_CHARS) || undefined,
    'odradek.retry.version': retry && RETRY_VERSION,
    'odradek.retry.due': retry?.dueAt,
    'odradek.retry.outage': retry?.inOutage || undefined,
  }
  const headers = Object.entries(added).flatMap(([key, value]) => {
    return value === undefined ? [] : { key, value: Buffer.from(String(value)) }
  })
  return [...record.headers.slice(0, own), ...headers]
}

/** One line about what was thrown and what lay behind it. */
export function describe(thrown: unknown): string {
  const causes = causesOf(thrown).join('; ')
  return [messageOf(thrown) || nameOf(thrown), causes && `(${causes})`].filter(Boolean).join(' ')
}

/** A line for each error under `cause` or in an AggregateError, nearest first. */
function causesOf(thrown: unknown): string[] {
  const found = new Set([thrown])
  for (const each of found) {
    if (typeof each !== 'object' || each === null) continue
    const { cause, errors } = each as { cause?: unknown; errors?: unknown }
    for (const inner of [cause, ...(Array.isArray(errors) ? errors.slice(0, MAX_CAUSES) : [])]) {
      if (found.size <= MAX_CAUSES && (nameOf(inner) !== undefined || typeof inner === 'string')) found.add(inner)
    }
  }
  return [...found].slice(1).map((each) => [nameOf(each), messageOf(each)].filter(Boolean).join(': '))
}

/** A subclass that sets no name of its own is known by its class. */
function nameOf(thrown: unknown): string | undefined {
  if (!(thrown instanceof Error)) return undefined
  const name: unknown = thrown.name === 'Error' ? thrown.constructor.name : thrown.name
  return printable(String(name))
}

function textOf(record: Pick<AnyRecord, 'headers'>, name: string): string | undefined {
  return header(record, name)?.toString()
}
