import { assert } from '../../errors.ts'
import type { AnyRecord } from '../../processing/types.ts'
import type { Slice } from './slice.ts'

/** Consecutive records of one partition, in a reader's hands. The only way to mark any done. */
export interface Lease<Partition> {
  readonly partition: Partition
  readonly slice: Slice
  /** How many records have been handed out. */
  readonly taken: number
  /** How many are done, with none before them that is not. */
  readonly doneCount: number
  /** A seek, or the release of the partition, has voided it. */
  readonly voided: boolean
  /** Whether this record is void. A seek to it voids only the end of a lease. */
  isVoid(index: number): boolean
  /** Hands out one record. Undefined at the end, or after a pause, seek or revoke. */
  next(): AnyRecord | undefined
  /** Hands out all the records. */
  takeAll(): void
  /** Marks this record alone. */
  done(index: number): void
  /** Says that exactly the first `count` records are done. */
  doneThrough(count: number): void
  /** Gives back the records from index `keep` on, and lets a waiting revoke go on. The others can still be marked. */
  release(keep?: number): void
}

/** The partition, as its leases know it. */
export interface Lessor {
  readonly flowing: boolean
  /** A lease was released. `rest` are the records that it gives back. */
  released(rest: Slice | undefined): void
  /** The last record of a lease is done. */
  advance(): void
}

export interface LeaseChanges<Open> {
  shrunk(records: number, bytes: number): void
  completed(lease: Open): void
}

/** A lease as `PartitionOffsets` sees it, which alone makes one. Readers get only the interface. */
export class OpenLease<Partition extends Lessor> implements Lease<Partition> {
  readonly partition: Partition
  slice: Slice
  taken = 0
  doneCount = 0
  voided = false
  /** All its records are done, and no longer held. */
  closed = false
  /** Records that were done out of turn. */
  early: Uint8Array | undefined
  earlyCount = 0
  readonly #changes: LeaseChanges<OpenLease<Partition>>
  released = false

  constructor(partition: Partition, slice: Slice, changes: LeaseChanges<OpenLease<Partition>>) {
    this.partition = partition
    this.slice = slice
    this.#changes = changes
  }

  next(): AnyRecord | undefined {
    if (this.taken >= this.slice.size || this.voided || !this.partition.flowing) return undefined
    return this.slice.record(this.taken++)
  }

  isVoid(index: number): boolean {
    return this.voided || index >= this.slice.size
  }

  takeAll(): void {
    this.taken = this.slice.size
  }

  done(index: number): void {
    if (this.isVoid(index) || this.isDone(index)) return
    assert(index < this.taken, 'a record is done that was not handed out')
    if (index > this.doneCount) {
      this.early ??= new Uint8Array(this.slice.size)
      this.early[index] = 1
      this.earlyCount++
      return
    }
    for (this.doneCount++; this.early?.[this.doneCount] === 1; this.doneCount++) this.earlyCount--
    if (this.doneCount < this.slice.size) return
    this.#changes.completed(this)
    this.partition.advance()
  }

  isDone(index: number): boolean {
    return index < this.doneCount || this.early?.[index] === 1
  }

  /** Keeps the first records, as many as `slice` has. */
  shrink(slice: Slice): void {
    this.#changes.shrunk(this.slice.size - slice.size, this.slice.bytes - slice.bytes)
    this.slice = slice
    this.taken = Math.min(this.taken, slice.size)
    this.doneCount = Math.min(this.doneCount, slice.size)
    this.earlyCount =
      this.early
        ?.fill(0, slice.size)
        .subarray(this.doneCount)
        .reduce((sum, bit) => sum + bit, 0) ?? 0
  }

  doneThrough(count: number): void {
    if (this.closed) return
    assert(count <= this.taken, 'a record is done that was not handed out')
    this.doneCount = count
  }

  release(keep = this.taken): void {
    assert(!this.released && keep >= this.doneCount && keep <= this.taken, 'a lease is released wrongly')
    this.released = true
    const rest = keep < this.slice.size && !this.voided ? this.slice.part(keep) : undefined
    if (rest) this.shrink(this.slice.part(0, keep))
    this.partition.released(rest)
  }
}
