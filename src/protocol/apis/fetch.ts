import {
  api,
  array,
  field,
  int8,
  int16,
  int32,
  int64,
  list,
  nullable,
  records,
  string,
  struct,
  uuid,
} from '../schema.ts'
import { endpoints } from './common.ts'

export const Fetch = api({
  name: 'Fetch',
  key: 1,
  versions: [4, 18],
  flexibleSince: 12,
  clientThrottlesSince: 8,
  request: {
    clusterId: field(nullable(string), { since: 12, tag: 0, default: null, ignorable: true }),
    replicaId: field(int32, { until: 14, default: -1 }),
    replicaState: field(
      struct({
        replicaId: field(int32, { default: -1 }),
        replicaEpoch: field(int64, { default: -1n }),
      }),
      { since: 15, tag: 1 },
    ),
    maxWaitMs: int32,
    minBytes: int32,
    maxBytes: field(int32, { default: 0x7fffffff }),
    isolationLevel: field(int8),
    sessionId: field(int32, { since: 7, ignorable: true }),
    sessionEpoch: field(int32, { since: 7, default: -1, ignorable: true }),
    topics: list({
      topic: field(string, { until: 12, ignorable: true }),
      topicId: field(uuid, { since: 13, ignorable: true }),
      partitions: list({
        partition: int32,
        currentLeaderEpoch: field(int32, { since: 9, default: -1, ignorable: true }),
        fetchOffset: int64,
        lastFetchedEpoch: field(int32, { since: 12, default: -1 }),
        logStartOffset: field(int64, { since: 5, default: -1n, ignorable: true }),
        partitionMaxBytes: int32,
        replicaDirectoryId: field(uuid, { since: 17, tag: 0, ignorable: true }),
        highWatermark: field(int64, { since: 18, tag: 1, default: 0x7fffffffffffffffn, ignorable: true }),
      }),
    }),
    forgottenTopicsData: field(
      list({
        topic: field(string, { until: 12, ignorable: true }),
        topicId: field(uuid, { since: 13, ignorable: true }),
        partitions: array(int32),
      }),
      { since: 7 },
    ),
    rackId: field(string, { since: 11, ignorable: true }),
  },
  response: {
    throttleTimeMs: field(int32),
    errorCode: field(int16, { since: 7, ignorable: true }),
    sessionId: field(int32, { since: 7 }),
    responses: list({
      topic: field(string, { until: 12, ignorable: true }),
      topicId: field(uuid, { since: 13, ignorable: true }),
      partitions: list({
        partitionIndex: int32,
        errorCode: int16,
        highWatermark: int64,
        lastStableOffset: field(int64, { default: -1n }),
        logStartOffset: field(int64, { since: 5, default: -1n, ignorable: true }),
        divergingEpoch: field(
          struct({
            epoch: field(int32, { default: -1 }),
            endOffset: field(int64, { default: -1n }),
          }),
          { since: 12, tag: 0 },
        ),
        currentLeader: field(
          struct({
            leaderId: field(int32, { default: -1 }),
            leaderEpoch: field(int32, { default: -1 }),
          }),
          { since: 12, tag: 1 },
        ),
        snapshotId: field(
          struct({
            endOffset: field(int64, { default: -1n }),
            epoch: field(int32, { default: -1 }),
          }),
          { since: 12, tag: 2 },
        ),
        abortedTransactions: field(nullable(list({ producerId: int64, firstOffset: int64 }))),
        preferredReadReplica: field(int32, { since: 11, default: -1 }),
        records: nullable(records),
      }),
    }),
    nodeEndpoints: field(endpoints, { since: 16, tag: 0 }),
  },
})

export const ListOffsets = api({
  name: 'ListOffsets',
  key: 2,
  versions: [1, 11],
  flexibleSince: 6,
  clientThrottlesSince: 3,
  request: {
    replicaId: int32,
    isolationLevel: field(int8, { since: 2 }),
    topics: list({
      name: string,
      partitions: list({
        partitionIndex: int32,
        currentLeaderEpoch: field(int32, { since: 4, default: -1, ignorable: true }),
        timestamp: int64,
      }),
    }),
    timeoutMs: field(int32, { since: 10, ignorable: true }),
  },
  response: {
    throttleTimeMs: field(int32, { since: 2, ignorable: true }),
    topics: list({
      name: string,
      partitions: list({
        partitionIndex: int32,
        errorCode: int16,
        timestamp: field(int64, { default: -1n }),
        offset: field(int64, { default: -1n }),
        leaderEpoch: field(int32, { since: 4, default: -1 }),
      }),
    }),
  },
})

export const OffsetForLeaderEpoch = api({
  name: 'OffsetForLeaderEpoch',
  key: 23,
  versions: [2, 4],
  flexibleSince: 4,
  clientThrottlesSince: 2,
  request: {
    replicaId: field(int32, { since: 3, default: -2, ignorable: true }),
    topics: list({
      topic: string,
      partitions: list({
        partition: int32,
        currentLeaderEpoch: field(int32, { default: -1 }),
        leaderEpoch: int32,
      }),
    }),
  },
  response: {
    throttleTimeMs: field(int32),
    topics: list({
      topic: string,
      partitions: list({
        errorCode: int16,
        partition: int32,
        leaderEpoch: field(int32, { default: -1 }),
        endOffset: field(int64, { default: -1n }),
      }),
    }),
  },
})
