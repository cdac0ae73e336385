// The arguments of Admin's methods.
import {
  anObject,
  arrayOf,
  boolean,
  type Check,
  having,
  integer,
  isDate,
  MAX_INT32,
  must,
  oneOf,
} from '../client/checks.ts'
import { topicName } from '../client/topics.ts'
import { invalidOption } from '../errors.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'

const id = integer(0, MAX_INT32)
const offset = must('a bigint of at least 0n', (value) => typeof value === 'bigint' && value >= 0n && value < 2n ** 63n)
const optionalText = must('a string or null', (value) => value == null || typeof value === 'string')
const configValue = must('a string, a number or a boolean', (value) => {
  return ['string', 'bigint', 'boolean'].includes(typeof value) || Number.isFinite(value)
})
const config: Check = (value, name) => {
  anObject(value, name)
  for (const [key, each] of Object.entries(value as object)) configValue(each, `${name}.${key}`)
}

/** A list that says something about each partition, and so must not name one twice. */
function perPartition(others: Record<string, Check>): Check {
  return (value, name) => {
    arrayOf(having({ topic: topicName, partition: id, ...others }))(value, name)
    const seen = new Set<string>()
    for (const key of (value as TopicPartition[]).map(partitionKey)) {
      if (seen.has(key)) throw invalidOption(name, `names partition ${key} twice`)
      seen.add(key)
    }
  }
}

export const topicNames = arrayOf(topicName)
export const partitionCount = integer(1, MAX_INT32)
export const isolation = oneOf('read_committed', 'read_uncommitted')
export const logOffsets = perPartition({ offset })
export const commits = perPartition({ nextOffset: offset, metadata: optionalText })
export const place = must("'earliest', 'latest' or a Date", (value) => {
  return value === 'earliest' || value === 'latest' || isDate(value)
})

export const topicOrPartitions: Check = (value, name) => {
  const check = typeof value === 'string' ? topicName : arrayOf(having({ topic: topicName, partition: id }))
  check(value, name)
}

export const configResource: Check = (value, name) => {
  anObject(value, name)
  const check = 'topic' in (value as object) ? having({ topic: topicName }) : having({ broker: id })
  check(value, name)
}

export const growth = { replicas: arrayOf(arrayOf(id, 1), 1), validateOnly: boolean }
export const newTopic = { ...growth, partitions: partitionCount, replicationFactor: integer(1, 0x7fff), config }

/** Names that people bring from other clients. */
export const hints = {
  numPartitions: 'Use "partitions"',
  configEntries: 'Use "config", an object of names and values',
  replicaAssignment: 'Use "replicas", a list of broker ids for each partition',
}
