import { invalidOption } from '../../errors.ts'
import { type ConsumerRecord, decodeBatches } from '../../protocol/records/index.ts'
import { checkInteger, checkKeys } from '../settings.ts'
import type { Topic } from './topic.ts'

export interface ReadOptions {
  /** Default: all of them. */
  partition?: number
  /** Default `'read_committed'`, which leaves out aborted transactions and stops at an open one. */
  isolation?: 'read_committed' | 'read_uncommitted'
}

/** Reads straight from the logs, in order of partition and offset. */
export function readTopic({ name: topic, partitions }: Topic, options: ReadOptions): ConsumerRecord[] {
  checkKeys(options, ['partition', 'isolation'])
  const { partition: only, isolation = 'read_committed' } = options
  if (isolation !== 'read_committed' && isolation !== 'read_uncommitted') {
    throw invalidOption('isolation', `must be 'read_committed' or 'read_uncommitted'`)
  }
  const committed = isolation === 'read_committed'
  const chosen =
    only === undefined ? partitions : [partitions[checkInteger('partition', only, 0, partitions.length - 1)]!]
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
