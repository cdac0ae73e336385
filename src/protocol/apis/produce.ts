import { api, field, int16, int32, int64, list, nullable, records, string, struct, uuid } from '../schema.ts'
import { endpoints } from './common.ts'

export const Produce = api({
  name: 'Produce',
  key: 0,
  versions: [3, 13],
  flexibleSince: 9,
  clientThrottlesSince: 6,
  request: {
    transactionalId: field(nullable(string), { default: null }),
    acks: int16,
    timeoutMs: int32,
    topicData: list({
      name: field(string, { until: 12, ignorable: true }),
      topicId: field(uuid, { since: 13, ignorable: true }),
      partitionData: list({ index: int32, records: nullable(records) }),
    }),
  },
  response: {
    responses: list({
      name: field(string, { until: 12, ignorable: true }),
      topicId: field(uuid, { since: 13, ignorable: true }),
      partitionResponses: list({
        index: int32,
        errorCode: int16,
        baseOffset: int64,
        logAppendTimeMs: field(int64, { default: -1n }),
        logStartOffset: field(int64, { since: 5, default: -1n, ignorable: true }),
        recordErrors: field(
          list({
            batchIndex: int32,
            batchIndexErrorMessage: field(nullable(string), { default: null }),
          }),
          { since: 8, ignorable: true },
        ),
        errorMessage: field(nullable(string), { since: 8, default: null, ignorable: true }),
        currentLeader: field(
          struct({
            leaderId: field(int32, { default: -1 }),
            leaderEpoch: field(int32, { default: -1 }),
          }),
          { since: 10, tag: 0 },
        ),
      }),
    }),
    throttleTimeMs: field(int32),
    nodeEndpoints: field(endpoints, { since: 10, tag: 0 }),
  },
})

export const InitProducerId = api({
  name: 'InitProducerId',
  key: 22,
  versions: [0, 5],
  flexibleSince: 2,
  clientThrottlesSince: 1,
  request: {
    transactionalId: nullable(string),
    transactionTimeoutMs: int32,
    producerId: field(int64, { since: 3, default: -1n }),
    producerEpoch: field(int16, { since: 3, default: -1 }),
  },
  response: {
    throttleTimeMs: field(int32),
    errorCode: int16,
    producerId: field(int64, { default: -1n }),
    producerEpoch: int16,
  },
})
