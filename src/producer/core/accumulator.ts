import { Alarm, type Deferred, deferred } from '../../async.ts'
import type { Cluster } from '../../cluster/index.ts'
import { asOdradekError, type OdradekError } from '../../errors.ts'
import { RECORDS_AT } from '../../protocol/records/layout.ts'
import * as encoder from '../../protocol/records/record-encoder.ts'
import { Batch, type Flush, RECORD_OVERHEAD } from './batch.ts'
import { BufferPool } from './buffer-pool.ts'
import { copyOf } from './copy.ts'
import { MAX_RECORD_BYTES, noMetadata, outcomeUnknown, recordTooLarge, sendTimedOut, stillWaiting } from './problems.ts'
import type { PartitionQueue, Topic } from './topic.ts'
import { Topics } from './topics.ts'
import type { Completion, CoreSettings, RawRecord, WriteMode, WrittenBatch } from './types.ts'

// Local constants, which V8 compiles into the caller.
const { bodyBytes, byteLength, MAX_PREFIX_BYTES } = encoder

const SWEEP_MS = 1000
/** A leader that takes this long may have been replaced without a word. */
const SLOW_MS = 1500
const WARN_AFTER_MS = 10_000

/** A record whose topic or partition is not known yet. */
interface Unrouted {
  record: RawRecord & { timestamp: number }
  completion: Completion
  token: unknown
  mode: WriteMode
  flush: Flush
  since: number
  bytes: number
}

export interface AccumulatorListener {
  /** There may be something new to send. */
  wake(): void
  /** Called after the records' own completions. */
  failed(error: OdradekError, transaction: number): void
}

/** Holds every record from its `append` until its completion is called: in a batch, or waiting for metadata. */
export class Accumulator {
  readonly topics: Topics
  /** The queues that hold batches. The one that was served longest ago comes first. */
  readonly #active = new Set<PartitionQueue>()
  readonly #cluster: Cluster
  readonly #settings: CoreSettings
  readonly #listener: AccumulatorListener
  readonly #pool = new BufferPool()
  readonly #alarm = new Alarm(() => this.#sweep())
  readonly #sweepMs: number
  /** In the order of their `append`. */
  #unrouted: Unrouted[] = []
  readonly #missingSince = new Map<PartitionQueue, number>()
  #flush: Flush = { transaction: 0, unsettled: 0 }
  #flushed: Promise<void> = Promise.resolve()
  #bufferedBytes = 0
  #maxBytes: number
  #room: Deferred<void> | undefined
  #refusal: OdradekError | undefined
  #usedAt = 0

  constructor(cluster: Cluster, settings: CoreSettings, listener: AccumulatorListener) {
    this.#cluster = cluster
    this.#settings = settings
    this.#listener = listener
    this.#maxBytes = settings.maxBufferedBytes
    this.#sweepMs = Math.min(SWEEP_MS, settings.sendTimeoutMs / 10)
    this.topics = new Topics(cluster.metadata, settings.maxRequestBytes, {
      changed: () => this.#metadataChanged(),
      refreshed: (askedAt, error) => this.#refreshed(askedAt, error),
    })
  }

  get active(): ReadonlySet<PartitionQueue> {
    return this.#active
  }

  get bufferedBytes(): number {
    return this.#bufferedBytes
  }

  get isFull(): boolean {
    return this.#bufferedBytes >= this.#maxBytes
  }

  /** The number of the transaction that appended records join. */
  get transaction(): number {
    return this.#flush.transaction
  }

