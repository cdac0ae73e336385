import { crc32c, decodeBatches, encodeBatch } from '../protocol/records/index.ts'
import * as layout from '../protocol/records/layout.ts'

/** How many of a producer's batches Kafka remembers, to spot a retry. */
const REMEMBERED_BATCHES = 5

interface Entry {
  bytes: Buffer
  baseOffset: bigint
  lastOffset: bigint
  maxTimestamp: bigint
  leaderEpoch: number
  transaction?: { producerId: bigint; step: 'data' | 'commit' | 'abort' }
}

export interface AbortedTransaction {
  producerId: bigint
  firstOffset: bigint
}

export interface FoundOffset {
  offset: bigint
  timestamp: bigint
  leaderEpoch: number
}

const isV2 = (bytes: Buffer): boolean => bytes.length >= layout.RECORDS_AT && bytes[layout.MAGIC_AT] === 2

/** Whether `bytes` are exactly one v2 batch with a right checksum, which is what a Produce request must carry. */
export function isSoundBatch(bytes: Buffer): boolean {
  if (!isV2(bytes) || bytes.readInt32BE(layout.LENGTH_AT) !== bytes.length - layout.LOG_OVERHEAD) return false
  return crc32c(bytes, layout.ATTRIBUTES_AT, bytes.length) >>> 0 === bytes.readUInt32BE(layout.CRC_AT)
}

/** Whatever does not frame as an entry is kept as the last piece, so that tests can store garbage. */
function* splitEntries(bytes: Buffer): Generator<Buffer> {
  for (let rest = bytes; rest.length > 0; ) {
    const length = rest.length > layout.MAGIC_AT ? rest.readInt32BE(layout.LENGTH_AT) : 0
    const size = length > 0 ? layout.LOG_OVERHEAD + length : rest.length
    yield rest.subarray(0, size)
    rest = rest.subarray(size)
  }
}

function transactionOf(bytes: Buffer): Entry['transaction'] {
  const attributes = bytes.readInt16BE(layout.ATTRIBUTES_AT)
  if (!(attributes & layout.TRANSACTIONAL)) return undefined
  const producerId = bytes.readBigInt64BE(layout.PRODUCER_ID_AT)
  if (!(attributes & layout.CONTROL)) return { producerId, step: 'data' }
  const marker = decodeBatches(bytes, { checkCrc: false })[0]?.records[0]?.key
  return marker ? { producerId, step: marker.readInt16BE(2) === 0 ? 'abort' : 'commit' } : undefined
}

/** One partition: its batches, its leader's history and its transactions. */
export class PartitionLog {
  leader: number
  leaderEpoch = 0
  startOffset = 0n
  endOffset = 0n
  #entries: Entry[] = []
  #epochs = [{ epoch: 0, startOffset: 0n }]
  /** First offset by producer id, oldest first. */
  readonly #open = new Map<bigint, bigint>()
  #aborted: (AbortedTransaction & { lastOffset: bigint })[] = []
  readonly #recent = new Map<bigint, { sequence: string; offset: bigint }[]>()
  readonly #changed: () => void

  constructor(leader: number, changed: () => void) {
    this.leader = leader
    this.#changed = changed
  }

  get lastStableOffset(): bigint {
    const [oldest = this.endOffset] = this.#open.values()
    return oldest > this.startOffset ? oldest : this.startOffset
  }

  visibleEnd(readCommitted: boolean): bigint {
    return readCommitted ? this.lastStableOffset : this.endOffset
  }

  /** Stores a copy, and returns its first offset. An entry keeps its own offset if that lies past the end. */
  append(bytes: Uint8Array): bigint {
    const first = this.#entries.length
    for (const piece of splitEntries(Buffer.from(bytes))) this.#add(this.#stamp(piece))
    this.#changed()
    return this.#entries[first]?.baseOffset ?? this.endOffset
  }

  /** Appends a client's batch, unless it repeats one that an idempotent producer has already sent. */
  appendOnce(batch: Buffer): bigint {
    const producerId = batch.readBigInt64BE(layout.PRODUCER_ID_AT)
    const sequence = batch.toString('hex', layout.PRODUCER_ID_AT, layout.RECORD_COUNT_AT)
    const recent = this.#recent.get(producerId) ?? []
    const offset = recent.find((sent) => sent.sequence === sequence)?.offset
    if (offset !== undefined) return offset
    batch.writeBigInt64BE(0n)
    const sent = { sequence, offset: this.append(batch) }
    if (producerId >= 0n) this.#recent.set(producerId, [...recent, sent].slice(-REMEMBERED_BATCHES))
    return sent.offset
  }

  /** From the batch that holds `offset`, cut at `maxBytes` as Kafka cuts it. `wholeFirst` lets one batch exceed that. */
  read(
    offset: bigint,
    end: bigint,
    maxBytes: number,
    wholeFirst: boolean,
  ): { chunks: Buffer[]; size: number; aborted: AbortedTransaction[] } {
    const chunks: Buffer[] = []
    let size = 0
    let last = -1n
    for (let index = this.#indexOf(offset); index < this.#entries.length; index++) {
      const { bytes, baseOffset, lastOffset } = this.#entries[index]!
      const room = size === 0 && wholeFirst ? bytes.length : maxBytes - size
      if (baseOffset >= end || room <= 0 || (size === 0 && room < bytes.length)) break
      chunks.push(bytes.subarray(0, room))
      size += Math.min(room, bytes.length)
      last = lastOffset
    }
    const aborted = this.#aborted.filter((range) => range.lastOffset >= offset && range.firstOffset <= last)
    return { chunks, size, aborted }
  }

