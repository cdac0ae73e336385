import {
  arrayOf,
  boolean,
  type Check,
  callable,
  fields,
  having,
  integer,
  isDate,
  MAX_INT32,
  milliseconds,
  must,
  oneOf,
  text,
} from '../client/checks.ts'
import { topicName } from '../client/topics.ts'
import { MAX_RESPONSE_BYTES } from '../cluster/index.ts'
import { invalidOption } from '../errors.ts'
import type { FetchSettings } from '../fetch/index.ts'
import { type Assignor, builtInAssignors, type MemberOptions } from '../group/index.ts'
import { partitionKey } from '../partitions.ts'
import {
  commonChecks,
  HEARTBEAT_INTERVAL_MS,
  hints,
  MAX_BUFFERED_BYTES,
  MAX_PROCESSING_MS,
  SESSION_TIMEOUT_MS,
} from '../processing/options.ts'
import { retryCheck } from '../processing/retries.ts'
import { checkSelection, selectTopics } from '../processing/topics.ts'
import type { AnyOptions, ConsumerOptions } from './types.ts'

/** A shorter session can end before its join does, and the member would then join for ever. */
const MIN_SESSION_MS = 500

function sessionTimeout(value: unknown, name: string): void {
  milliseconds(value, name)
  must(`in milliseconds, and at least ${MIN_SESSION_MS}`, (ms) => Number(ms) >= MIN_SESSION_MS)(value, name)
}

const isLandmark = (value: unknown): boolean => value === 'earliest' || value === 'latest' || isDate(value)
const isOffset = (value: unknown): boolean => typeof value === 'bigint' && value >= 0n && value < 2n ** 63n
const partitionFields = { topic: topicName, partition: integer(0, MAX_INT32) }

export const offset = must('a bigint of at least 0, such as 42n', isOffset)
export const seekTarget = must("a bigint of at least 0 (such as 42n), 'earliest', 'latest' or a Date", (value) => {
  return isOffset(value) || isLandmark(value)
})
export const aPartition = having(partitionFields)
export const somePartitions = arrayOf(aPartition)

const assignor: Check = (value, name) => {
  if (typeof value === 'string') oneOf(...Object.keys(builtInAssignors))(value, name)
  else having({ name: text, assign: callable })(value, name)
}

const retryTopicFields = { topic: topicName, delayMs: integer(0, 365 * 24 * 3_600_000) }

const consumerChecks: Record<keyof ConsumerOptions, Check> = {
  ...commonChecks,
  retry: retryCheck,
  retryTopics: arrayOf((value, name) => {
    having(retryTopicFields)(value, name)
    fields(retryTopicFields)(value, name)
  }, 1),
  groupId: text,
  partitions: arrayOf((value, name) => {
    aPartition(value, name)
    fields({ ...partitionFields, offset: seekTarget })(value, name)
  }, 1),
  instanceId: must("up to 249 letters, digits, '.', '_' and '-'", (value) => {
    return typeof value === 'string' && /^[\w.-]{1,249}$/.test(value)
  }),
  from: must("'earliest', 'latest' or a Date", isLandmark),
  until: must("'end' or a Date in the past", (value) => value === 'end' || (isDate(value) && +value <= Date.now())),
  onOutOfRange: oneOf('resume', 'fail'),
  isolation: oneOf('read_committed', 'read_uncommitted'),
  fetch: fields({ minBytes: integer(1, MAX_INT32), maxWaitMs: milliseconds, maxPartitionBytes: integer(1, MAX_INT32) }),
  threads: integer(0, 16),
  autoCommit: boolean,
  autoCommitIntervalMs: milliseconds,
  groupProtocol: oneOf('classic', 'consumer'),
  assignors: arrayOf(assignor, 1),
  serverAssignor: text,
  onAssigned: callable,
  onRevoked: callable,
  onLost: callable,
  sessionTimeoutMs: sessionTimeout,
  heartbeatIntervalMs: milliseconds,
}

/** Checks what the cluster layer does not: it sees to `brokers`, `tls` and `sasl`. */
export function checkOptions(options: AnyOptions): void {
  fields(consumerChecks, hints)(options, '')
  const { groupId, partitions, topics, groupProtocol, assignors, serverAssignor } = options
  // An unset environment variable must not turn a group member into a reader of everything.
  if ('groupId' in options && groupId === undefined) {
    throw invalidOption('groupId', 'is undefined. Set it, or leave it out to read without a group')
  }
  if (partitions && topics !== undefined) throw invalidOption('partitions', 'cannot be used with "topics"')
  if (partitions && new Set(partitions.map(partitionKey)).size < partitions.length) {
    throw invalidOption('partitions', 'lists a partition twice')
  }
  checkSelection(selectTopics(partitions?.map(({ topic }) => topic) ?? topics ?? []), options)
  if (partitions && options.retryTopics) throw invalidOption('retryTopics', 'cannot be used with "partitions"')
  for (const name of ['instanceId', 'assignors', 'serverAssignor'] as const) {
    if (options[name] !== undefined && (groupId === undefined || partitions)) {
      throw invalidOption(name, 'is for members of a group: it needs "groupId", and no "partitions"')
    }
  }
  if (assignors && groupProtocol === 'consumer') {
    throw invalidOption('assignors', `is for classic groups. Under groupProtocol 'consumer', use "serverAssignor"`)
  }
  if (serverAssignor !== undefined && groupProtocol !== 'consumer') {
    throw invalidOption('serverAssignor', `needs groupProtocol 'consumer'. Classic groups use "assignors"`)
  }
  if ((options.heartbeatIntervalMs ?? 0) >= (options.sessionTimeoutMs ?? SESSION_TIMEOUT_MS)) {
    throw invalidOption('heartbeatIntervalMs', 'must be below "sessionTimeoutMs"')
  }
}

export function fetchSettings(options: AnyOptions): FetchSettings {
  return {
    readCommitted: options.isolation !== 'read_uncommitted',
    rack: options.rack,
    threads: options.threads,
    minBytes: options.fetch?.minBytes ?? 1,
    maxWaitMs: options.fetch?.maxWaitMs ?? 500,
    maxPartitionBytes: options.fetch?.maxPartitionBytes,
    maxBufferedBytes: options.maxBufferedBytes ?? MAX_BUFFERED_BYTES,
    // A response holds more than records, and must stay under the cap all the same.
    maxFetchBytes: Math.floor((options.maxResponseBytes ?? MAX_RESPONSE_BYTES) / 2),
    checkCrc: options.checkCrc ?? true,
    codecs: options.codecs,
    maxInflatedBytes: options.maxInflatedBytes,
  }
}

export function memberOptions(options: AnyOptions, groupId: string): MemberOptions {
  const sessionTimeoutMs = options.sessionTimeoutMs ?? SESSION_TIMEOUT_MS
  return {
    groupId,
    protocol: options.groupProtocol ?? 'classic',
    instanceId: options.instanceId,
    rack: options.rack,
    assignors: options.assignors?.map((each): Assignor => (typeof each === 'string' ? builtInAssignors[each] : each)),
    serverAssignor: options.serverAssignor,
    sessionTimeoutMs,
    heartbeatIntervalMs:
      options.heartbeatIntervalMs ?? Math.min(HEARTBEAT_INTERVAL_MS, Math.ceil(sessionTimeoutMs / 3)),
    rebalanceTimeoutMs: options.maxProcessingMs ?? MAX_PROCESSING_MS,
  }
}
