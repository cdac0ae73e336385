import {
  anObject,
  boolean,
  type Check,
  callable,
  fields,
  integer,
  MAX_INT32,
  milliseconds,
  must,
  text,
  waitMs,
} from '../client/checks.ts'
import { clientChecks, clientHints } from '../client/options.ts'
import { topicName } from '../client/topics.ts'
import { selectTopics } from './topics.ts'
import type { CommonOptions, Topics } from './types.ts'

export const MAX_BUFFERED_BYTES = 32 * 1024 * 1024
export const MAX_PROCESSING_MS = 300_000
export const SESSION_TIMEOUT_MS = 45_000
export const HEARTBEAT_INTERVAL_MS = 3000

export const recordsPerSecond = must('a number above 0, or Infinity', (value) => typeof value === 'number' && value > 0)

const deserializerChecks = { key: callable, value: callable }
const byTopic: Check = (value, name) => {
  anObject(value, name)
  for (const [topic, own] of Object.entries(value as object)) {
    topicName(topic, name)
    if (own !== 'original') fields(deserializerChecks)(own, `${name}.${topic}`)
  }
}

export const commonChecks: Record<keyof CommonOptions, Check> = {
  ...clientChecks,
  topics: (value, name) => void selectTopics(value as Topics, name),
  rack: text,
  deserializers: fields({ ...deserializerChecks, topics: byTopic }),
  onFailure: callable,
  deadLetterTopic: topicName,
  maxRecordsPerSecond: recordsPerSecond,
  maxBufferedBytes: integer(1024),
  maxInflatedBytes: integer(1024, MAX_INT32),
  checkCrc: boolean,
  codecs: fields({ gzip: callable, snappy: callable, lz4: callable, zstd: callable }),
  maxProcessingMs: milliseconds,
  closeTimeoutMs: waitMs,
}

/** Names that people bring from other clients. */
export const hints = {
  ...clientHints,
  group: 'Use "groupId"',
  fromBeginning: `Use "from": 'earliest' (the default) or 'latest'`,
  'auto.offset.reset': 'Use "from" and "onOutOfRange"',
  'enable.auto.commit': 'Use "autoCommit"',
  'group.instance.id': 'Use "instanceId"',
  'isolation.level': 'Use "isolation"',
  'max.poll.interval.ms': 'Use "maxProcessingMs"',
  'max.poll.records': 'Pass "maxRecords" to poll(), batches() or run()',
  'partition.assignment.strategy': 'Use "assignors"',
  'client.rack': 'Use "rack"',
}

/** Each handler that runs is a promise and a record in memory. Far past this, more of them only hides a mistake. */
export const concurrency = integer(1, 100_000)
