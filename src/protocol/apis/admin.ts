import { api, array, bool, field, int8, int16, int32, int64, list, nullable, string, uuid } from '../schema.ts'

export const CreateTopics = api({
  name: 'CreateTopics',
  key: 19,
  versions: [2, 7],
  flexibleSince: 5,
  clientThrottlesSince: 3,
  request: {
    topics: list({
      name: string,
      numPartitions: int32,
      replicationFactor: int16,
      assignments: list({ partitionIndex: int32, brokerIds: array(int32) }),
      configs: list({ name: string, value: nullable(string) }),
    }),
    timeoutMs: field(int32, { default: 60000 }),
    validateOnly: field(bool),
  },
  response: {
    throttleTimeMs: field(int32),
    topics: list({
      name: string,
      topicId: field(uuid, { since: 7, ignorable: true }),
      errorCode: int16,
      errorMessage: field(nullable(string)),
      topicConfigErrorCode: field(int16, { since: 5, tag: 0, ignorable: true }),
      numPartitions: field(int32, { since: 5, default: -1, ignorable: true }),
      replicationFactor: field(int16, { since: 5, default: -1, ignorable: true }),
      configs: field(
        nullable(
          list({
            name: string,
            value: nullable(string),
            readOnly: bool,
            configSource: field(int8, { default: -1 }),
            isSensitive: bool,
          }),
        ),
        { since: 5, ignorable: true },
      ),
    }),
  },
})

export const DeleteTopics = api({
  name: 'DeleteTopics',
  key: 20,
  versions: [1, 6],
  flexibleSince: 4,
  clientThrottlesSince: 2,
  request: {
    topics: field(list({ name: field(nullable(string), { default: null }), topicId: field(uuid) }), { since: 6 }),
    topicNames: field(array(string), { until: 5, ignorable: true }),
    timeoutMs: int32,
  },
  response: {
    throttleTimeMs: field(int32),
    responses: list({
      name: nullable(string, 6),
      topicId: field(uuid, { since: 6, ignorable: true }),
      errorCode: int16,
      errorMessage: field(nullable(string), { since: 5, default: null, ignorable: true }),
    }),
  },
})

export const CreatePartitions = api({
  name: 'CreatePartitions',
  key: 37,
  versions: [0, 3],
  flexibleSince: 2,
  clientThrottlesSince: 1,
  request: {
    topics: list({ name: string, count: int32, assignments: nullable(list({ brokerIds: array(int32) })) }),
    timeoutMs: int32,
    validateOnly: field(bool),
  },
  response: {
    throttleTimeMs: field(int32),
    results: list({ name: string, errorCode: int16, errorMessage: field(nullable(string), { default: null }) }),
  },
})

export const DeleteRecords = api({
  name: 'DeleteRecords',
  key: 21,
  versions: [0, 2],
  flexibleSince: 2,
  clientThrottlesSince: 1,
  request: {
    topics: list({ name: string, partitions: list({ partitionIndex: int32, offset: int64 }) }),
    timeoutMs: int32,
  },
  response: {
    throttleTimeMs: field(int32),
    topics: list({ name: string, partitions: list({ partitionIndex: int32, lowWatermark: int64, errorCode: int16 }) }),
  },
})

export const ListGroups = api({
  name: 'ListGroups',
  key: 16,
  versions: [0, 5],
  flexibleSince: 3,
  clientThrottlesSince: 2,
  request: {
    statesFilter: field(array(string), { since: 4 }),
    typesFilter: field(array(string), { since: 5 }),
  },
  response: {
    throttleTimeMs: field(int32, { since: 1, ignorable: true }),
    errorCode: int16,
    groups: list({
      groupId: string,
      protocolType: string,
      groupState: field(string, { since: 4, ignorable: true }),
      groupType: field(string, { since: 5, ignorable: true }),
    }),
  },
})

export const DeleteGroups = api({
  name: 'DeleteGroups',
  key: 42,
  versions: [0, 3],
  flexibleSince: 2,
  clientThrottlesSince: 1,
  request: { groupsNames: array(string) },
  response: {
    throttleTimeMs: field(int32),
    results: list({
      groupId: string,
      errorCode: int16,
      errorMessage: field(nullable(string), { since: 3, default: null, ignorable: true }),
    }),
  },
})

export const DescribeConfigs = api({
  name: 'DescribeConfigs',
  key: 32,
  versions: [1, 4],
  flexibleSince: 4,
  clientThrottlesSince: 2,
  request: {
    resources: list({
      resourceType: int8,
      resourceName: string,
      configurationKeys: nullable(array(string)),
    }),
    includeSynonyms: field(bool),
    includeDocumentation: field(bool, { since: 3 }),
  },
  response: {
    throttleTimeMs: field(int32),
    results: list({
      errorCode: int16,
      errorMessage: nullable(string),
      resourceType: int8,
      resourceName: string,
      configs: list({
        name: string,
        value: nullable(string),
        readOnly: bool,
        configSource: field(int8, { default: -1 }),
        isSensitive: bool,
        synonyms: field(list({ name: string, value: nullable(string), source: int8 })),
        configType: field(int8, { since: 3, ignorable: true }),
        documentation: field(nullable(string), { since: 3, ignorable: true }),
      }),
    }),
  },
})
