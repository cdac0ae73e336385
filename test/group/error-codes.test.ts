// What a consumer does when a request gets an error code, beside what Apache's Java consumer does with the same code.
// "Goes on" means that it reads and commits every record. 999 stands for a code from a future release.
import { Consumer } from 'odradek'
import { startCluster } from 'odradek/testing'
import { afterEach, beforeEach, expect, test, vi } from 'vitest'

const ON = 'goes on'
const RAISES = 'raises'
const MOVED = 'NOT_COORDINATOR COORDINATOR_NOT_AVAILABLE'
const BUSY = `${MOVED} COORDINATOR_LOAD_IN_PROGRESS`
const NO_LEADER = `NOT_LEADER_OR_FOLLOWER REPLICA_NOT_AVAILABLE KAFKA_STORAGE_ERROR OFFSET_NOT_AVAILABLE
  FENCED_LEADER_EPOCH UNKNOWN_LEADER_EPOCH UNKNOWN_TOPIC_OR_PARTITION`

/** Request, codes, Java, and Odradek: it goes on, or stops with this code. It never stops where Java goes on, but for a denial. */
const TABLE = [
  ['ApiVersions', 'UNKNOWN_SERVER_ERROR INVALID_REQUEST REBOOTSTRAP_REQUIRED', ON, ON],
  ['Metadata', 'LEADER_NOT_AVAILABLE UNKNOWN_SERVER_ERROR 999', ON, ON],
  ['Metadata', 'TOPIC_AUTHORIZATION_FAILED', RAISES, 'AUTHORIZATION_FAILED'],
  ['FindCoordinator', BUSY, ON, ON],
  ['FindCoordinator', 'UNKNOWN_SERVER_ERROR', RAISES, ON],
  ['FindCoordinator', 'GROUP_AUTHORIZATION_FAILED', RAISES, 'AUTHORIZATION_FAILED'],
  ['FindCoordinator', 'INVALID_REQUEST 999', RAISES, 'BROKER_ERROR'],
  // Java joins without this request.
  ['DescribeGroups', `${BUSY} GROUP_AUTHORIZATION_FAILED UNSUPPORTED_VERSION UNKNOWN_SERVER_ERROR 999`, ON, ON],
  ['JoinGroup', `${BUSY} UNKNOWN_MEMBER_ID REBALANCE_IN_PROGRESS`, ON, ON],
  ['JoinGroup', 'UNKNOWN_SERVER_ERROR', RAISES, ON],
  ['JoinGroup', 'INCONSISTENT_GROUP_PROTOCOL', RAISES, 'INCONSISTENT_GROUP'],
  [
    'JoinGroup',
    'INVALID_SESSION_TIMEOUT INVALID_GROUP_ID GROUP_MAX_SIZE_REACHED GROUP_ID_NOT_FOUND 999',
    RAISES,
    'BROKER_ERROR',
  ],
  ['JoinGroup', 'GROUP_AUTHORIZATION_FAILED', RAISES, 'AUTHORIZATION_FAILED'],
  ['JoinGroup', 'FENCED_INSTANCE_ID', RAISES, 'FENCED'],
  ['SyncGroup', `${BUSY} UNKNOWN_MEMBER_ID ILLEGAL_GENERATION REBALANCE_IN_PROGRESS`, ON, ON],
  ['SyncGroup', 'UNKNOWN_SERVER_ERROR GROUP_ID_NOT_FOUND', RAISES, ON],
  ['SyncGroup', 'GROUP_AUTHORIZATION_FAILED', RAISES, 'AUTHORIZATION_FAILED'],
  ['SyncGroup', 'FENCED_INSTANCE_ID', RAISES, 'FENCED'],
  ['Heartbeat', `${BUSY} UNKNOWN_MEMBER_ID ILLEGAL_GENERATION REBALANCE_IN_PROGRESS`, ON, ON],
  ['Heartbeat', 'GROUP_ID_NOT_FOUND INVALID_REQUEST UNKNOWN_SERVER_ERROR 999', ON, ON],
  ['Heartbeat', 'GROUP_AUTHORIZATION_FAILED', RAISES, 'AUTHORIZATION_FAILED'],
  ['Heartbeat', 'FENCED_INSTANCE_ID', RAISES, 'FENCED'],
  ['LeaveGroup', `${BUSY} UNKNOWN_MEMBER_ID GROUP_AUTHORIZATION_FAILED UNKNOWN_SERVER_ERROR 999`, ON, ON],
  ['ConsumerGroupHeartbeat', `${BUSY} FENCED_MEMBER_EPOCH UNKNOWN_MEMBER_ID`, ON, ON],
  ['ConsumerGroupHeartbeat', 'UNRELEASED_INSTANCE_ID UNKNOWN_SERVER_ERROR', RAISES, ON],
  ['ConsumerGroupHeartbeat', 'GROUP_AUTHORIZATION_FAILED TOPIC_AUTHORIZATION_FAILED', RAISES, 'AUTHORIZATION_FAILED'],
  ['ConsumerGroupHeartbeat', 'INVALID_REQUEST GROUP_MAX_SIZE_REACHED UNSUPPORTED_ASSIGNOR 999', RAISES, 'BROKER_ERROR'],
  ['ConsumerGroupHeartbeat', 'UNSUPPORTED_VERSION', RAISES, 'UNSUPPORTED_VERSION'],
  ['ConsumerGroupHeartbeat', 'FENCED_INSTANCE_ID', RAISES, 'FENCED'],
  ['OffsetFetch', `${BUSY} UNSTABLE_OFFSET_COMMIT`, ON, ON],
  ['OffsetFetch', 'GROUP_ID_NOT_FOUND UNKNOWN_SERVER_ERROR', RAISES, ON],
  ['OffsetFetch', 'GROUP_AUTHORIZATION_FAILED TOPIC_AUTHORIZATION_FAILED', RAISES, 'AUTHORIZATION_FAILED'],
  ['OffsetCommit', `${BUSY} REQUEST_TIMED_OUT UNKNOWN_TOPIC_OR_PARTITION REBALANCE_IN_PROGRESS`, ON, ON],
  [
    'OffsetCommit',
    'UNKNOWN_MEMBER_ID ILLEGAL_GENERATION GROUP_ID_NOT_FOUND INVALID_REQUEST UNKNOWN_SERVER_ERROR 999',
    ON,
    ON,
  ],
  ['OffsetCommit', 'FENCED_INSTANCE_ID', RAISES, 'FENCED'],
  // Java's auto-commit only logs a denial, and so reads everything again at each start.
  ['OffsetCommit', 'GROUP_AUTHORIZATION_FAILED TOPIC_AUTHORIZATION_FAILED', ON, 'AUTHORIZATION_FAILED'],
  [
    'OffsetCommit under KIP-848',
    `${BUSY} STALE_MEMBER_EPOCH UNKNOWN_MEMBER_ID GROUP_ID_NOT_FOUND UNKNOWN_SERVER_ERROR`,
    ON,
    ON,
  ],
  ['OffsetCommit without a member', `${BUSY} UNKNOWN_SERVER_ERROR`, ON, ON],
  ['ListOffsets', `${NO_LEADER} LEADER_NOT_AVAILABLE UNKNOWN_SERVER_ERROR 999`, ON, ON],
  ['ListOffsets', 'TOPIC_AUTHORIZATION_FAILED', RAISES, 'AUTHORIZATION_FAILED'],
  ['OffsetForLeaderEpoch', `${NO_LEADER} UNKNOWN_SERVER_ERROR 999`, ON, ON],
  ['OffsetForLeaderEpoch', 'TOPIC_AUTHORIZATION_FAILED', RAISES, 'AUTHORIZATION_FAILED'],
  ['Fetch', `${NO_LEADER} UNKNOWN_TOPIC_ID INCONSISTENT_TOPIC_ID OFFSET_OUT_OF_RANGE UNKNOWN_SERVER_ERROR`, ON, ON],
  ['Fetch', 'FETCH_SESSION_ID_NOT_FOUND INVALID_FETCH_SESSION_EPOCH FETCH_SESSION_TOPIC_ID_ERROR', ON, ON],
  ['Fetch', 'TOPIC_AUTHORIZATION_FAILED', RAISES, 'AUTHORIZATION_FAILED'],
  ['Fetch', 'CORRUPT_MESSAGE', RAISES, 'CORRUPT_BATCH'],
]

