// What a dead letter's headers say, and the record that it turns back into. Both are stored formats.

import { header } from '../../processing/header.ts'
import type { ConsumerRecord, Header } from '../../protocol/records/index.ts'

/** Marks a record as written back. Its value names the original, so that a later run can leave that one out. */
export const REDRIVE_HEADER = 'odradek.redrive.of'

/** What the consumer added. A record that has failed more than once has several sets. */
const OUR_HEADERS = /^odradek\.(origin|error|retry|redrive)\./

export interface Letter {
  record: ConsumerRecord
  /** The same for all letters about one record, as after a crash or from two groups. */
  id: string
  /** Undefined if something else than a consumer's `deadLetterTopic` wrote it. */
  origin: { topic: string; partition: number } | undefined
  group: string | undefined
  /** The code and the message. */
  error: string
}

function text(record: ConsumerRecord, name: string): string | undefined {
  return header(record, `odradek.${name}`)?.toString()
}

export function readLetter(record: ConsumerRecord): Letter {
  const [topic, partition, offset, timestamp] = ['topic', 'partition', 'offset', 'timestamp'].map((name) =>
    text(record, `origin.${name}`),
  )
  const hasOrigin = /^[\w.-]{1,249}$/.test(topic ?? '') && /^\d{1,9}$/.test(partition ?? '') && offset !== undefined
  // With the timestamp, a topic that was created again does not pass for the old one.
  const place = hasOrigin
    ? [topic, partition, offset, timestamp]
    : [record.topic, record.partition, record.offset, record.timestamp]
  return {
    record,
    id: place.join(':'),
    origin: hasOrigin ? { topic: topic as string, partition: Number(partition) } : undefined,
    group: text(record, 'origin.group'),
    error: [text(record, 'error.code'), text(record, 'error.message')].filter(Boolean).join(': '),
  }
}

/** Whether the code, the name, the message or a cause of the letter's error holds the text, which is in lower case. */
export function hasError({ record }: Letter, wanted: string): boolean {
  // Of a repeated header, the last tells of the latest failure.
  const latest = new Map(record.headers.map(({ key, value }) => [key, value]))
  return [...latest].some(
    ([key, value]) => key.startsWith('odradek.error.') && value?.toString().toLowerCase().includes(wanted),
  )
}

/** The application's own headers, and the mark. */
export function restoredHeaders({ record, id }: Letter): Header[] {
  return [
    ...record.headers.filter(({ key }) => !OUR_HEADERS.test(key)),
    { key: REDRIVE_HEADER, value: Buffer.from(id) },
  ]
}
