import { checkedElsewhere, fields, integer, oneOf } from '../../client/checks.ts'
import { invalidOption, OdradekError } from '../../errors.ts'
import { groupBy } from '../../partitions.ts'
import { partitionForKey } from '../../producer/core/murmur2.ts'
import { type BatchInput, type Compression, encodeBatch, type RecordInput } from '../../protocol/records/index.ts'
import { COMPRESSIONS } from '../../protocol/records/layout.ts'
import { checkInteger } from '../settings.ts'
import { type Ending, encodeMarker } from './entry.ts'
import type { Partition, Topic } from './topic.ts'

/** A key or value. Text is written as UTF-8. */
export type Bytes = string | Uint8Array | null

/** A record for `produce`. */
export interface TestRecord {
  key?: Bytes
  value?: Bytes
  /** Default: by the key's hash, as in the Java producer, or in turn when there is no key. */
  partition?: number
  /** Default: now. */
  timestamp?: number | Date
  headers?: readonly { key: string; value: Bytes }[] | Readonly<Record<string, Bytes>>
}

/** A bare string or Buffer is a value. */
export type TestRecords = readonly (TestRecord | string | Uint8Array)[]

/** How records are put into batches. */
export interface BatchOptions {
  /** The default is `'none'`. */
  compression?: Compression
  /** The most records in one batch. A batch also ends at 16 KiB. */
  batchRecords?: number
}

/** Where a record was written. */
export interface Produced {
  partition: number
  offset: bigint
}

/** The Java producer's `batch.size`. */
const BATCH_BYTES = 16_384
const RECORD_OVERHEAD_BYTES = 10

const checkOptions = fields({ compression: oneOf(...COMPRESSIONS), batchRecords: integer(1) })
const checkRecord = fields(
  Object.fromEntries(['key', 'value', 'partition', 'timestamp', 'headers'].map((name) => [name, checkedElsewhere])),
)

function toBuffer(name: string, bytes: Bytes | undefined): Buffer | null {
  if (bytes === null || bytes === undefined) return null
  if (typeof bytes === 'string' || bytes instanceof Uint8Array) return Buffer.from(bytes)
  throw invalidOption(
    name,
    'of a record must be a string, a Buffer or null. Serialize it first, as with JSON.stringify',
  )
}

function prepare(topic: Topic, given: TestRecords[number]): RecordInput & { partition: number } {
  const record: TestRecord = typeof given === 'string' || given instanceof Uint8Array ? { value: given } : given
  checkRecord(record, '')
  const count = topic.partitions.length
  const key = toBuffer('key', record.key)
  const { headers = [], partition = key ? partitionForKey(key, key.length, count) : topic.roundRobin++ % count } =
    record
  const pairs: [string, Bytes][] = Array.isArray(headers)
    ? headers.map((header) => [header.key, header.value])
    : Object.entries(headers)
  return {
    partition: checkInteger('partition', partition, 0, count - 1),
    timestamp: checkInteger('timestamp', Number(record.timestamp ?? Date.now()), -1, Number.MAX_SAFE_INTEGER),
    key,
    value: toBuffer('value', record.value),
    headers: pairs.map(([name, value]) => ({ key: name, value: toBuffer('headers', value) })),
  }
}

function* batchesOf<R extends RecordInput>(records: R[], maxRecords: number): Generator<R[]> {
  let batch: R[] = []
  let bytes = 0
  for (const record of records) {
    const size = RECORD_OVERHEAD_BYTES + (record.key?.length ?? 0) + (record.value?.length ?? 0)
    if (batch.length >= maxRecords || (batch.length > 0 && bytes + size > BATCH_BYTES)) {
      yield batch
      batch = []
      bytes = 0
    }
    batch.push(record)
    bytes += size
  }
  yield batch
}

/** Writes straight to the logs. The results are in the order of `records`. */
export function append(
  topic: Topic,
  records: TestRecords,
  options: BatchOptions,
  header: Omit<BatchInput, 'records'> = {},
): Produced[] {
  if (!Array.isArray(records)) throw invalidOption('records', 'must be an array, such as [{ key, value }]')
  checkOptions(options, '')
  const { compression, batchRecords = BATCH_BYTES } = options
  const prepared = records.map((record: TestRecords[number]) => ({ ...prepare(topic, record), offset: -1n }))
  for (const [partition, group] of groupBy(prepared, (record) => record.partition)) {
    for (const batch of batchesOf(group, batchRecords)) {
      let offset = topic.partitions[partition]!.log.append(encodeBatch({ ...header, compression, records: batch }))
      for (const record of batch) record.offset = offset++
    }
  }
  return prepared.map(({ partition, offset }) => ({ partition, offset }))
}

/** Until it ends, its first record in each partition holds back `read_committed` consumers. */
export class Transaction {
  readonly #producerId: bigint
  readonly #topicNamed: (name: string) => Topic
  readonly #touched = new Set<Partition>()
  #ended = false

  /** @internal */
  constructor(producerId: bigint, topicNamed: (name: string) => Topic) {
    this.#producerId = producerId
    this.#topicNamed = topicNamed
  }

  /** Writes records in this transaction. */
  produce(topic: string, records: TestRecords, options: BatchOptions = {}): Produced[] {
    this.#checkOpen()
    const target = this.#topicNamed(topic)
    const header = { producerId: this.#producerId, producerEpoch: 0, transactional: true }
    const produced = append(target, records, options, header)
    for (const { partition } of produced) this.#touched.add(target.partitions[partition]!)
    return produced
  }

  /** Ends it, so that its records can be read. */
  commit(): void {
    this.#end('commit')
  }

  /** Ends it, so that `read_committed` readers pass over its records. */
  abort(): void {
    this.#end('abort')
  }

  #end(ending: Ending): void {
    this.#checkOpen()
    this.#ended = true
    for (const { log } of this.#touched) log.append(encodeMarker(this.#producerId, 0, ending))
  }

  #checkOpen(): void {
    if (this.#ended) throw new OdradekError('INVALID_STATE', 'This transaction has ended: begin another')
  }
}