  get maxTimestamp(): bigint {
    return this.#entries.reduce((max, entry) => (entry.maxTimestamp > max ? entry.maxTimestamp : max), 0n)
  }

  /** The first record stamped at or after `timestamp`. */
  findByTime(timestamp: bigint): FoundOffset | undefined {
    for (const { bytes, maxTimestamp, leaderEpoch } of this.#entries) {
      if (maxTimestamp < timestamp) continue
      for (const record of decodeBatches(bytes, { checkCrc: false })[0]?.records ?? []) {
        const { offset } = record
        if (offset >= this.startOffset && record.timestamp >= timestamp) {
          return { offset, timestamp: BigInt(record.timestamp), leaderEpoch }
        }
      }
    }
    return undefined
  }

  epochAt(offset: bigint): number {
    return this.#epochs.findLast(({ startOffset }) => startOffset <= offset)?.epoch ?? -1
  }

  /** Where `epoch` ended, as OffsetForLeaderEpoch reports it. */
  endOfEpoch(epoch: number): { leaderEpoch: number; endOffset: bigint } {
    if (epoch === this.leaderEpoch) return { leaderEpoch: epoch, endOffset: this.endOffset }
    const next = this.#epochs.findIndex((later) => later.epoch > epoch)
    if (epoch < 0 || next < 0) return { leaderEpoch: -1, endOffset: -1n }
    const { startOffset } = this.#epochs[next]!
    const endOffset = startOffset > this.startOffset ? startOffset : this.startOffset
    return { leaderEpoch: this.#epochs[next - 1]?.epoch ?? epoch, endOffset }
  }

  /** Starts a new leader epoch. `leader` is -1 for none. */
  elect(leader: number): void {
    this.leader = leader
    this.#epochs = this.#epochs.filter(({ startOffset }) => startOffset < this.endOffset)
    this.#epochs.push({ epoch: ++this.leaderEpoch, startOffset: this.endOffset })
    this.#changed()
  }

  deleteBefore(offset: bigint): void {
    if (offset <= this.startOffset) return
    this.startOffset = offset
    this.#entries = this.#entries.slice(this.#indexOf(offset))
    this.#changed()
  }

  /** Forgets everything from `offset` on, under a new epoch. */
  truncate(offset: bigint): void {
    const kept = this.#entries.slice(0, this.#indexOf(offset))
    const split = this.#entries[kept.length]
    if (split && split.baseOffset < offset) {
      const batch = decodeBatches(split.bytes)[0]!
      const lastOffsetDelta = Number(offset - split.baseOffset) - 1
      const records = batch.records.filter(({ offsetDelta }) => offsetDelta <= lastOffsetDelta)
      const bytes = encodeBatch({ ...batch, compression: 'none', lastOffsetDelta, records })
      kept.push({ ...split, bytes, lastOffset: offset - 1n })
    }
    this.#entries = []
    this.#aborted = []
    this.#open.clear()
    this.#recent.clear()
    for (const entry of kept) this.#add(entry)
    this.endOffset = offset
    this.elect(this.leader)
  }

  /** Writes in the offset and leader epoch, which no checksum covers. */
  #stamp(bytes: Buffer): Entry {
    const { endOffset, leaderEpoch } = this
    const entry: Entry = { bytes, baseOffset: endOffset, lastOffset: endOffset, maxTimestamp: -1n, leaderEpoch }
    if (bytes.length <= layout.MAGIC_AT) return entry
    const own = bytes.readBigInt64BE()
    const offset = own > endOffset ? own : endOffset
    bytes.writeBigInt64BE(offset)
    // A legacy entry is labelled with its last offset.
    if (!isV2(bytes)) return { ...entry, lastOffset: offset }
    bytes.writeInt32BE(leaderEpoch, layout.LEADER_EPOCH_AT)
    return {
      ...entry,
      baseOffset: offset,
      lastOffset: offset + BigInt(Math.max(0, bytes.readInt32BE(layout.LAST_OFFSET_DELTA_AT))),
      maxTimestamp: bytes.readBigInt64BE(layout.MAX_TIMESTAMP_AT),
      transaction: transactionOf(bytes),
    }
  }

  #add(entry: Entry): void {
    this.#entries.push(entry)
    this.endOffset = entry.lastOffset + 1n
    if (!entry.transaction) return
    const { producerId, step } = entry.transaction
    const firstOffset = this.#open.get(producerId) ?? entry.baseOffset
    if (step === 'data') this.#open.set(producerId, firstOffset)
    else this.#open.delete(producerId)
    if (step === 'abort') this.#aborted.push({ producerId, firstOffset, lastOffset: entry.lastOffset })
  }

  /** The first entry that ends at or after `offset`. */
  #indexOf(offset: bigint): number {
    let low = 0
    for (let high = this.#entries.length; low < high; ) {
      const middle = (low + high) >>> 1
      if (this.#entries[middle]!.lastOffset < offset) low = middle + 1
      else high = middle
    }
    return low
  }
}
