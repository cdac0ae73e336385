import {
  api,
  array,
  bool,
  field,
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

const transactionTopics = list({ name: string, partitions: array(int32) })
const transactionTopicResults = list({
  name: string,
  resultsByPartition: list({ partitionIndex: int32, partitionErrorCode: int16 }),
})

/** Clients stop at version 3. Later versions are for brokers, and need the CLUSTER_ACTION permission. */
export const AddPartitionsToTxn = api({
  name: 'AddPartitionsToTxn',
  key: 24,
  versions: [0, 5],
  flexibleSince: 3,
  clientThrottlesSince: 1,
  request: {
    transactions: field(
      list({
        transactionalId: string,
        producerId: int64,
        producerEpoch: int16,
        verifyOnly: field(bool),
        topics: transactionTopics,
      }),
      { since: 4 },
    ),
    v3AndBelowTransactionalId: field(string, { until: 3 }),
    v3AndBelowProducerId: field(int64, { until: 3 }),
    v3AndBelowProducerEpoch: field(int16, { until: 3 }),
    v3AndBelowTopics: field(transactionTopics, { until: 3 }),
  },
  response: {
    throttleTimeMs: field(int32),
    errorCode: field(int16, { since: 4, ignorable: true }),
    resultsByTransaction: field(list({ transactionalId: string, topicResults: transactionTopicResults }), { since: 4 }),
    resultsByTopicV3AndBelow: field(transactionTopicResults, { until: 3 }),
  },
})

export const AddOffsetsToTxn = api({
  name: 'AddOffsetsToTxn',
  key: 25,
  versions: [0, 4],
  flexibleSince: 3,
  clientThrottlesSince: 1,
  request: { transactionalId: string, producerId: int64, producerEpoch: int16, groupId: string },
  response: { throttleTimeMs: field(int32), errorCode: int16 },
})

/** Version 5 bumps the epoch, and belongs to the second transaction protocol (KIP-890). */
export const EndTxn = api({
  name: 'EndTxn',
  key: 26,
  versions: [0, 5],
  flexibleSince: 3,
  clientThrottlesSince: 1,
  request: { transactionalId: string, producerId: int64, producerEpoch: int16, committed: bool },
  response: {
    throttleTimeMs: field(int32),
    errorCode: int16,
    producerId: field(int64, { since: 5, default: -1n, ignorable: true }),
    producerEpoch: field(int16, { since: 5, default: -1, ignorable: true }),
  },
})

/** From version 5 it also does the work of AddOffsetsToTxn, and belongs to the second transaction protocol. */
export const TxnOffsetCommit = api({
  name: 'TxnOffsetCommit',
  key: 28,
  versions: [0, 6],
  flexibleSince: 3,
  clientThrottlesSince: 1,
  request: {
    transactionalId: string,
    groupId: string,
    producerId: int64,
    producerEpoch: int16,
    generationIdOrMemberEpoch: field(int32, { since: 3, default: -1 }),
    memberId: field(string, { since: 3 }),
    groupInstanceId: field(nullable(string), { since: 3, default: null }),
    topics: list({
      name: field(string, { until: 5, ignorable: true }),
      topicId: field(uuid, { since: 6, ignorable: true }),
      partitions: list({
        partitionIndex: int32,
        committedOffset: int64,
        committedLeaderEpoch: field(int32, { since: 2, default: -1, ignorable: true }),
        committedMetadata: nullable(string),
      }),
    }),
  },
  response: {
    throttleTimeMs: field(int32),
    topics: list({
      name: field(string, { until: 5, ignorable: true }),
      topicId: field(uuid, { since: 6, ignorable: true }),
      partitions: list({ partitionIndex: int32, errorCode: int16 }),
    }),
  },
})
