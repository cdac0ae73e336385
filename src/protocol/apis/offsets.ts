import { api, array, bool, field, int16, int32, int64, list, nullable, string, uuid } from '../schema.ts'

export const OffsetFetch = api({
  name: 'OffsetFetch',
  key: 9,
  versions: [1, 10],
  flexibleSince: 6,
  clientThrottlesSince: 4,
  request: {
    groupId: field(string, { until: 7 }),
    topics: field(nullable(list({ name: string, partitionIndexes: array(int32) }), 2), { until: 7 }),
    groups: field(
      list({
        groupId: string,
        memberId: field(nullable(string), { since: 9, default: null, ignorable: true }),
        memberEpoch: field(int32, { since: 9, default: -1, ignorable: true }),
        topics: nullable(
          list({
            name: field(string, { until: 9, ignorable: true }),
            topicId: field(uuid, { since: 10, ignorable: true }),
            partitionIndexes: array(int32),
          }),
        ),
      }),
      { since: 8 },
    ),
    requireStable: field(bool, { since: 7 }),
  },
  response: {
    throttleTimeMs: field(int32, { since: 3, ignorable: true }),
    topics: field(
      list({
        name: string,
        partitions: list({
          partitionIndex: int32,
          committedOffset: int64,
          committedLeaderEpoch: field(int32, { since: 5, default: -1, ignorable: true }),
          metadata: nullable(string),
          errorCode: int16,
        }),
      }),
      { until: 7 },
    ),
    errorCode: field(int16, { since: 2, until: 7, ignorable: true }),
    groups: field(
      list({
        groupId: string,
        topics: list({
          name: field(string, { until: 9, ignorable: true }),
          topicId: field(uuid, { since: 10, ignorable: true }),
          partitions: list({
            partitionIndex: int32,
            committedOffset: int64,
            committedLeaderEpoch: field(int32, { default: -1 }),
            metadata: nullable(string),
            errorCode: int16,
          }),
        }),
        errorCode: field(int16),
      }),
      { since: 8 },
    ),
  },
})

export const OffsetCommit = api({
  name: 'OffsetCommit',
  key: 8,
  versions: [2, 10],
  flexibleSince: 8,
  clientThrottlesSince: 4,
  request: {
    groupId: string,
    generationIdOrMemberEpoch: field(int32, { default: -1 }),
    memberId: field(string),
    groupInstanceId: field(nullable(string), { since: 7, default: null }),
    retentionTimeMs: field(int64, { until: 4, default: -1n, ignorable: true }),
    topics: list({
      name: field(string, { until: 9, ignorable: true }),
      topicId: field(uuid, { since: 10, ignorable: true }),
      partitions: list({
        partitionIndex: int32,
        committedOffset: int64,
        committedLeaderEpoch: field(int32, { since: 6, default: -1, ignorable: true }),
        committedMetadata: nullable(string),
      }),
    }),
  },
  response: {
    throttleTimeMs: field(int32, { since: 3, ignorable: true }),
    topics: list({
      name: field(string, { until: 9, ignorable: true }),
      topicId: field(uuid, { since: 10, ignorable: true }),
      partitions: list({ partitionIndex: int32, errorCode: int16 }),
    }),
  },
})
