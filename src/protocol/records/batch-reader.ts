import { OdradekError, quote } from '../../errors.ts'
import { AbortedProducers } from './aborted.ts'
import { BadBatch, corrupt, MAX_INFLATED_BYTES } from './bad-batch.ts'
import { inflate } from './compression/index.ts'
import { verifyFrom } from './crc32c.ts'
import {
  ATTRIBUTES_AT,
  CODEC_MASK,
  CONTROL,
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
import { decodeLegacy, type OpenLegacy, openLegacy } from './legacy.ts'
import { decodeRecords, type OpenBatch, type Sink } from './record-decoder.ts'
import { Region, type Span } from './region.ts'
import type { BatchSource, ConsumerRecord, DecodeSettings, Slicer } from './types.ts'

const ABORT_MARKER = 0
const MAX_INT32 = 0x7fffffff

/** Turns what one fetch response holds for one partition into records, a slice at a time. */
export class BatchReader {
  /** May have the records of the batch at a position, inflated. A read that has begun stops in front of 'later'. */
  inflatedAhead: ((at: number) => Span | 'later' | undefined) | undefined
  readonly #region: Region
  readonly #source: BatchSource
  readonly #settings: DecodeSettings
  readonly #aborted: AbortedProducers | undefined
  readonly #showControl: boolean
  #at = 0
  /** Of the entry at `#at`, as `entryEnd` gives it. */
  #end: number
  // The next offset is `#nextHigh * 2^32 + #nextLow`: exact, without a bigint for each batch.
  #nextHigh = 0
  #nextLow = 0
  /** The entry at `#at`, if it is partly read. */
  #open: OpenBatch | undefined
  #inflatedBytes = 0
  #verifiedTo: number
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
    this.#verifiedTo = settings.checkCrc ? (source.verifiedBytes ?? 0) : bytes.length
    this.#moveTo(source.fromOffset)
  }

  /** No whole entry is left. */
  get done(): boolean {
    return this.#end === CUT
  }

  /** Wire bytes passed so far. */
  get bytesRead(): number {
    return this.#at
  }

  /** What it has inflated by itself and still holds, for a batch that is partly read. */
  get inflatedBytes(): number {
    return this.#open ? this.#inflatedBytes : 0
  }

  /** After the last record or batch read, even an empty, aborted or control batch. Never below `fromOffset`. */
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
   * Appends records of one leader epoch to `out`, until it holds `maxRecords` or about `maxBytes` (inflated) are decoded,
   * and gives the bytes decoded. It always moves on. A batch is split only if it passes a limit by itself.
   *
   * When a batch is bad or a slicer throws, the reader stays where it was in that batch, and what it decoded of it is
   * taken out of `out`. The error is thrown by the call that starts there, so the good records are delivered first.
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
    const { topic, partition } = this.#source
    const sink: Sink = { out, topic, partition, key, value, maxRecords: Math.min(maxRecords, MAX_INT32) | 0 }
    const startedAt = this.#at
    let kept = out.length
    let decodedBytes = 0
    try {
      if (this.#end === IMPOSSIBLE) throw corrupt('its length or magic is impossible')
      const leaderEpoch = leaderEpochOf(view, startedAt)
      const wasOpen = this.#open !== undefined
      do {
        decodedBytes += this.#readEntry(sink, maxBytes)
        kept = out.length
        this.#leaderEpoch = leaderEpoch
        if (this.#open) break
        this.#at = this.#end
        this.#end = entryEnd(view, this.#at, bytes.length)
      } while (
        !wasOpen &&
        this.#end >= 0 &&
        kept + (isLegacy(view, this.#at) ? 1 : view.getInt32(this.#at + RECORD_COUNT_AT)) <= sink.maxRecords &&
        decodedBytes < maxBytes &&
        leaderEpochOf(view, this.#at) === leaderEpoch &&
        this.inflatedAhead?.(this.#at) !== 'later'
      )
    } catch (error) {
      out.length = kept
      if (this.#at === startedAt) throw error instanceof BadBatch ? this.#locate(error) : error
    }
    return decodedBytes
  }

  /** Gives a function that makes a reader at the present place, which verifies checksums anew. It holds only wire bytes. */
  bookmark(): () => BatchReader {
    const [{ bytes }, source, settings] = [this.#region, this.#source, this.#settings]
    const [at, fromOffset] = [this.#at, this.nextOffset]
    return () => new BatchReader(bytes, { ...source, fromOffset, verifiedBytes: 0 }, settings).#skipTo(at)
  }

  /** A reader that goes on from here in `bytes`, which are the same as this one's or a copy. */
  resumeOn(bytes: Buffer, keepInflated = false): BatchReader {
    // The application may have written to records that it has been given, so their batch is not verified again.
    const verifiedBytes = Math.max(this.#verifiedTo, this.#open ? this.#end : 0)
    const source = { ...this.#source, fromOffset: this.nextOffset, verifiedBytes }
    const reader = new BatchReader(bytes, source, this.#settings).#skipTo(this.#at)
    if (!keepInflated) return reader
    reader.inflatedAhead = this.inflatedAhead
    reader.#inflatedBytes = this.#inflatedBytes
    if (this.#open?.region !== this.#region) reader.#open = this.#open
    return reader
  }

  #skipTo(at: number): this {
    const { view, bytes } = this.#region
    for (; this.#at < at; this.#end = entryEnd(view, this.#at, bytes.length)) {
      if (this.#aborted && !isLegacy(view, this.#at)) this.#isHidden()
      this.#at = this.#end
    }
    return this
  }

  #moveTo(offset: bigint): void {
    this.#nextHigh = Number(offset >> 32n)
    this.#nextLow = Number(BigInt.asUintN(32, offset))
  }

  /** Gives the number of bytes decoded. */
  #readEntry(sink: Sink, maxBytes: number): number {
    const { view } = this.#region
    const at = this.#at
    const high = view.getInt32(at)
    const low = view.getUint32(at + 4)
    const legacy = isLegacy(view, at)
    let lastDelta = lastOffsetDeltaOf(view, at)
    // Rounded only when it is far outside the range of a delta.
    const fromDelta = (this.#nextHigh - high) * TWO_32 + (this.#nextLow - low)
    if (high < 0 || (high === MAX_INT32 && low + lastDelta + 1 >= TWO_32)) throw corrupt('its offset is impossible')
    const batch = this.#open ?? (legacy ? this.#openLegacy() : this.#openBatch(fromDelta))
    let size = this.#end - at
    if (batch) {
      const { start, end } = batch
      const stopAt = end - start > maxBytes ? (start + maxBytes) | 0 : MAX_INT32
      if (legacy) {
        decodeLegacy(batch as OpenLegacy, this.nextOffset, stopAt, sink)
        lastDelta = (batch as OpenLegacy).lastDelta
      } else decodeRecords(view, at, batch, fromDelta <= 0 ? 0 : Math.min(fromDelta, MAX_INT32) | 0, stopAt, sink)
      size = batch.start - start + (legacy || this.#open ? 0 : RECORDS_AT)
      this.#open = batch.count > 0 ? batch : undefined
    }
    if (this.#open) this.#moveTo(sink.out.at(-1)!.offset + 1n)
    else if (fromDelta <= lastDelta) {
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

  #openLegacy(): OpenLegacy {
    const batch = openLegacy(this.#region, this.#at, this.#end, this.#settings)
    this.#inflatedBytes = batch.region === this.#region ? 0 : batch.end - batch.start
    return batch
  }

  /** Undefined if its records are not for the application. */
  #openBatch(fromDelta: number): OpenBatch | undefined {
    if (fromDelta !== 0 && this.#overlaps(fromDelta)) throw corrupt('its offsets overlap those of a neighbour')
    if (this.#at >= this.#verifiedTo) {
      this.#verifiedTo = verifyFrom(this.#region, this.#at)
      if (this.#at === this.#verifiedTo) throw corrupt('its checksum does not match')
    }
    const attributes = this.#region.view.getInt16(this.#at + ATTRIBUTES_AT)
    return attributes & (TRANSACTIONAL | CONTROL) && this.#isHidden() ? undefined : this.#records(attributes)
  }

  #records(attributes: number): OpenBatch {
    let region = this.#region
    const at = this.#at
    const count = region.view.getInt32(at + RECORD_COUNT_AT)
    let start = at + RECORDS_AT
    let end = this.#end
    this.#inflatedBytes = 0
    // A batch that compaction emptied may keep its codec bits, with nothing to inflate.
    if (attributes & CODEC_MASK && (start < end || count !== 0)) {
      const ahead = this.inflatedAhead?.(at)
      const { maxInflatedBytes = MAX_INFLATED_BYTES } = this.#settings
      const isAhead = typeof ahead === 'object' && ahead.end - ahead.start <= maxInflatedBytes
      ;({ region, start, end } = isAhead ? ahead : inflate(attributes & CODEC_MASK, region, start, end, this.#settings))
      if (!isAhead) this.#inflatedBytes = end - start
    }
    return { region, start, end, count, previousDelta: -1 }
  }

  #isHidden(): boolean {
    const { view } = this.#region
    const attributes = view.getInt16(this.#at + ATTRIBUTES_AT)
    if (!(attributes & (TRANSACTIONAL | CONTROL))) return false
    if (attributes & TRANSACTIONAL) this.#sawTransactional = true
    const control = (attributes & CONTROL) !== 0
    if (this.#aborted === undefined) return control && !this.#showControl
    const producerId = view.getBigInt64(this.#at + PRODUCER_ID_AT)
    const aborted = this.#aborted.covers(producerId, nextOffsetOf(view, this.#at))
    if (aborted && control && this.#controlType(attributes) === ABORT_MARKER) this.#aborted.sawAbortMarker(producerId)
    return aborted || control
  }

  /** Undefined if compaction has emptied the batch. */
  #controlType(attributes: number): number | undefined {
    const out: ConsumerRecord[] = []
    const sink = { out, topic: '', partition: 0, key: undefined, value: undefined, maxRecords: MAX_INT32 }
    decodeRecords(this.#region.view, this.#at, this.#records(attributes), 0, MAX_INT32, sink)
    if (out[0] === undefined) return undefined
    const { key } = out[0]
    if (key === null || key.length < 4) throw corrupt('its transaction marker has no type')
    return key.readInt16BE(2)
  }

  #locate({ code, message, cause }: BadBatch): OdradekError {
    const { topic, partition, advice } = this.#source
    const { view } = this.#region
    const offset = this.nextOffset
    const after = this.#end === IMPOSSIBLE ? offset : (this.#followingOffset() ?? nextOffsetOf(view, this.#at))
    // The header of a corrupt batch may be wrong too.
    const target = after > offset ? `offset ${after}, where the next batch seems to start` : 'a later offset'
    return new OdradekError(
      code,
      `The batch at offset ${offset} of topic ${quote(topic)} partition ${partition} ${message}. ` +
        (advice ??
          `To give up its records and go on, seek() or reset the group (kafka-consumer-groups.sh --reset-offsets) to ${target}.`),
      { topic, partition, offset, cause, nextOffset: after > offset ? after : undefined },
    )
  }
}
