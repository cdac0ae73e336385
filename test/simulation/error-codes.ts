// The error codes that a broker can give each request, by what Java's clients make of them.
import type { KafkaCode } from '../../src/protocol.ts'
import type { ApiName } from '../../src/testing/index.ts'

export type Code = keyof typeof KafkaCode

interface Codes {
  /** The client tries again. */
  passing: Code[]
  /** The group has dropped the member, which joins again. */
  evicting?: Code[]
  /** The client may stop with this error, and must lose nothing by it. */
  fatal?: Code[]
}

const COORDINATOR: Code[] = ['NOT_COORDINATOR', 'COORDINATOR_NOT_AVAILABLE', 'COORDINATOR_LOAD_IN_PROGRESS']
const LEADER: Code[] = [
  'NOT_LEADER_OR_FOLLOWER',
  'FENCED_LEADER_EPOCH',
  'UNKNOWN_LEADER_EPOCH',
  'KAFKA_STORAGE_ERROR',
  'UNKNOWN_TOPIC_OR_PARTITION',
  'REPLICA_NOT_AVAILABLE',
]
const CLASSIC: Code[] = ['UNKNOWN_MEMBER_ID', 'ILLEGAL_GENERATION']
const GROUP: Code[] = ['GROUP_AUTHORIZATION_FAILED', 'UNKNOWN_SERVER_ERROR']
const TOPIC: Code[] = ['TOPIC_AUTHORIZATION_FAILED']
const TRANSACTION: Code[] = [...COORDINATOR, 'CONCURRENT_TRANSACTIONS']
const SHARE: Code[] = [
  'NOT_LEADER_OR_FOLLOWER',
  'SHARE_SESSION_NOT_FOUND',
  'INVALID_SHARE_SESSION_EPOCH',
  'UNKNOWN_TOPIC_ID',
]

export const ERROR_CODES: Partial<Record<ApiName, Codes>> = {
  Metadata: { passing: ['LEADER_NOT_AVAILABLE'], fatal: TOPIC },
  FindCoordinator: { passing: ['COORDINATOR_NOT_AVAILABLE'], fatal: GROUP },
  Fetch: {
    passing: [
      ...LEADER,
      ...(['OFFSET_NOT_AVAILABLE', 'UNKNOWN_TOPIC_ID', 'INCONSISTENT_TOPIC_ID', 'UNKNOWN_SERVER_ERROR'] as const),
      // A follower that is behind says so of an offset that its leader has.
      'OFFSET_OUT_OF_RANGE',
      ...(['FETCH_SESSION_ID_NOT_FOUND', 'INVALID_FETCH_SESSION_EPOCH', 'FETCH_SESSION_TOPIC_ID_ERROR'] as const),
    ],
    fatal: [...TOPIC, 'CORRUPT_MESSAGE', 'UNSUPPORTED_COMPRESSION_TYPE'],
  },
  ListOffsets: {
    passing: [...LEADER, 'OFFSET_NOT_AVAILABLE', 'LEADER_NOT_AVAILABLE', 'REQUEST_TIMED_OUT', 'UNKNOWN_SERVER_ERROR'],
    fatal: TOPIC,
  },
  OffsetForLeaderEpoch: { passing: [...LEADER, 'LEADER_NOT_AVAILABLE', 'UNKNOWN_SERVER_ERROR'], fatal: TOPIC },
  OffsetFetch: { passing: [...COORDINATOR, 'UNSTABLE_OFFSET_COMMIT'], fatal: [...GROUP, ...TOPIC] },
  OffsetCommit: {
    passing: [
      ...COORDINATOR,
      'REQUEST_TIMED_OUT',
      'UNKNOWN_SERVER_ERROR',
      'UNKNOWN_TOPIC_OR_PARTITION',
      'OFFSET_METADATA_TOO_LARGE',
    ],
    evicting: [...CLASSIC, 'GROUP_ID_NOT_FOUND', 'STALE_MEMBER_EPOCH', 'REBALANCE_IN_PROGRESS'],
    fatal: ['GROUP_AUTHORIZATION_FAILED', ...TOPIC],
  },
  JoinGroup: {
    passing: [...COORDINATOR, 'REBALANCE_IN_PROGRESS'],
    evicting: ['UNKNOWN_MEMBER_ID'],
    fatal: [...GROUP, 'GROUP_MAX_SIZE_REACHED', 'INVALID_SESSION_TIMEOUT', 'INVALID_GROUP_ID', 'FENCED_INSTANCE_ID'],
  },
  SyncGroup: {
    passing: [...COORDINATOR, 'REBALANCE_IN_PROGRESS'],
    evicting: CLASSIC,
    fatal: [...GROUP, 'FENCED_INSTANCE_ID'],
  },
  Heartbeat: {
    passing: [...COORDINATOR, 'REBALANCE_IN_PROGRESS'],
    evicting: CLASSIC,
    fatal: [...GROUP, 'FENCED_INSTANCE_ID'],
  },
  LeaveGroup: { passing: [...COORDINATOR, 'UNKNOWN_SERVER_ERROR'], evicting: ['UNKNOWN_MEMBER_ID'] },
  DescribeGroups: { passing: COORDINATOR, fatal: GROUP },
  ConsumerGroupHeartbeat: {
    passing: COORDINATOR,
    evicting: ['UNKNOWN_MEMBER_ID', 'FENCED_MEMBER_EPOCH'],
    fatal: [
      ...GROUP,
      ...TOPIC,
      'GROUP_MAX_SIZE_REACHED',
      'UNSUPPORTED_ASSIGNOR',
      'INVALID_REQUEST',
      'FENCED_INSTANCE_ID',
    ],
  },
  ShareGroupHeartbeat: {
    passing: COORDINATOR,
    evicting: ['UNKNOWN_MEMBER_ID', 'FENCED_MEMBER_EPOCH'],
    fatal: [...GROUP, ...TOPIC, 'GROUP_MAX_SIZE_REACHED'],
  },
  ShareFetch: {
    passing: [...SHARE, 'SHARE_SESSION_LIMIT_REACHED', 'UNKNOWN_TOPIC_OR_PARTITION', 'KAFKA_STORAGE_ERROR'],
    fatal: TOPIC,
  },
  ShareAcknowledge: { passing: [...SHARE, 'INVALID_RECORD_STATE'] },
  Produce: {
    passing: [
      'NOT_LEADER_OR_FOLLOWER',
      'NOT_ENOUGH_REPLICAS',
      'KAFKA_STORAGE_ERROR',
      'REQUEST_TIMED_OUT',
      'UNKNOWN_TOPIC_OR_PARTITION',
      'CORRUPT_MESSAGE',
    ],
  },
  InitProducerId: { passing: TRANSACTION },
  AddPartitionsToTxn: { passing: TRANSACTION },
  AddOffsetsToTxn: { passing: TRANSACTION },
  TxnOffsetCommit: { passing: [...TRANSACTION, 'REQUEST_TIMED_OUT', 'UNKNOWN_TOPIC_OR_PARTITION'], evicting: CLASSIC },
  EndTxn: { passing: TRANSACTION },
}
