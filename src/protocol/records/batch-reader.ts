import { OdradekError, quote } from '../../errors.ts'
import { AbortedProducers } from './aborted.ts'
import { BadBatch, corrupt, MAX_INFLATED_BYTES } from './bad-batch.ts'
import { GzipAhead, isGzipBatch } from './compression/gzip-ahead.ts'
import { inflate } from './compression/index.ts'
import { runEnd, signedCrc32c, verifyRun } from './crc32c.ts'
import {
  ATTRIBUTES_AT,
  CODEC_MASK,
  CONTROL,
  CRC_AT,
  CUT,
  entryEnd,
  IMPOSSIBLE,
  isLegacy,
  lastOffsetDeltaOf,
  leaderEpochOf,
  nextOffsetOf,
  PRODUCER_ID_AT,
  RECORD_COUNT_AT,
  RECORDS_AT,
  TRANSACTIONAL,
  TWO_32,
} from './layout.ts'
import { decodeLegacy } from './legacy.ts'
import { decodeRecords, type Sink } from './record-decoder.ts'
import { Region } from './region.ts'
import type { BatchSource, ConsumerRecord, DecodeSettings, Slicer } from './types.ts'

const ABORT_MARKER = 0
const MAX_INT32 = 0x7fffffff

/** Turns what one fetch response holds for one partition into records, a few batches at a time. */
export class BatchReader {
  readonly #region: Region
  readonly #source: BatchSource
  readonly #settings: DecodeSettings
  readonly #aborted: AbortedProducers | undefined
  readonly #showControl: boolean
  #ahead: GzipAhead | undefined
  #at = 0
  /** Of the entry at `#at`, as `entryEnd` gives it. */
  #end: number
  // The next offset is `#nextHigh * 2^32 + #nextLow`: exact, without a bigint for each batch.
  #nextHigh: number
  #nextLow: number
  // Checksums are verified a run of batches at a time, and singly in a run that fails.
  #runEnd = 0
  #runIsIntact = false
  #leaderEpoch = -1
  #sawTransactional = false

  /** `showControl` is for tools: it delivers transaction markers as records. */
  constructor(bytes: Buffer, source: BatchSource, settings: DecodeSettings, showControl = false) {
    this.#region = new Region(bytes)
    this.#source = source
    this.#settings = settings
    this.#aborted = source.aborted?.length ? new AbortedProducers(source.aborted) : undefined
    this.#showControl = showControl
    this.#end = entryEnd(this.#region.view, 0, bytes.length)
    this.#nextHigh = Number(source.fromOffset >> 32n)
    this.#nextLow = Number(BigInt.asUintN(32, source.fromOffset))
  }

  /** No whole entry is left. */
  get done(): boolean {
    return this.#end === CUT
  }

  /** Wire bytes passed so far. */
  get bytesRead(): number {
    return this.#at
  }

