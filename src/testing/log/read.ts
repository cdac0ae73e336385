import { fields, integer, oneOf } from '../../client/checks.ts'
import { type ConsumerRecord, decodeBatches } from '../../protocol/records/index.ts'
import type { Topic } from './topic.ts'

/** What `read` takes. */
export interface ReadOptions {
  /** Default: all of them. */
  partition?: number
  /** Default `'read_committed'`, which leaves out aborted transactions and stops at an open one. */
  isolation?: 'read_committed' | 'read_uncommitted'
}

/** Reads straight from the logs, in order of partition and offset. */
export function readTopic({ name: topic, partitions }: Topic, options: ReadOptions): ConsumerRecord[] {
  fields({ partition: integer(0, partitions.length - 1), isolation: oneOf('read_committed', 'read_uncommitted') })(
    options,
    '',
  )
  const committed = options.isolation !== 'read_uncommitted'
  const chosen = options.partition === undefined ? partitions : [partitions[options.partition]!]
  const records: ConsumerRecord[] = []
  for (const { index: partition, log } of chosen) {
    for (const entry of log.entries(log.startOffset, log.visibleEnd(committed))) {
      if (entry.ending || (committed && log.producers.isAborted(entry))) continue
      // A copy, so that a test that changes a record spares the log.
      const [batch] = decodeBatches(Buffer.from(entry.bytes))
      for (const { offset, timestamp, timestampType, key, value, headers } of batch?.records ?? []) {
        if (offset >= log.startOffset)
          records.push({ topic, partition, offset, timestamp, timestampType, key, value, headers })
      }
    }
  }
  return records
}
