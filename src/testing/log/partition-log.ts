import { decodeBatches } from '../../protocol/records/index.ts'
import { cutAt, type Entry, splitEntries, stamp } from './entry.ts'
import { type AbortedTransaction, Producers } from './producers.ts'

export interface FoundOffset {
  offset: bigint
  timestamp: bigint
  leaderEpoch: number
}

/** One partition: its batches, its leaders past and present, and its followers that lag. */
export class PartitionLog {
  leader: number
  leaderEpoch = 0
  startOffset = 0n
  endOffset = 0n
  producers = new Producers()
  #entries: Entry[] = []
  #epochs = [{ epoch: 0, startOffset: 0n }]
  /** Where the copy ends, for each follower that has left the ISR. */
  readonly #lagging = new Map<number, bigint>()
  readonly #changed: () => void

  constructor(leader: number, changed: () => void) {
    this.leader = leader
    this.#changed = changed
  }

  get lastStableOffset(): bigint {
    const oldest = this.producers.firstUnstableOffset ?? this.endOffset
    return oldest > this.startOffset ? oldest : this.startOffset
  }

  /** How far a consumer can read on that broker. */
  visibleEnd(readCommitted: boolean, nodeId = this.leader): bigint {
    const end = readCommitted ? this.lastStableOffset : this.endOffset
    const copied = this.#lagging.get(nodeId) ?? end
    return copied < end ? copied : end
  }

  isInSync(nodeId: number): boolean {
    return !this.#lagging.has(nodeId)
  }

  setInSync(nodeId: number, inSync: boolean): void {
    if (inSync) this.#lagging.delete(nodeId)
    else this.#lagging.set(nodeId, this.visibleEnd(false, nodeId))
    this.#changed()
  }

  /** Stores a copy, and returns its first offset. An entry keeps its own offset if that lies past the end. */
  append(bytes: Uint8Array): bigint {
    const first = this.#entries.length
    for (const piece of splitEntries(Buffer.from(bytes))) this.#add(stamp(piece, this.endOffset, this.leaderEpoch))
    this.#changed()
    return this.#entries[first]?.baseOffset ?? this.endOffset
  }

  /** From the batch that holds `offset`, those that begin below `end`. */
  *entries(offset: bigint, end: bigint): Generator<Entry> {
    for (let index = this.#indexOf(offset); index < this.#entries.length; index++) {
      const entry = this.#entries[index]!
      if (entry.baseOffset >= end) return
      yield entry
    }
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
    for (const { bytes, lastOffset } of this.entries(offset, end)) {
      const room = size === 0 && wholeFirst ? bytes.length : maxBytes - size
      if (room <= 0 || (size === 0 && room < bytes.length)) break
      chunks.push(bytes.subarray(0, room))
      size += Math.min(room, bytes.length)
      last = lastOffset
    }
    return { chunks, size, aborted: this.producers.abortedWithin(offset, last) }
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

  /** Starts a new leader epoch. `leader` is -1 for none. A follower that lags catches up first. */
  elect(leader: number): void {
    this.leader = leader
    this.#lagging.delete(leader)
    this.#epochs = this.#epochs.filter(({ startOffset }) => startOffset < this.endOffset)
    this.#epochs.push({ epoch: ++this.leaderEpoch, startOffset: this.endOffset })
    this.#changed()
  }

  deleteBefore(offset: bigint): void {
    if (offset <= this.startOffset) return
    this.startOffset = offset
    this.#entries = this.#entries.slice(this.#indexOf(offset))
    const firstEpoch = this.epochAt(offset)
    this.#epochs = this.#epochs.filter(({ epoch }) => epoch >= firstEpoch)
    this.#changed()
  }

  /** Forgets everything from `offset` on, under a new epoch. */
  truncate(offset: bigint): void {
    const kept = this.#entries.slice(0, this.#indexOf(offset))
    const split = this.#entries[kept.length]
    if (split && split.baseOffset < offset) kept.push(cutAt(split, offset))
    this.#entries = []
    this.producers = new Producers()
    for (const entry of kept) this.#add(entry)
    this.endOffset = offset
    for (const nodeId of this.#lagging.keys()) this.#lagging.set(nodeId, this.visibleEnd(false, nodeId))
    this.elect(this.leader)
  }

  #add(entry: Entry): void {
    this.#entries.push(entry)
    this.endOffset = entry.lastOffset + 1n
    this.producers.add(entry)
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
