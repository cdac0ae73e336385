import { api, array, bool, field, int8, int16, int32, list, nullable, string, uuid } from '../schema.ts'

export const Metadata = api({
  name: 'Metadata',
  key: 3,
  versions: [0, 13],
  flexibleSince: 9,
  clientThrottlesSince: 6,
  request: {
    topics: nullable(
      list({
        topicId: field(uuid, { since: 10, ignorable: true }),
        name: nullable(string, 10),
      }),
      1,
    ),
    allowAutoTopicCreation: field(bool, { since: 4, default: true }),
    includeClusterAuthorizedOperations: field(bool, { since: 8, until: 10 }),
    includeTopicAuthorizedOperations: field(bool, { since: 8 }),
  },
  response: {
    throttleTimeMs: field(int32, { since: 3, ignorable: true }),
    brokers: list({
      nodeId: int32,
      host: string,
      port: int32,
      rack: field(nullable(string), { since: 1, default: null, ignorable: true }),
    }),
    clusterId: field(nullable(string), { since: 2, default: null, ignorable: true }),
    controllerId: field(int32, { since: 1, default: -1, ignorable: true }),
    topics: list({
      errorCode: int16,
      name: nullable(string, 12),
      topicId: field(uuid, { since: 10, ignorable: true }),
      isInternal: field(bool, { since: 1, ignorable: true }),
      partitions: list({
        errorCode: int16,
        partitionIndex: int32,
        leaderId: int32,
        leaderEpoch: field(int32, { since: 7, default: -1, ignorable: true }),
        replicaNodes: array(int32),
        isrNodes: array(int32),
        offlineReplicas: field(array(int32), { since: 5, ignorable: true }),
      }),
      topicAuthorizedOperations: field(int32, { since: 8, default: -0x80000000 }),
    }),
    clusterAuthorizedOperations: field(int32, { since: 8, until: 10, default: -0x80000000 }),
    errorCode: field(int16, { since: 13, ignorable: true }),
  },
})

export const FindCoordinator = api({
  name: 'FindCoordinator',
  key: 10,
  versions: [0, 6],
  flexibleSince: 3,
  clientThrottlesSince: 2,
  request: {
    key: field(string, { until: 3 }),
    keyType: field(int8, { since: 1 }),
    coordinatorKeys: field(array(string), { since: 4 }),
  },
  response: {
    throttleTimeMs: field(int32, { since: 1, ignorable: true }),
    errorCode: field(int16, { until: 3 }),
    errorMessage: field(nullable(string), { since: 1, until: 3, ignorable: true }),
    nodeId: field(int32, { until: 3 }),
    host: field(string, { until: 3 }),
    port: field(int32, { until: 3 }),
    coordinators: field(
      list({
        key: string,
        nodeId: int32,
        host: string,
        port: int32,
        errorCode: int16,
        errorMessage: field(nullable(string)),
      }),
      { since: 4 },
    ),
  },
})