  /** `now` is by `Date.now()`. */
  append(record: RawRecord, completion: Completion, token: unknown, mode: WriteMode, now: number): void {
    if (this.#refusal) return completion.failed(token, this.#refusal)
    try {
      if (this.#place(record, completion, token, mode, this.#flush, record.timestamp ?? now, undefined)) return
      this.#wait(record, completion, token, mode)
    } catch (thrown) {
      const { transaction } = this.#flush
      const error = asOdradekError(thrown)
      completion.failed(token, error)
      this.#listener.failed(error, transaction)
    }
  }

  setMaxBytes(bytes: number): void {
    this.#maxBytes = bytes
    this.#free(0)
  }

  /** Resolves when it is not full. */
  room(): Promise<void> {
    if (!this.isFull) return Promise.resolve()
    return (this.#room ??= deferred()).promise
  }

  /** Resolves when all records so far have their outcome. With `endsTransaction`, later ones join the next. */
  flush(endsTransaction = false): Promise<void> {
    const flush = this.#flush
    this.#flush = { transaction: flush.transaction + (endsTransaction ? 1 : 0), unsettled: 0 }
    if (flush.unsettled === 0) return this.#flushed
    const { promise } = (flush.settled = deferred())
    this.#flushed = this.#flushed.then(() => promise)
    return this.#flushed
  }

  /** A batch of `queue` is being sent, so the others go first next time. */
  served(queue: PartitionQueue): void {
    if (this.#active.delete(queue)) this.#active.add(queue)
  }

  written(queue: PartitionQueue, batch: Batch, where: WrittenBatch): void {
    queue.trouble = undefined
    this.#release(queue, batch)
    batch.written(where)
    this.#settled(batch.origin.flush)
  }

  failed(queue: PartitionQueue, batch: Batch, error: OdradekError): void {
    this.#release(queue, batch)
    batch.failed(error)
    this.#listener.failed(error, batch.origin.flush.transaction)
    this.#settled(batch.origin.flush)
  }

  /** Parts have taken the place of `batch`. */
  divided(batch: Batch, parts: number): void {
    batch.origin.flush.unsettled += parts - 1
  }

  /** Fails every record held, with the error for its topic. With `maybeWritten`, those in doubt say so. */
  failAll(errorFor: (topic: string) => OdradekError, maybeWritten: boolean): void {
    for (const queue of Array.from(this.#active)) this.#giveUp(queue, () => true, errorFor(queue.topic), maybeWritten)
    this.#failUnrouted(({ record }) => errorFor(record.topic))
  }

  /** From now on, appended records fail at once with this, or no longer do. */
  refuse(error: OdradekError | undefined): void {
    this.#refusal = error
  }

  close(error: OdradekError): void {
    this.#refusal = error
    this.failAll(() => error, !this.#settings.transactions)
    this.topics.close()
    this.#alarm.clear()
    this.#pool.clear()
  }

  /** False if the record's partition is not known. `since` is set if it has waited for that. May throw. */
  #place(
    record: RawRecord,
    completion: Completion,
    token: unknown,
    mode: WriteMode,
    flush: Flush,
    timestamp: number,
    since: number | undefined,
  ): boolean {
    const keyLength = byteLength(record.key)
    const valueLength = byteLength(record.value)
    const size = bodyBytes(keyLength, valueLength, record.headers)
    if (size > MAX_RECORD_BYTES) throw recordTooLarge(record, size)
    const topic = this.topics.get(record.topic)
    const queue = topic.route(record, keyLength, size, this.#settings.partitioner)
    if (!queue) return false
    if (since !== undefined && queue.open && since - queue.open.origin.openedAt > this.#sweepMs) queue.seal()
    let batch = queue.open
    if (!batch?.fits(size, topic.maxBatchBytes) || batch.origin.mode !== mode || batch.origin.flush !== flush) {
      batch = this.#openBatch(topic, queue, size, mode, flush, since)
    }
    batch.append(record, keyLength, valueLength, size, timestamp, completion, token)
    this.#bufferedBytes += size + RECORD_OVERHEAD
    return true
  }

  #openBatch(topic: Topic, queue: PartitionQueue, size: number, mode: WriteMode, flush: Flush, since?: number): Batch {
    const now = this.#use(topic)
    queue.seal()
    const expectedBytes = Math.max(
      Math.min(queue.expectedBytes, topic.maxBatchBytes),
      RECORDS_AT + MAX_PREFIX_BYTES + size,
    )
    const batch = new Batch({ pool: this.#pool, mode, flush, openedAt: since ?? now }, expectedBytes)
    flush.unsettled++
    queue.open = batch
    queue.sequence.push(batch)
    this.#active.add(queue)
    this.#listener.wake()
    return batch
  }

  #use(topic: Topic): number {
    const now = performance.now()
    topic.usedAt = this.#usedAt = now
    this.#alarm.by(now + this.#sweepMs)
    return now
  }

  #wait(original: RawRecord, completion: Completion, token: unknown, mode: WriteMode): void {
    const record = copyOf(original)
    const since = this.#use(this.topics.get(record.topic))
    const bytes = bodyBytes(byteLength(record.key), byteLength(record.value), record.headers) + RECORD_OVERHEAD
    this.#unrouted.push({ record, completion, token, mode, flush: this.#flush, since, bytes })
    this.#flush.unsettled++
    this.#bufferedBytes += bytes
    this.topics.refresh()
  }

  #metadataChanged(): void {
    const waiting = this.#unrouted.splice(0)
    // Completions are called only once all are placed, or a record that one appends could overtake its elders.
    const failures: [Unrouted, OdradekError][] = []
    for (const each of waiting) {
      const { record, completion, token, mode, flush, since } = each
      try {
        if (this.#place(record, completion, token, mode, flush, record.timestamp, since)) {
          this.#bufferedBytes -= each.bytes
          flush.unsettled--
        } else this.#unrouted.push(each)
      } catch (error) {
        failures.push([each, asOdradekError(error)])
      }
    }
    // These batches are as old as their first records, and later ones would lose that time.
    if (waiting.length > this.#unrouted.length) for (const queue of this.#active) queue.seal()
    this.#reject(failures)
    this.#listener.wake()
  }

  #refreshed(askedAt: number, error: OdradekError | undefined): void {
    const refusals = new Map<string, OdradekError>()
    this.#failUnrouted(({ record, since }) => {
      if (error || !this.topics.isRefused(record, since, askedAt)) return error
      const key = `${record.topic} ${record.partition}`
      if (!refusals.has(key)) refusals.set(key, this.topics.refusal(record))
      return refusals.get(key)
    })
    for (const queue of Array.from(this.#active)) {
      if (this.#cluster.metadata.partition(queue)) {
        this.#missingSince.delete(queue)
        continue
      }
      const since = this.#missingSince.get(queue) ?? askedAt
      this.#missingSince.set(queue, since)
      if (error || this.topics.isRefused(queue, since, askedAt)) {
        this.#giveUp(queue, () => true, error ?? this.topics.refusal(queue), true)
      }
    }
    if (this.#unrouted.length > 0) this.topics.refresh()
    this.#listener.wake()
  }

  /** Ends the records that are out of time, and looks into those that are slow. */
  #sweep(): void {
    const now = performance.now()
    const { sendTimeoutMs } = this.#settings
    // A batch takes records for one sweep at most, so that none of them has less than its time.
    const isDue = (since: number): boolean => now - since >= sendTimeoutMs + this.#sweepMs
    for (const queue of Array.from(this.#active)) {
      this.topics.get(queue.topic).usedAt = now
      if (sendTimeoutMs < Infinity) queue.seal()
      const since = queue.sequence.oldest?.origin.openedAt ?? -Infinity
      if (since === -Infinity || isDue(since)) {
        const error = sendTimedOut(queue, sendTimeoutMs, queue.trouble)
        this.#giveUp(queue, (batch) => isDue(batch.origin.openedAt), error, true)
      } else this.#lookInto(queue, now - since, queue.trouble)
    }
    const timeouts = new Map<string, OdradekError>()
    this.#failUnrouted(({ record: { topic }, since }) => {
      this.topics.get(topic).usedAt = now
      if (!isDue(since)) return undefined
      if (!timeouts.has(topic)) timeouts.set(topic, sendTimedOut({ topic }, sendTimeoutMs, noMetadata()))
      return timeouts.get(topic)
    })
    const [oldest] = this.#unrouted
    if (oldest) this.#lookInto(oldest.record, now - oldest.since, noMetadata())
    const busy = this.#active.size > 0 || oldest !== undefined
    if (!busy && now - this.#usedAt >= SWEEP_MS) this.#pool.clear()
    if (busy || !this.#pool.isEmpty) this.#alarm.by(now + this.#sweepMs)
  }

  #lookInto(target: RawRecord | PartitionQueue, waitedMs: number, trouble: OdradekError | undefined): void {
    if (waitedMs >= SLOW_MS) this.topics.refresh()
    if (waitedMs >= WARN_AFTER_MS) this.#cluster.warn(stillWaiting(target, waitedMs, trouble))
  }

  #giveUp(queue: PartitionQueue, due: (batch: Batch) => boolean, error: OdradekError, maybeWritten: boolean): void {
    queue.seal()
    for (const effect of queue.sequence.expire(due)) {
      if (effect.type !== 'failed') continue
      this.failed(queue, effect.batch, effect.doubt && maybeWritten ? outcomeUnknown(queue, error) : error)
    }
    this.tidy(queue)
    this.#listener.wake()
  }

  #failUnrouted(errorOf: (each: Unrouted) => OdradekError | undefined): void {
    const failures: [Unrouted, OdradekError][] = []
    this.#unrouted = this.#unrouted.filter((each) => {
      const error = errorOf(each)
      if (error) failures.push([each, error])
      return !error
    })
    this.#reject(failures)
  }

  #reject(failures: readonly [Unrouted, OdradekError][]): void {
    for (const [{ completion, token, flush, bytes }, error] of failures) {
      this.#free(bytes)
      completion.failed(token, error)
      this.#listener.failed(error, flush.transaction)
      this.#settled(flush)
    }
  }

  #release(queue: PartitionQueue, batch: Batch): void {
    this.tidy(queue)
    this.#free(batch.bufferedBytes)
  }

  /** Must follow whatever takes batches out of a queue. */
  tidy(queue: PartitionQueue): void {
    if (queue.sequence.length > 0) return
    this.#active.delete(queue)
    this.#missingSince.delete(queue)
  }

  #free(bytes: number): void {
    this.#bufferedBytes -= bytes
    if (this.isFull) return
    this.#room?.resolve()
    this.#room = undefined
  }

  #settled(flush: Flush): void {
    if (--flush.unsettled === 0) flush.settled?.resolve()
  }
}
