// The one owner of a partition's delivered, done and committed offsets.
//
// Records leave the buffer as leases, in order. A lease counts how many of its records were handed out, and how many of
// those are done, so a record costs no bigint and nothing that the application does to a record moves an offset.
//
// Invariants, of which a breach throws and so stops the consumer:
//  1. Each lease starts where the one before it ends, and only the last has records that were not handed out.
//  2. Only a record that was handed out can be done. So done <= delivered.
//  3. `done` is just before the first record that is not done, and no commit that Odradek chooses passes it.
//  4. A seek or a release voids every open lease and raises `version`. Nothing of an older version moves an offset.
import { assert } from '../../errors.ts'
import type { Position } from '../../fetch/index.ts'
import type { AnyRecord } from '../../processing/types.ts'
import type { Slice } from './slice.ts'

/** Brokers drop a commit after days without a member or a new commit, which would send an idle partition back to `from`. */
const RECOMMIT_MS = 3_600_000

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

/** A position to commit, and the version that it was taken under. */
export interface Commit {
  readonly position: Position
  readonly version: number
}

class OpenLease<Partition extends Lessor> implements Lease<Partition> {
  readonly partition: Partition
  slice: Slice
  taken = 0
  doneCount = 0
  voided = false
  /** The done position has moved past it. */
  closed = false
  /** Records that were done out of turn. */
  early: Uint8Array | undefined
  readonly #shrunk: (rest: Slice) => void
  #released = false

  constructor(partition: Partition, slice: Slice, shrunk: (rest: Slice) => void) {
    this.partition = partition
    this.slice = slice
    this.#shrunk = shrunk
  }

  next(): AnyRecord | undefined {
    if (this.taken >= this.slice.size || this.voided || !this.partition.flowing) return undefined
    return this.slice.record(this.taken++)
  }

  takeAll(): void {
    this.taken = this.slice.size
  }

  done(index: number): void {
    assert(index >= 0 && index < this.taken, 'a record is done that was not handed out')
    if (index > this.doneCount) (this.early ??= new Uint8Array(this.slice.size))[index] = 1
    if (index !== this.doneCount) return
    do this.doneCount++
    while (this.early?.[this.doneCount] === 1)
    if (this.doneCount === this.slice.size) this.partition.advance()
  }

  doneThrough(count: number): void {
    assert(count <= this.taken, 'a record is done that was not handed out')
    if (!this.closed) this.doneCount = count
  }

  release(keep = this.taken): void {
    assert(!this.#released && keep >= this.doneCount && keep <= this.taken, 'a lease is released wrongly')
    this.#released = true
    const rest = keep < this.slice.size && !this.voided ? this.slice.part(keep) : undefined
    if (rest) {
      this.slice = this.slice.part(0, keep)
      this.taken = keep
      this.#shrunk(rest)
    }
    this.partition.released(rest)
  }
}

export class PartitionOffsets<Partition extends Lessor = Lessor> {
  readonly #partition: Partition
  readonly #free: (bytes: number) => void
  #version = 0
  /** Leases with a record that is not done, and all after them. */
  #open: OpenLease<Partition>[] = []
  #openRecords = 0
  #openBytes = 0
  /** Where the open leases start. */
  #base: Position | undefined
  /** The lowest offset that can have been handed out under this version. */
  #firstOffset = 0n
  /** Just after the last record that is done. From there to `#base` the log holds nothing for the application. */
  #lastRecordEnd = 0n
  /** The last done position known to be stored, or the start if that needs no commit. */
  #committed: { offset: bigint; version: number; storedAt: number } | undefined
  /** Also counts raw positions. */
  #stored: bigint | undefined

  /** `free` is told of the bytes of records that are no longer held. */
  constructor(partition: Partition, free: (bytes: number) => void) {
    this.#partition = partition
    this.#free = free
  }

  /** Rises with each start and seek, and each jump backwards. */
  get version(): number {
    return this.#version
  }

  /** After the last record handed out. Undefined while there is no position. */
  get delivered(): Position | undefined {
    const last = this.#open.at(-1)
    return last ? last.slice.positionAfter(last.taken) : this.#base
  }

  /** What may be committed: every record before it is done. */
  get done(): Position | undefined {
    const [first] = this.#open
    return first ? first.slice.positionAfter(first.doneCount) : this.#base
  }

  get committed(): bigint | undefined {
    return this.#committed?.offset
  }

  /** The group's offset as this member last read or wrote it. */
  get stored(): bigint | undefined {
    return this.#stored
  }

  /** How much lies between the first lease that is not done and the end of the last. */
  get openRecords(): number {
    return this.#openRecords
  }

  get openBytes(): number {
    return this.#openBytes
  }