  /** After the last batch read, even an empty, aborted or control batch. Never below `fromOffset`. */
  get nextOffset(): bigint {
    return (BigInt(this.#nextHigh) << 32n) + BigInt(this.#nextLow)
  }

  /** Of the last batch read. */
  get leaderEpoch(): number {
    return this.#leaderEpoch
  }

  get sawTransactional(): boolean {
    return this.#sawTransactional
  }

  /**
   * Appends the records of at least one batch to `out`, and goes on until `out` holds `maxRecords`, about `maxBytes`
   * (inflated) are decoded, the leader epoch changes, `inflateAhead` is still busy with the next batch,
   * or nothing is left. Gives the bytes decoded.
   *
   * When a batch is bad or a slicer throws, the reader stays in front of that batch and none of its records stay in
   * `out`. The error is thrown by the call that starts there, so the good records before it are delivered first.
   */
  read(
    out: ConsumerRecord<unknown, unknown>[],
    maxRecords: number,
    maxBytes: number,
    key?: Slicer,
    value?: Slicer,
  ): number {
    if (this.done) return 0
    const { view, bytes } = this.#region
    const sink: Sink = { out, topic: this.#source.topic, partition: this.#source.partition, key, value }
    const startedAt = this.#at
    let kept = out.length
    let decodedBytes = 0
    try {
      if (this.#end === IMPOSSIBLE) throw corrupt('its length or magic is impossible')
      const leaderEpoch = leaderEpochOf(view, startedAt)
      do {
        decodedBytes += this.#readEntry(sink)
        kept = out.length
        this.#leaderEpoch = leaderEpoch
        this.#ahead?.release(this.#at)
        this.#at = this.#end
        this.#end = entryEnd(view, this.#at, bytes.length)
      } while (
        this.#end >= 0 &&
        kept < maxRecords &&
        decodedBytes < maxBytes &&
        !this.#ahead?.isInflating(this.#at) &&
        leaderEpochOf(view, this.#at) === leaderEpoch
      )
    } catch (error) {
      out.length = kept
      if (this.#at === startedAt) throw error instanceof BadBatch ? this.#locate(error) : error
    }
    return decodedBytes
  }

  /**
   * Has Node's thread pool inflate up to `maxBytes` of the coming gzip batches, which only makes `read` cheaper.
   * Gives a promise, which never rejects, if the very next batch is being inflated. Call it before each `read`.
   */
  inflateAhead(maxBytes: number): Promise<void> | undefined {
    const { codecs, maxInflatedBytes = MAX_INFLATED_BYTES } = this.#settings
    if (this.#ahead === undefined) {
      if (this.#end < 0 || codecs?.gzip || !isGzipBatch(this.#region.view, this.#at)) return undefined
      this.#ahead = new GzipAhead(this.#region)
    }
    return this.#ahead.fill(this.#at, maxBytes, maxInflatedBytes)
  }

  /** Gives the number of bytes decoded. */
  #readEntry(sink: Sink): number {
    const { view } = this.#region
    const at = this.#at
    const high = view.getInt32(at)
    const low = view.getUint32(at + 4)
    let lastDelta = lastOffsetDeltaOf(view, at)
    // Rounded only when it is far outside the range of a delta.
    const fromDelta = (this.#nextHigh - high) * TWO_32 + (this.#nextLow - low)
    if (high < 0 || (high === MAX_INT32 && low + lastDelta + 1 >= TWO_32)) throw corrupt('its offset is impossible')
    let size: number
    if (isLegacy(view, at))
      ({ size, lastDelta } = decodeLegacy(this.#region, at, this.#end, this.nextOffset, this.#settings, sink))
    else {
      if (fromDelta !== 0 && this.#overlaps(fromDelta)) throw corrupt('its offsets overlap those of a neighbour')
      size = this.#readBatch(fromDelta <= 0 ? 0 : Math.min(fromDelta, MAX_INT32) | 0, sink)
    }
    if (fromDelta <= lastDelta) {
      this.#nextHigh = high
      this.#nextLow = low + lastDelta + 1
    }
    return size
  }

  /** No checksum covers a base offset, and a wrong one would pass over records. `fromDelta` is negative after a hole. */
  #overlaps(fromDelta: number): boolean {
    if (fromDelta > 0) return this.nextOffset > this.#source.fromOffset
    const following = this.#followingOffset()
    return following !== undefined && following < nextOffsetOf(this.#region.view, this.#at)
  }

  /** Where the next entry starts, if it is a whole batch. */
  #followingOffset(): bigint | undefined {
    const { view, bytes } = this.#region
    const at = this.#end
    return entryEnd(view, at, bytes.length) >= 0 && !isLegacy(view, at) ? view.getBigInt64(at) : undefined
  }

  #readBatch(fromDelta: number, sink: Sink): number {
    const { view } = this.#region
    const at = this.#at
    if (this.#settings.checkCrc && !this.#isIntact()) throw corrupt('its checksum does not match')
    const attributes = view.getInt16(at + ATTRIBUTES_AT)
    if (attributes & (TRANSACTIONAL | CONTROL) && this.#isHidden(attributes)) return this.#end - at
    return this.#decodeRecords(attributes, fromDelta, sink)
  }

  #isIntact(): boolean {
    const region = this.#region
    const at = this.#at
    if (at >= this.#runEnd) {
      this.#runEnd = runEnd(region, at)
      this.#runIsIntact = verifyRun(region, at, this.#runEnd)
    }
    return (
      this.#runIsIntact || signedCrc32c(region, at + ATTRIBUTES_AT, this.#end) === region.view.getInt32(at + CRC_AT)
    )
  }

  #decodeRecords(attributes: number, fromDelta: number, sink: Sink): number {
    let region = this.#region
    const { view } = region
    const at = this.#at
    let start = at + RECORDS_AT
    let end = this.#end
    // A batch that compaction emptied may keep its codec bits, with nothing to inflate.
    if (attributes & CODEC_MASK && (start < end || view.getInt32(at + RECORD_COUNT_AT) !== 0)) {
      ;({ region, start, end } =
        this.#ahead?.get(at) ?? inflate(attributes & CODEC_MASK, region, start, end, this.#settings))
    }
    decodeRecords(view, at, region, start, end, fromDelta, sink)
    return RECORDS_AT + end - start
  }

  #isHidden(attributes: number): boolean {
    if (attributes & TRANSACTIONAL) this.#sawTransactional = true
    const control = (attributes & CONTROL) !== 0
    if (this.#aborted === undefined) return control && !this.#showControl
    const { view } = this.#region
    const producerId = view.getBigInt64(this.#at + PRODUCER_ID_AT)
    const aborted = this.#aborted.covers(producerId, nextOffsetOf(view, this.#at))
    if (aborted && control && this.#controlType(attributes) === ABORT_MARKER) this.#aborted.sawAbortMarker(producerId)
    return aborted || control
  }

  /** Undefined if compaction has emptied the batch. */
  #controlType(attributes: number): number | undefined {
    const out: ConsumerRecord[] = []
    this.#decodeRecords(attributes, 0, { out, topic: '', partition: 0, key: undefined, value: undefined })
    if (out[0] === undefined) return undefined
    const { key } = out[0]
    if (key === null || key.length < 4) throw corrupt('its transaction marker has no type')
    return key.readInt16BE(2)
  }

  #locate({ code, message, cause }: BadBatch): OdradekError {
    const { topic, partition } = this.#source
    const { view } = this.#region
    const offset = this.nextOffset
    const after = this.#end === IMPOSSIBLE ? offset : (this.#followingOffset() ?? nextOffsetOf(view, this.#at))
    // The header of a corrupt batch may be wrong too.
    const target = after > offset ? `offset ${after}, where the next batch seems to start` : 'a later offset'
    return new OdradekError(
      code,
      `The batch at offset ${offset} of topic ${quote(topic)} partition ${partition} ${message}. ` +
        `To give up its records and go on, seek() or reset the group (kafka-consumer-groups.sh --reset-offsets) to ${target}.`,
      { topic, partition, offset, cause },
    )
  }
}
