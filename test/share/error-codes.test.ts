// What a share consumer does when a request gets an error code, beside what Apache's Java share consumer (4.4) does.
// "Goes on" means that every record is handled and accepted. 999 stands for a code from a future release.
import { expect, test } from 'vitest'
import { KafkaCode } from '../../src/protocol/index.ts'
import { passUntil, virtualQueue } from './virtual.ts'

const ON = 'goes on'
const RAISES = 'raises'
const DENIED = 'AUTHORIZATION_FAILED'
const DENIALS = 'GROUP_AUTHORIZATION_FAILED TOPIC_AUTHORIZATION_FAILED'
const BUSY = 'NOT_COORDINATOR COORDINATOR_NOT_AVAILABLE COORDINATOR_LOAD_IN_PROGRESS'
const NO_SESSION = 'SHARE_SESSION_NOT_FOUND INVALID_SHARE_SESSION_EPOCH SHARE_SESSION_LIMIT_REACHED'
const MOVED = 'NOT_LEADER_OR_FOLLOWER FENCED_LEADER_EPOCH UNKNOWN_TOPIC_OR_PARTITION UNKNOWN_TOPIC_ID'
const PASSING = 'KAFKA_STORAGE_ERROR REQUEST_TIMED_OUT COORDINATOR_NOT_AVAILABLE'
const OTHER = 'UNKNOWN_SERVER_ERROR INVALID_REQUEST GROUP_ID_NOT_FOUND 999'

/**
 * Request, where the code stands, codes, Java, and Odradek: it goes on, or stops with this code. It stops where Java
 * goes on only for a denial, after which Java reads nothing, or the same records again.
 */
const TABLE = [
  ['ShareGroupHeartbeat', 'response', `${BUSY} FENCED_MEMBER_EPOCH UNKNOWN_MEMBER_ID`, ON, ON],
  ['ShareGroupHeartbeat', 'response', 'UNKNOWN_SERVER_ERROR', RAISES, ON],
  ['ShareGroupHeartbeat', 'response', DENIALS, RAISES, DENIED],
  ['ShareFetch', 'response', `${NO_SESSION} UNKNOWN_TOPIC_ID ${OTHER}`, ON, ON],
  ['ShareFetch', 'response', DENIALS, ON, DENIED],
  ['ShareFetch', 'partition', `${MOVED} REPLICA_NOT_AVAILABLE KAFKA_STORAGE_ERROR OFFSET_NOT_AVAILABLE`, ON, ON],
  ['ShareFetch', 'partition', 'INCONSISTENT_TOPIC_ID UNKNOWN_LEADER_EPOCH UNKNOWN_SERVER_ERROR', ON, ON],
  ['ShareFetch', 'partition', 'CORRUPT_MESSAGE FENCED_STATE_EPOCH INVALID_REQUEST GROUP_ID_NOT_FOUND 999', RAISES, ON],
  ['ShareFetch', 'partition', DENIALS, RAISES, DENIED],
  ['ShareFetch', 'acknowledgement', `${MOVED} ${PASSING} INVALID_RECORD_STATE ${OTHER}`, ON, ON],
  ['ShareFetch', 'acknowledgement', DENIALS, ON, DENIED],
  ['ShareAcknowledge', 'response', `${NO_SESSION} ${OTHER}`, ON, ON],
  ['ShareAcknowledge', 'response', DENIALS, ON, DENIED],
  ['ShareAcknowledge', 'partition', `${MOVED} ${PASSING} INVALID_RECORD_STATE ${OTHER}`, ON, ON],
  ['ShareAcknowledge', 'partition', DENIALS, ON, DENIED],
]

const rows = TABLE.flatMap(([api, place, codes, java, outcome]) =>
  codes.split(' ').map((code) => ({ api, place, code, java, outcome })),
)

/** Answers once with the code, and lets the broker see neither acknowledgements nor a wish for records. */
function refuseOnce(kafka, api: string, place: string, code: string) {
  const errorCode = Number(code) || KafkaCode[code]
  const refusal = { done: false }
  kafka.intercept(api, async (call) => {
    const { request } = call
    if (api === 'ShareGroupHeartbeat' && !refusal.done) return ((refusal.done = true), call.fail(errorCode))
    const [named] = request.topics ?? []
    const acknowledges = named?.partitions[0].acknowledgementBatches.length > 0
    if (refusal.done || !named || (place === 'acknowledgement' && !acknowledges)) return undefined
    refusal.done = true
    named.partitions[0].acknowledgementBatches = []
    request.maxRecords = 0
    const response = await call.next()
    if (place === 'response') return { ...response, errorCode, responses: [] }
    const codes =
      place === 'partition' ? { errorCode, acknowledgeErrorCode: 0 } : { errorCode: 0, acknowledgeErrorCode: errorCode }
    const currentLeader = { leaderId: -1, leaderEpoch: -1 }
    const part = { partitionIndex: 0, ...codes, currentLeader, records: Buffer.alloc(0), acquiredRecords: [] }
    return { ...response, responses: [{ topicId: named.topicId, partitions: [part] }] }
  })
  return refusal
}

/** A fetch carries the acknowledgements, unless the handler is still busy after its `accept`. */
async function start(api: string, place: string, code: string) {
  const { kafka, member } = await virtualQueue(2, { 'share.record.lock.duration.ms': 15_000 })
  const refusal = refuseOnce(kafka, api, place, code)
  const { consumer } = member()
  const run = { refusal, consumer, deliveries: 0, result: ON }
  consumer
    .run({
      async eachRecord(record) {
        run.deliveries++
        consumer.accept(record)
        if (api === 'ShareAcknowledge') await new Promise((resolve) => setTimeout(resolve, 500))
      },
    })
    .catch((error) => (run.result = error.code))
  await passUntil(() => run.result !== ON || kafka.describeSharePartitions('g')[0]?.startOffset === 2n)
  return run
}

test.each(rows)(
  '$api gets $code in its $place: Java $java, Odradek $outcome',
  async ({ api, place, code, outcome }) => {
    expect(await start(api, place, code)).toMatchObject({ refusal: { done: true }, result: outcome })
  },
)

test.each([
  ['ShareFetch', 'acknowledgement'],
  ['ShareAcknowledge', 'partition'],
])('an acknowledgement in %s that meets a passing error is sent again, and nothing repeats', async (api, place) => {
  const { consumer, deliveries } = await start(api, place, 'COORDINATOR_NOT_AVAILABLE')
  expect([deliveries, consumer.stats().lost]).toEqual([2, 0])
})