  /** Voids all that was handed out. With no position, nothing can be leased or committed until there is one. */
  restart(position: Position | undefined): void {
    const bytes = this.#openBytes
    this.#version++
    for (const lease of this.#open) lease.voided = true
    this.#open = []
    this.#openRecords = this.#openBytes = 0
    this.#base = position
    this.#firstOffset = this.#lastRecordEnd = position?.offset ?? 0n
    this.#free(bytes)
  }

  lease(slice: Slice): Lease<Partition> {
    const last = this.#open.at(-1)
    const follows = slice.start.offset === (last?.slice.end ?? this.#base)?.offset
    assert(follows && last?.taken === last?.slice.size, 'a lease would skip or repeat records')
    const lease = new OpenLease(this.#partition, slice, this.#shrunk)
    this.#open.push(lease)
    this.#count(slice, 1)
    return lease
  }

  /** Moves past a slice that no reader gets: it has no records, or its record was given up. */
  pass(slice: Slice): void {
    const lease = this.lease(slice)
    lease.takeAll()
    lease.doneThrough(slice.size)
  }

  /** Closes the leases that are wholly done. */
  sweep(): void {
    for (let lease = this.#open[0]; lease && lease.doneCount >= lease.slice.size; lease = this.#open[0]) {
      const { slice } = lease
      this.#open.shift()
      lease.closed = true
      if (slice.size > 0) this.#lastRecordEnd = slice.offsetAt(slice.size - 1) + 1n
      else if (slice.jumpsBack) {
        this.#version++
        this.#firstOffset = this.#lastRecordEnd = slice.end.offset
      }
      this.#base = slice.end
      this.#count(slice, -1)
      this.#free(slice.bytes)
    }
  }

  /** For `commit()` in a loop: all that was handed out is done. */
  markDelivered(): void {
    for (const lease of this.#open) lease.doneThrough(lease.taken)
    this.sweep()
  }

  /** For `commit(records)` in a loop: marks the highest and all before it, and gives the position that covers just those. */
  markThrough(offsets: readonly bigint[]): Position | undefined {
    const offset = this.#current(offsets).reduce((a, b) => (a > b ? a : b), -1n)
    if (offset < 0n) return this.done
    for (const lease of this.#open) {
      lease.doneThrough(Math.max(lease.doneCount, Math.min(lease.taken, lease.slice.countThrough(offset))))
    }
    this.sweep()
    const next = offset + 1n
    if (next === this.done?.offset) return this.done
    // Markers that follow the record are covered too, so that lag reaches zero.
    return next === this.#lastRecordEnd ? this.#base : { offset: next, leaderEpoch: -1 }
  }

  /** For `commit(records)` under `run`: marks these records alone. */
  markEach(offsets: readonly bigint[]): Position | undefined {
    for (const offset of this.#current(offsets)) {
      for (const lease of this.#open.slice()) {
        const index = lease.slice.countThrough(offset) - 1
        if (index >= 0 && index < lease.taken && lease.slice.offsetAt(index) === offset) lease.done(index)
      }
    }
    return this.done
  }

  /** The done position, if it has moved since the last commit or that is getting old. */
  dueCommit(now: number): Commit | undefined {
    const committed = this.#committed
    const unchanged = committed && committed.offset === this.done?.offset && now - committed.storedAt < RECOMMIT_MS
    return unchanged ? undefined : this.commitOf(this.done)
  }

  commitOf(position: Position | undefined): Commit | undefined {
    if (!position) return undefined
    assert(position.offset <= (this.done?.offset ?? -1n), 'a commit would pass a record that is not done')
    return { position, version: this.#version }
  }

  /** False once a seek has voided the commit, or a later one has been stored. */
  isNews({ position, version }: Commit): boolean {
    const committed = this.#committed
    return version === this.#version && (committed?.version !== version || committed.offset < position.offset)
  }

  /** `storedAt` is Infinity for a start that never needs a commit of its own. */
  noteCommit({ position: { offset }, version }: Commit, storedAt: number): void {
    this.#committed = { offset, version, storedAt }
    this.#stored = offset
  }

  /** The interval leaves a raw position alone until more is done, but `commit()` replaces it. */
  noteRawCommit(offset: bigint): void {
    if (this.#committed) this.#committed.version = -1
    this.#stored = offset
  }

  /** The commit was for a topic that has since been replaced. */
  forgetCommit(): void {
    this.#committed = this.#stored = undefined
  }

  /** A seek voids the records before it, and its target is what gets committed. */
  #current(offsets: readonly bigint[]): bigint[] {
    const end = this.delivered?.offset ?? 0n
    return offsets.filter((offset) => offset >= this.#firstOffset && offset < end)
  }

  readonly #shrunk = (rest: Slice): void => this.#count(rest, -1)

  #count({ size, bytes }: Slice, sign: 1 | -1): void {
    this.#openRecords += sign * size
    this.#openBytes += sign * bytes
  }
}
