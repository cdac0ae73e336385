import { backoffMs, sleep } from '../async.ts'
import type { Cluster } from '../cluster/index.ts'
import { isRetriable, type OdradekError } from '../errors.ts'
import { type Completion, ProducerCore, type RawRecord } from '../producer/core/index.ts'
import type { RecordAt } from './outage.ts'

/** A dead letter or retry record. It goes to its source partition's number, modulo the partition count. */
export interface FailedRecord extends Omit<RawRecord, 'partition'> {
  source: RecordAt
}

/** Where every dead letter and retry record goes. The source record is done when this resolves. */
export type WriteFailed = (record: FailedRecord) => Promise<void>

const settle: Completion<{ resolve(): void; reject(error: OdradekError): void }> = {
  written: (promise) => promise.resolve(),
  failed: (promise, error) => promise.reject(error),
}

/** Resolves once all in-sync replicas have the record. It outlasts any outage of Kafka, and rejects only if waiting is no cure. */
export function failureWriter(cluster: Cluster): WriteFailed {
  let core: ProducerCore | undefined
  return async (record) => {
    // gzip packs tightest of the codecs that every broker and Node has, so what fitted its source topic fits here.
    const mode = { compression: 'gzip', acks: 'all' } as const
    const producer = (core ??= new ProducerCore(cluster, { sendTimeoutMs: Infinity, idempotence: 'preferred', mode }))
    for (let failures = 0; ; failures++) {
      const partition = record.source.partition % (await producer.partitions(record.topic)).length
      try {
        return await new Promise<void>((resolve, reject) => {
          producer.append({ ...record, partition }, settle, { resolve, reject })
        })
      } catch (error) {
        if (!isRetriable(error) || error.code === 'TOPIC_NOT_FOUND') throw error
        await sleep(backoffMs(failures), cluster.signal)
      }
    }
  }
}
