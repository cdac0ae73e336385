import {
  api,
  array,
  bool,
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
import { endpoints, heartbeatResponse } from './common.ts'

export const ShareGroupHeartbeat = api({
  name: 'ShareGroupHeartbeat',
  key: 76,
  versions: [1, 1],
  flexibleSince: 0,
  clientThrottlesSince: 0,
  request: {
    groupId: string,
    memberId: string,
    memberEpoch: int32,
    rackId: field(nullable(string), { default: null }),
    subscribedTopicNames: field(nullable(array(string)), { default: null }),
  },
  response: heartbeatResponse,
})

export const ShareFetch = api({
  name: 'ShareFetch',
  key: 78,
  versions: [1, 2],
  flexibleSince: 0,
  clientThrottlesSince: 0,
  request: {
    groupId: field(nullable(string), { default: null }),
    memberId: nullable(string),
    shareSessionEpoch: int32,
    maxWaitMs: int32,
    minBytes: int32,
    maxBytes: field(int32, { default: 0x7fffffff }),
    maxRecords: field(int32),
    batchSize: field(int32),
    shareAcquireMode: field(int8, { since: 2, ignorable: true }),
    isRenewAck: field(bool, { since: 2 }),
    topics: list({
      topicId: uuid,
      partitions: list({
        partitionIndex: int32,
        acknowledgementBatches: list({ firstOffset: int64, lastOffset: int64, acknowledgeTypes: array(int8) }),
      }),
    }),
    forgottenTopicsData: list({ topicId: uuid, partitions: array(int32) }),
  },
  response: {
    throttleTimeMs: field(int32),
    errorCode: int16,
    errorMessage: field(nullable(string), { default: null }),
    acquisitionLockTimeoutMs: field(int32),
    responses: list({
      topicId: uuid,
      partitions: list({
        partitionIndex: int32,
        errorCode: int16,
        errorMessage: field(nullable(string), { default: null }),
        acknowledgeErrorCode: int16,
        acknowledgeErrorMessage: field(nullable(string), { default: null }),
        currentLeader: struct({ leaderId: int32, leaderEpoch: int32 }),
        // Apache allows null in version 0 only, but franz-go's kfake sends it for "no records" in every version.
        records: nullable(records),
        acquiredRecords: list({ firstOffset: int64, lastOffset: int64, deliveryCount: int16 }),
      }),
    }),
    nodeEndpoints: endpoints,
  },
})

export const ShareAcknowledge = api({
  name: 'ShareAcknowledge',
  key: 79,
  versions: [1, 2],
  flexibleSince: 0,
  clientThrottlesSince: 0,
  request: {
    groupId: field(nullable(string), { default: null }),
    memberId: nullable(string),
    shareSessionEpoch: int32,
    isRenewAck: field(bool, { since: 2 }),
    topics: list({
      topicId: uuid,
      partitions: list({
        partitionIndex: int32,
        acknowledgementBatches: list({ firstOffset: int64, lastOffset: int64, acknowledgeTypes: array(int8) }),
      }),
    }),
  },
  response: {
    throttleTimeMs: field(int32),
    errorCode: int16,
    errorMessage: field(nullable(string), { default: null }),
    acquisitionLockTimeoutMs: field(int32, { since: 2, ignorable: true }),
    responses: list({
      topicId: uuid,
      partitions: list({
        partitionIndex: int32,
        errorCode: int16,
        errorMessage: field(nullable(string), { default: null }),
        currentLeader: struct({ leaderId: int32, leaderEpoch: int32 }),
      }),
    }),
    nodeEndpoints: endpoints,
  },
})

export const ShareGroupDescribe = api({
  name: 'ShareGroupDescribe',
  key: 77,
  versions: [1, 1],
  flexibleSince: 0,
  clientThrottlesSince: 0,
  request: { groupIds: array(string), includeAuthorizedOperations: bool },
  response: {
    throttleTimeMs: field(int32),
    groups: list({
      errorCode: int16,
      errorMessage: field(nullable(string), { default: null }),
      groupId: string,
      groupState: string,
      groupEpoch: int32,
      assignmentEpoch: int32,
      assignorName: string,
      members: list({
        memberId: string,
        rackId: field(nullable(string), { default: null }),
        memberEpoch: int32,
        clientId: string,
        clientHost: string,
        subscribedTopicNames: array(string),
        assignment: struct({
          topicPartitions: list({ topicId: uuid, topicName: string, partitions: array(int32) }),
        }),
      }),
      authorizedOperations: field(int32, { default: -0x80000000 }),
    }),
  },
})
