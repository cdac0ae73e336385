// Reading parts of partitions, outside any group.
import type { LogOffset } from '../../admin/index.ts'
import { closedError } from '../../async.ts'
import { Consumer } from '../../consumer/consumer.ts'
import { portOf } from '../../consumer/port.ts'
import type { ConsumerOptions } from '../../consumer/types.ts'
import { partitionKey, type TopicPartition, topicPartition } from '../../partitions.ts'
import type { ConsumerRecord } from '../../protocol/records/index.ts'
import type { Session } from '../connection/session.ts'
import type { Progress } from '../terminal/progress.ts'

/** Decides about one partition's records, in their order. `stop` passes over this one and all that follow. */
export type Judge = (record: ConsumerRecord) => 'take' | 'pass' | 'stop'
export type Select = (records: ConsumerRecord[]) => ConsumerRecord[]

/** From `offset` up to `end`, which is not included. */
export interface Range extends LogOffset {
  end: bigint
}

/** Applies a judge for each partition to the records of a consumer that reads `until: 'end'`. */
export function selectBy(consumer: Consumer, judgeFor: (partition: TopicPartition) => Judge): Select {
  const states = new Map<string, TopicPartition & { judge: Judge; stopped: boolean }>()
  return (records) => {
    let state: ReturnType<typeof states.get>
    return records.filter((record) => {
      if (state?.partition !== record.partition || state.topic !== record.topic) {
        const partition = topicPartition(record)
        state = states.get(partitionKey(partition)) ?? { ...partition, judge: judgeFor(partition), stopped: false }
        states.set(partitionKey(partition), state)
      }
      if (state.stopped) return false
      const verdict = state.judge(record)
      if (verdict !== 'stop') return verdict === 'take'
      state.stopped = true
      consumer.seek({ ...topicPartition(record), offset: 'latest' })
      return false
    })
  }
}

/** Counts offsets, so compaction and transactions make it an estimate. */
export function offsetsLeft(consumer: Consumer, ends: readonly (TopicPartition & { end: bigint })[]): number {
  return ends.reduce((left, each) => left + Math.max(0, Number(each.end - (consumer.position(each) ?? each.end))), 0)
}

export interface Scan<R extends Range> {
  ranges: readonly R[]
  /** The default takes every record. */
  judgeFor?: (range: R) => Judge
  /** Gets the records that are taken, and is awaited before more are read. */
  use?: (records: ConsumerRecord[]) => unknown
  progress?: Progress
  options?: Pick<ConsumerOptions, 'fetch' | 'signal' | 'isolation'>
}

/** Rejects with `CLOSED` if it is interrupted, so that a part is never taken for the whole. */
export async function scan<R extends Range>(session: Session, job: Scan<R>): Promise<void> {
  const { judgeFor, use, progress } = job
  const ranges = new Map(job.ranges.filter(({ offset, end }) => offset < end).map((each) => [partitionKey(each), each]))
  if (ranges.size === 0) return
  const options = { ...session.options, isolation: session.isolation, ...job.options }
  const partitions = Array.from(ranges.values(), ({ topic, partition, offset }) => ({ topic, partition, offset }))
  const consumer = new Consumer({ ...options, partitions, until: 'end' })
  const select = selectBy(consumer, (partition) => {
    const range = ranges.get(partitionKey(partition)) as R
    const judge = judgeFor?.(range)
    return (record) => (record.offset >= range.end ? 'stop' : (judge?.(record) ?? 'take'))
  })
  if (progress) {
    progress.fraction = () => progress.records / (progress.records + offsetsLeft(consumer, [...ranges.values()]) || 1)
  }
  try {
    while (!consumer.isClosed) {
      const records = await consumer.poll(Infinity)
      progress?.add(records.length)
      const taken = select(records)
      if (taken.length > 0) await use?.(taken)
    }
  } finally {
    await consumer.close()
  }
  if (options.signal.aborted) throw closedError()
}

/** Asks for little more than one batch of each partition. */
const SMALL_FETCHES = { maxPartitionBytes: 16 * 1024 }

/** Calls `found` with the first record of each range that has one. */
export function firstRecords(
  session: Session,
  ranges: readonly Range[],
  found: (record: ConsumerRecord) => void,
  signal = session.options.signal,
): Promise<void> {
  const judge: Judge = (record) => {
    found(record)
    return 'stop'
  }
  return scan(session, { ranges, judgeFor: () => judge, options: { fetch: SMALL_FETCHES, signal } })
}

/** Of the batch that holds this record, or -1 if it has none. */
export async function leaderEpochAt(session: Session, { topic, partition, offset }: LogOffset): Promise<number> {
  const options = { ...session.options, isolation: session.isolation, fetch: SMALL_FETCHES }
  const consumer = new Consumer({ ...options, partitions: [{ topic, partition, offset }], until: 'end' })
  try {
    await consumer.poll(Infinity, { maxRecords: 1 })
    return portOf(consumer).delivered({ topic, partition })?.leaderEpoch ?? -1
  } finally {
    await consumer.close()
  }
}
