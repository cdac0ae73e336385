import { encodeBatch, Fetch, ListOffsets, OffsetForLeaderEpoch, Produce } from '../../../src/protocol.ts'
import { same } from '../report.ts'
import { type Check, ensure, expectCode, only } from './check.ts'
import { Skip } from './client.ts'
import { END, FIXED, fetch, fetchPartition, listOffset, produce, RECORDS, recordsIn, SCRATCH } from './topic.ts'

export const logChecks: Check[] = [
  {
    api: Produce,
    behaviour: 'stores a compressed batch at the offset that it reports',
    async run({ client, topic, name, version }) {
      const value = Buffer.from(name)
      const batch = encodeBatch({ compression: 'gzip', records: [{ timestamp: Date.now(), value }] })
      const fetchOffset = await produce(client, topic, SCRATCH, batch, version)
      const { records } = await fetchPartition(client, topic, { partition: SCRATCH, fetchOffset })
      same('the value', recordsIn(records).find(({ offset }) => offset === fetchOffset)?.value, value)
    },
  },
  {
    api: Fetch,
    behaviour: 'returns keys, values, headers, times and offsets intact',
    async run({ client, topic, version }) {
      for (const isolationLevel of [0, 1]) {
        const partition = await fetchPartition(client, topic, {}, version, { isolationLevel })
        expectCode(partition.errorCode)
        same('records', recordsIn(partition.records), RECORDS)
        same('highWatermark', partition.highWatermark, END)
        if (isolationLevel === 1) same('lastStableOffset', partition.lastStableOffset, END)
      }
    },
  },
  {
    api: Fetch,
    behaviour: 'can start in the middle of a batch',
    async run({ client, topic, version }) {
      const { records } = await fetchPartition(client, topic, { fetchOffset: 4n }, version)
      same(
        'records',
        recordsIn(records).filter(({ offset }) => offset >= 4n),
        RECORDS.slice(4),
      )
    },
  },
  {
    api: Fetch,
    behaviour: 'returns a first batch that is larger than the limits',
    async run({ client, topic, version }) {
      const { records } = await fetchPartition(client, topic, { partitionMaxBytes: 1 }, version, { maxBytes: 1 })
      same('the first record', recordsIn(records)[0], RECORDS[0])
    },
  },
  {
    api: Fetch,
    behaviour: 'waits for maxWaitMs at the end of the log',
    async run({ client, topic, version }) {
      await client.connect(topic.partitions[FIXED]!.leaderId)
      const start = performance.now()
      const { errorCode, records } = await fetchPartition(client, topic, { fetchOffset: END }, version, {
        maxWaitMs: 200,
      })
      ensure(performance.now() - start > 150, 'it answered early, so consumers would spin')
      expectCode(errorCode)
      same('records', recordsIn(records), [])
    },
  },
  {
    api: Fetch,
    behaviour: 'reports an offset that is out of range',
    async run({ client, topic, version }) {
      expectCode(
        (await fetchPartition(client, topic, { fetchOffset: 1000n }, version)).errorCode,
        'OFFSET_OUT_OF_RANGE',
      )
    },
  },
  {
    api: Fetch,
    behaviour: 'remembers partitions in a session, and checks its epoch',
    since: 7,
    async run({ client, topic, version }) {
      const { sessionId } = await fetch(client, topic, {}, version, { sessionEpoch: 0 })
      if (sessionId === 0) throw new Skip('the broker declined a session')
      const next = (sessionEpoch: number) =>
        [client, topic, {}, version, { sessionId, sessionEpoch, topics: [] }] as const
      same('records', recordsIn((await fetchPartition(...next(1))).records), RECORDS)
      expectCode((await fetch(...next(9))).errorCode, 'INVALID_FETCH_SESSION_EPOCH')
      expectCode((await fetch(client, topic, {}, version, { sessionId, sessionEpoch: -1 })).errorCode)
      expectCode((await fetch(...next(2))).errorCode, 'FETCH_SESSION_ID_NOT_FOUND')
    },
  },
  {
    api: Fetch,
    behaviour: 'refuses a leader epoch from the future',
    since: 9,
    async run({ client, topic, version }) {
      const currentLeaderEpoch = topic.partitions[FIXED]!.leaderEpoch + 100
      expectCode(
        (await fetchPartition(client, topic, { currentLeaderEpoch }, version)).errorCode,
        'UNKNOWN_LEADER_EPOCH',
      )
    },
  },
  {
    api: Fetch,
    behaviour: 'reports an unknown topic id',
    since: 13,
    async run({ client, topic, version }) {
      const unknown = { ...topic, id: 'odradekodradekodradekA' }
      expectCode((await fetchPartition(client, unknown, {}, version)).errorCode, 'UNKNOWN_TOPIC_ID')
    },
  },
  {
    api: ListOffsets,
    behaviour: 'gives the earliest and the latest offset',
    async run({ client, topic, version }) {
      same('the earliest offset', (await listOffset(client, topic, FIXED, -2n, version)).offset, 0n)
      same('the latest offset', (await listOffset(client, topic, FIXED, -1n, version)).offset, END)
    },
  },
  {
    api: ListOffsets,
    behaviour: 'finds the first record at or after a time, or none',
    async run({ client, topic, version }) {
      const at = async (index: number, shiftMs: number) => {
        const found = await listOffset(client, topic, FIXED, BigInt(RECORDS[index]!.timestamp + shiftMs), version)
        expectCode(found.errorCode)
        return found.offset
      }
      same('the offsets', [await at(1, 0), await at(3, 1), await at(5, 1)], [1n, 4n, -1n])
    },
  },
  {
    api: OffsetForLeaderEpoch,
    behaviour: 'ends the current epoch at the end of the log',
    async run({ client, topic, version }) {
      const { leaderId, leaderEpoch } = topic.partitions[FIXED]!
      const request = {
        replicaId: -1,
        topics: [{ topic: topic.name, partitions: [{ partition: FIXED, leaderEpoch }] }],
      }
      const { topics } = await client.send(leaderId, OffsetForLeaderEpoch, request, version)
      const { errorCode, endOffset } = only(only(topics, 'topics').partitions, 'partitions')
      expectCode(errorCode)
      same('endOffset', endOffset, END)
    },
  },
]