const rows = TABLE.flatMap(([request, codes, java, outcome]) =>
  codes.split(/\s+/).map((code) => ({ request, code, java, outcome })),
)

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

test.each(rows)('$request gets $code: Java $java, Odradek $outcome', async ({ request, code, outcome }) => {
  const [api] = request.split(' ')
  const kafka = await startCluster({ brokers: 2, listen: false })
  kafka.createTopic('t')
  kafka.produce('t', ['a'])
  let refusals = 0
  const refuse = (call) => {
    refusals++
    return call.fail(Number(code) || code)
  }
  kafka.intercept(api, refuse, { times: outcome === ON ? 2 : undefined })
  const consumer = new Consumer({
    brokers: kafka.brokers,
    socketFactory: kafka.socketFactory,
    logger: { warn() {}, error() {} },
    groupId: 'g',
    ...(request.endsWith('without a member')
      ? { partitions: [{ topic: 't', partition: 0 }] }
      : { topics: ['t'], groupProtocol: /ConsumerGroup|848/.test(request) ? 'consumer' : 'classic' }),
  })
  let result: string | undefined
  const running = consumer.run({ eachRecord() {} }).then(
    () => (result = ON),
    (error) => (result = error.code),
  )
  async function passUntil(done: () => boolean) {
    for (let seconds = 0; seconds < 60 && !result && !done(); seconds++) await vi.advanceTimersByTimeAsync(1000)
  }
  const committed = () => kafka.committed('g')[0]?.offset

  await passUntil(() => committed() === 1n)
  // A new leader epoch makes the consumer check its position.
  kafka.moveLeader('t', 0)
  kafka.produce('t', ['b'])
  await passUntil(() => committed() === 2n)
  const beforeStop = committed()
  consumer.stop()
  await passUntil(() => false)
  await running
  await kafka.close()

  expect(refusals).toBeGreaterThan(0)
  expect(result).toBe(outcome)
  if (outcome === ON) expect(beforeStop).toBe(2n)
})
