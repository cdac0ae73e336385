import { api, array, bool, bytes, field, int16, int32, list, nullable, string } from '../schema.ts'

export const JoinGroup = api({
  name: 'JoinGroup',
  key: 11,
  versions: [0, 9],
  flexibleSince: 6,
  clientThrottlesSince: 3,
  request: {
    groupId: string,
    sessionTimeoutMs: int32,
    rebalanceTimeoutMs: field(int32, { since: 1, default: -1, ignorable: true }),
    memberId: string,
    groupInstanceId: field(nullable(string), { since: 5, default: null }),
    protocolType: string,
    protocols: list({ name: string, metadata: bytes }),
    reason: field(nullable(string), { since: 8, default: null, ignorable: true }),
  },
  response: {
    throttleTimeMs: field(int32, { since: 2, ignorable: true }),
    errorCode: int16,
    generationId: field(int32, { default: -1 }),
    protocolType: field(nullable(string), { since: 7, default: null, ignorable: true }),
    protocolName: nullable(string, 7),
    leader: string,
    skipAssignment: field(bool, { since: 9 }),
    memberId: string,
    members: list({
      memberId: string,
      groupInstanceId: field(nullable(string), { since: 5, default: null, ignorable: true }),
      metadata: bytes,
    }),
  },
})

export const SyncGroup = api({
  name: 'SyncGroup',
  key: 14,
  versions: [0, 5],
  flexibleSince: 4,
  clientThrottlesSince: 2,
  request: {
    groupId: string,
    generationId: int32,
    memberId: string,
    groupInstanceId: field(nullable(string), { since: 3, default: null }),
    protocolType: field(nullable(string), { since: 5, default: null, ignorable: true }),
    protocolName: field(nullable(string), { since: 5, default: null, ignorable: true }),
    assignments: list({ memberId: string, assignment: bytes }),
  },
  response: {
    throttleTimeMs: field(int32, { since: 1, ignorable: true }),
    errorCode: int16,
    protocolType: field(nullable(string), { since: 5, default: null, ignorable: true }),
    protocolName: field(nullable(string), { since: 5, default: null, ignorable: true }),
    assignment: bytes,
  },
})

export const Heartbeat = api({
  name: 'Heartbeat',
  key: 12,
  versions: [0, 4],
  flexibleSince: 4,
  clientThrottlesSince: 2,
  request: {
    groupId: string,
    generationId: int32,
    memberId: string,
    groupInstanceId: field(nullable(string), { since: 3, default: null }),
  },
  response: {
    throttleTimeMs: field(int32, { since: 1, ignorable: true }),
    errorCode: int16,
  },
})

export const LeaveGroup = api({
  name: 'LeaveGroup',
  key: 13,
  versions: [0, 5],
  flexibleSince: 4,
  clientThrottlesSince: 2,
  request: {
    groupId: string,
    memberId: field(string, { until: 2 }),
    members: field(
      list({
        memberId: string,
        groupInstanceId: field(nullable(string), { default: null }),
        reason: field(nullable(string), { since: 5, default: null, ignorable: true }),
      }),
      { since: 3 },
    ),
  },
  response: {
    throttleTimeMs: field(int32, { since: 1, ignorable: true }),
    errorCode: int16,
    members: field(list({ memberId: string, groupInstanceId: nullable(string), errorCode: int16 }), { since: 3 }),
  },
})

export const DescribeGroups = api({
  name: 'DescribeGroups',
  key: 15,
  versions: [0, 6],
  flexibleSince: 5,
  clientThrottlesSince: 2,
  request: {
    groups: array(string),
    includeAuthorizedOperations: field(bool, { since: 3 }),
  },
  response: {
    throttleTimeMs: field(int32, { since: 1, ignorable: true }),
    groups: list({
      errorCode: int16,
      errorMessage: field(nullable(string), { since: 6, default: null }),
      groupId: string,
      groupState: string,
      protocolType: string,
      protocolData: string,
      members: list({
        memberId: string,
        groupInstanceId: field(nullable(string), { since: 4, default: null, ignorable: true }),
        clientId: string,
        clientHost: string,
        memberMetadata: bytes,
        memberAssignment: bytes,
      }),
      authorizedOperations: field(int32, { since: 3, default: -0x80000000 }),
    }),
  },
})
