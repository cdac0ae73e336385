import { array, field, int16, int32, list, nullable, string, struct, uuid } from '../schema.ts'

/** Where the leaders that a response points to can be reached (KIP-951). */
export const endpoints = list({
  nodeId: int32,
  host: string,
  port: int32,
  rack: field(nullable(string), { default: null }),
})

/** KIP-848 groups and share groups answer a heartbeat alike. */
export const heartbeatResponse = {
  throttleTimeMs: field(int32),
  errorCode: int16,
  errorMessage: field(nullable(string), { default: null }),
  memberId: field(nullable(string), { default: null }),
  memberEpoch: int32,
  heartbeatIntervalMs: int32,
  assignment: field(nullable(struct({ topicPartitions: list({ topicId: uuid, partitions: array(int32) }) })), {
    default: null,
  }),
}
