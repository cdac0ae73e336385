import type { JavaRecord } from '../support/kafka/index.ts'
import { doneListOf } from './checkpoint.ts'
import { type Event, nameOf } from './history.ts'

const FIRST_FLEXIBLE_VERSION = 4

/** Reads a group's offset commit out of the brokers' own log. Other records there describe groups. */
export function storedCommit({ key, value, timestamp }: JavaRecord, group: string): Event[] {
  if (!key || !value || key.readInt16BE(0) > 1) return []
  const topicAt = 4 + key.readInt16BE(2)
  if (key.toString('utf8', 4, topicAt) !== group) return []
  const topic = key.toString('utf8', topicAt + 2, key.length - 4)
  const partition = nameOf({ topic, partition: key.readInt32BE(key.length - 4) })
  const offset = Number(value.readBigInt64BE(2))
  return [
    { at: timestamp, member: 'broker', type: 'stored', partition, offset, done: doneListOf(metadataOf(value), offset) },
  ]
}

/** It follows the version, the offset and the leader epoch. */
function metadataOf(value: Buffer): string {
  const at = 14
  if (value.readInt16BE(0) < FIRST_FLEXIBLE_VERSION)
    return value.toString('utf8', at + 2, at + 2 + value.readInt16BE(at))
  // One more than its length, as a varint of one or two bytes.
  const long = value[at]! >= 0x80
  const start = at + (long ? 2 : 1)
  return value.toString('utf8', start, start + (long ? (value[at]! & 0x7f) + (value[at + 1]! << 7) : value[at]!) - 1)
}
