import { api, array, bool, field, int8, int16, int32, list, nullable, string, struct, uuid } from '../schema.ts'
import { heartbeatResponse } from './common.ts'

export const ConsumerGroupHeartbeat = api({
  name: 'ConsumerGroupHeartbeat',
  key: 68,
  versions: [0, 1],
  flexibleSince: 0,
  clientThrottlesSince: 0,
  request: {
    groupId: string,
    memberId: string,
    memberEpoch: int32,
    instanceId: field(nullable(string), { default: null }),
    rackId: field(nullable(string), { default: null }),
    rebalanceTimeoutMs: field(int32, { default: -1 }),
    subscribedTopicNames: field(nullable(array(string)), { default: null }),
    subscribedTopicRegex: field(nullable(string), { since: 1, default: null }),
    serverAssignor: field(nullable(string), { default: null }),
    topicPartitions: field(nullable(list({ topicId: uuid, partitions: array(int32) })), { default: null }),
  },
  response: heartbeatResponse,
})

export const ConsumerGroupDescribe = api({
  name: 'ConsumerGroupDescribe',
  key: 69,
  versions: [0, 1],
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
        instanceId: field(nullable(string), { default: null }),
        rackId: field(nullable(string), { default: null }),
        memberEpoch: int32,
        clientId: string,
        clientHost: string,
        subscribedTopicNames: array(string),
        subscribedTopicRegex: field(nullable(string), { default: null }),
        assignment: struct({
          topicPartitions: list({ topicId: uuid, topicName: string, partitions: array(int32) }),
        }),
        targetAssignment: struct({
          topicPartitions: list({ topicId: uuid, topicName: string, partitions: array(int32) }),
        }),
        memberType: field(int8, { since: 1, default: -1, ignorable: true }),
      }),
      authorizedOperations: field(int32, { default: -0x80000000 }),
    }),
  },
})
