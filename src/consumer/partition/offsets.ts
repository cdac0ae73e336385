// The one owner of a partition's delivered, done and committed offsets.
//
// Records leave the buffer as leases, in order. A lease counts how many of its records were handed out, and how many of
// those are done, so a record costs no bigint and nothing that the application does to a record moves an offset.
//
// Invariants, of which a breach throws and so stops the consumer:
//  1. Each lease starts where the one before it ends, and only the last has records that were not handed out.
//  2. Only a record that was handed out can be done. So done <= delivered.
//  3. `done` is just before the first record that is not done, and no commit that Odradek chooses passes it.
//  4. The done list holds only records that are done. It is all that remembers them once their lease has closed.
//  5. A seek or a release voids what it goes back over and raises `version`. Nothing that is void moves an offset.
import { assert } from '../../errors.ts'
import type { Position } from '../../fetch/index.ts'
import type { DoneRange } from '../../group/checkpoint.ts'
import type { AnyRecord } from '../../processing/types.ts'
import { DoneList } from './done-list.ts'
import { type Lease, type LeaseChanges, type Lessor, OpenLease } from './lease.ts'
import { Slice } from './slice.ts'

/** A position to commit, and the version that it was taken under. */
export interface Commit {
  readonly position: Position
  readonly version: number
  /** The records past it that are done. */
  readonly done: readonly DoneRange[]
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
  #committed: { offset: bigint; version: number; done: string } | undefined
  /** Also counts raw positions. */
  #stored: Position | undefined
  /** When this member last wrote the commit. */
  #storedAt = -Infinity
  #doneList = new DoneList()
  /** Where reading last began: at the start, a seek or a jump backwards. */
  #origin: { position: Position; version: number; doubted: boolean } | undefined
  /** Where the work begins that was done before a seek and is not committed, and the version that the seek made. */
  #uncommitted: { from: Position; version: number } | undefined
  /** The first record whose outputs are not safe yet, and what must stay behind it. */
  #floor: { find(): Position | undefined; scope: 'commits' | 'reports' } | undefined
  readonly #changes: LeaseChanges<OpenLease<Partition>> = {
    shrunk: (size, bytes) => this.#count({ size, bytes }, -1),
    completed: (lease) => this.#closeEarly(lease),
  }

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

  /** `done`, but no further than the first record whose outputs are not safe yet. */
  get safe(): Position | undefined {
    const { done } = this
    const floor = done && this.#floor?.find()
    return floor && floor.offset < done.offset ? floor : done
  }

  /** Where an abort goes back to: the last commit, or a later seek that has left no uncommitted work behind it. */
  get lastCommitted(): Position | undefined {
    const origin = this.#origin
    const isNewer = origin && this.#committed && this.#committed.version >= origin.version
    const position = (isNewer && this.#stored) || origin?.position
    const from = this.#uncommitted?.from
    return from && position && from.offset < position.offset ? from : position
  }

  /** Whether that is a sought offset that the log is not known to reach. */
  get isDoubted(): boolean {
    return this.#origin?.doubted === true
  }

  get committed(): bigint | undefined {
    return this.#committed?.offset
  }

  /** The group's offset as this member last read or wrote it. */
  get stored(): Position | undefined {
    return this.#stored
  }

  get storedAt(): number {
    return this.#storedAt
  }

  /** What the leases that are not wholly done hold. */
  get openRecords(): number {
    return this.#openRecords
  }

  get openBytes(): number {
    return this.#openBytes
  }

  /** How many leased records are not done. Each can make the done list one range longer. */
  get unfinished(): number {
    return this.#open.reduce((sum, { slice, doneCount, earlyCount }) => sum + slice.size - doneCount - earlyCount, 0)
  }

  /** Whether all records before the lease are done. */
  isFirst(lease: Lease<Partition>): boolean {
    return this.#open[0] === lease
  }

  /** Keeps `safe` behind the position that `find` gives, and commits too, unless they carry the outputs themselves. */
  keepBehind(find: () => Position | undefined, scope: 'commits' | 'reports'): void {
    this.#floor = { find, scope }
  }

  /** Voids all that was handed out. With no position, nothing can be leased or committed until there is one. */
  restart(position: Position | undefined, doneEarlier: readonly DoneRange[] = []): void {
    const bytes = this.#openBytes
    const { lastCommitted: from, done } = this
    this.#version++
    if (from && (this.#uncommitted || (done && done.offset !== from.offset))) {
      this.#uncommitted = { from, version: this.#version }
    }
    for (const lease of this.#open) lease.voided = true
    this.#open = []
    this.#openRecords = this.#openBytes = 0
    this.#base = position
    this.#doneList = new DoneList(doneEarlier)
    if (position) this.#origin = { position, version: this.#version, doubted: false }
    this.#firstOffset = this.#lastRecordEnd = position?.offset ?? 0n
    this.#free(bytes)
  }

  /** An abort has undone all the work that was not committed. */
  noteAbort(): void {
    this.#uncommitted = undefined
  }

  /** Keeps the position from being committed until `confirm`, or until the log gives something there. */
  doubt(): void {
    if (this.#origin) this.#origin.doubted = true
  }

  /** The log reaches this position. If that is where the leases start, they now know its leader epoch too. */
  confirm(position: Position): void {
    if (this.#base?.offset !== position.offset) return
    if (this.#origin) this.#origin.doubted = false
    if (this.#base.leaderEpoch < 0) this.#base = position
  }

  /** Voids only the records from `offset` on, which must lie past `done`. Gives where the next lease must start. */
  rewindTo(offset: bigint): Position {
    assert(offset > (this.done?.offset ?? offset), 'a seek would leave done records behind it')
    const bytes = this.#openBytes
    this.#version++
    this.#doneList.keep(0n, offset)
    for (let lease = this.#open.at(-1); lease && lease.slice.end.offset > offset; lease = this.#open.at(-1)) {
      const { slice } = lease
      if (slice.start.offset < offset) {
        const end = { offset, leaderEpoch: slice.end.leaderEpoch }
        const keep = Math.min(lease.taken, slice.countThrough(offset - 1n))
        if (slice.size === 0) lease.shrink(Slice.of([], slice.start, end, 0))
        else if (keep < slice.size) lease.shrink(slice.part(0, keep))
        break
      }
      lease.voided = true
      this.#open.pop()
      this.#count(slice, -1)
    }
    this.#free(bytes - this.#openBytes)
    return this.#open.at(-1)?.slice.end ?? (this.#base as Position)
  }

  /** Undefined unless an earlier owner has done records from here on. Else as `DoneList.leading`. */
  doneEarlier(slice: Slice): { done: boolean; count: number } | undefined {
    return this.#doneList.reaches(slice.start.offset) ? this.#doneList.leading(slice) : undefined
  }

  lease(slice: Slice): Lease<Partition> {
    return this.#lease(slice)
  }

  #lease(slice: Slice): OpenLease<Partition> {
    const last = this.#open.at(-1)
    const follows = slice.start.offset === (last?.slice.end ?? this.#base)?.offset
    assert(follows && last?.taken === last?.slice.size, 'a lease would skip or repeat records')
    const lease = new OpenLease(this.#partition, slice, this.#changes)
    if (this.#origin && slice.start.offset !== slice.end.offset) this.#origin.doubted = false
    this.#open.push(lease)
    this.#count(slice, 1)
    return lease
  }

  /** Moves past a slice that no reader gets: it has no records, or they were given up or done earlier. */
  pass(slice: Slice): void {
    const lease = this.#lease(slice)
    lease.takeAll()
    lease.doneThrough(slice.size)
    this.#closeEarly(lease)
  }

  /** Closes the leases that are wholly done. */
  sweep(): void {
    for (let lease = this.#open[0]; lease && lease.doneCount >= lease.slice.size; lease = this.#open[0]) {
      const { slice } = lease
      this.#open.shift()
      lease.closed = true
      if (slice.size > 0) this.#lastRecordEnd = slice.offsetAt(slice.size - 1) + 1n
      else if (slice.jumpsBack) {
        // The commit is of the log that was cut, even if reading comes back to the same offset.
        this.#committed = undefined
        this.#origin = { position: slice.end, version: ++this.#version, doubted: false }
        this.#firstOffset = this.#lastRecordEnd = slice.end.offset
      }
      this.#base = slice.end
      this.#doneList.keep(slice.end.offset)
      this.#count(slice, -1)
      this.#free(slice.bytes)
    }
  }

  /** The records in hand, with their offsets. The application may have edited those on the records. */
  *leased(): Iterable<[AnyRecord, bigint]> {
    for (const { slice, taken } of this.#open) {
      for (let index = 0; index < taken; index++) yield [slice.record(index), slice.offsetAt(index)]
    }
  }

  /** Whether this very record is in hand, at the offset that it names. */
  holds(record: AnyRecord): boolean {
    const slice = this.#open.find((lease) => lease.slice.end.offset > record.offset)?.slice
    return slice !== undefined && slice.size > 0 && slice.record(slice.countThrough(record.offset) - 1) === record
  }

  /** For `commit()` in a loop: all that it holds is done. What it has let go of unfinished, as after a throw, is not. */
  markDelivered(): void {
    for (const lease of this.#open) if (!lease.released) lease.doneThrough(lease.taken)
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
    return next === this.#lastRecordEnd ? this.#base : { offset: next, leaderEpoch: this.done?.leaderEpoch ?? -1 }
  }

  /** For `commit(records)` under `run`: marks these records alone. */
  markEach(offsets: readonly bigint[]): Position | undefined {
    for (const offset of this.#current(offsets)) {
      const [only, other] = this.#open.flatMap((lease) => {
        const index = lease.slice.countThrough(offset) - 1
        return index >= 0 && index < lease.taken && lease.slice.offsetAt(index) === offset ? { lease, index } : []
      })
      // After the log was cut, two records in hand can share an offset. Each is then marked when its handler ends.
      if (only && !other) only.lease.done(only.index)
    }
    return this.done
  }

  /** The done position, if anything has been done since the last commit. */
  dueCommit(): Commit | undefined {
    const commit = this.commitOf(this.done)
    const committed = this.#committed
    return committed && committed.offset === commit?.position.offset && committed.done === textOf(commit)
      ? undefined
      : commit
  }

  commitOf(position: Position | undefined): Commit | undefined {
    if (!position || this.isDoubted) return undefined
    assert(position.offset <= (this.done?.offset ?? -1n), 'a commit would pass a record that is not done')
    const list = new DoneList(this.#doneList.ranges)
    for (const [index, lease] of this.#open.entries()) {
      if (lease.earlyCount > 0 || (index > 0 && lease.doneCount > 0)) list.add(lease.slice, (at) => lease.isDone(at))
    }
    const floor = this.#floor?.scope === 'commits' ? this.#floor.find() : undefined
    list.keep(position.offset, floor?.offset)
    return {
      position: floor && floor.offset < position.offset ? floor : position,
      version: this.#version,
      done: list.ranges,
    }
  }

  /** A transaction holds the outputs of no record past its offset, so it lists none as done. */
  transactionalCommit(): Commit | undefined {
    const { done: position } = this
    return position && !this.isDoubted ? { position, version: this.#version, done: [] } : undefined
  }

  /** False once a seek has voided the commit, or one that covers it has been stored. */
  isNews(commit: Commit): boolean {
    const { position, version } = commit
    const committed = this.#committed
    if (version !== this.#version || committed?.version !== version) return version === this.#version
    return committed.offset === position.offset ? committed.done !== textOf(commit) : committed.offset < position.offset
  }

  /** The partition starts here. `isStored` is false for a start that needs no commit. */
  noteStart(isStored: boolean): void {
    const position = this.#base as Position
    this.#committed = { offset: position.offset, version: this.#version, done: textOf({ done: this.#doneList.ranges }) }
    if (isStored) this.#stored = position
  }

  noteCommit(commit: Commit, now: number): void {
    const { position, version } = commit
    const uncommitted = this.#uncommitted
    // A commit that was taken before the seek covers only part of that work.
    this.#uncommitted = uncommitted && version < uncommitted.version ? { ...uncommitted, from: position } : undefined
    this.noteRawCommit(position, now)
    this.#committed = { offset: commit.position.offset, version: commit.version, done: textOf(commit) }
  }

  /** The interval leaves a raw position alone until more is done, but `commit()` replaces it. */
  noteRawCommit(position: Position, now: number): void {
    if (this.#committed) this.#committed.version = -1
    this.#stored = position
    this.#storedAt = now
  }

  noteKeptAlive(now: number): void {
    this.#storedAt = now
  }

  /** The commit was for a topic that has since been replaced. */
  forgetCommit(): void {
    this.#committed = this.#stored = undefined
  }

  /** A lease that is done behind one that is not gives up its records, so that one slow record holds little memory. */
  #closeEarly(lease: OpenLease<Partition>): void {
    const { slice } = lease
    let index = this.#open.lastIndexOf(lease)
    if (index <= 0 || slice.jumpsBack) return
    this.#doneList.add(slice, () => true)
    lease.closed = true
    lease.shrink(Slice.of([], slice.start, slice.end, 0))
    const joins = (other: OpenLease<Partition> | undefined): boolean => other?.closed === true
    for (index -= joins(this.#open[index - 1]) ? 1 : 0; joins(this.#open[index + 1]); ) {
      const [before, after] = [this.#open[index], ...this.#open.splice(index + 1, 1)] as [typeof lease, typeof lease]
      before.slice = Slice.of([], before.slice.start, after.slice.end, 0)
    }
    this.#free(slice.bytes)
  }

  /** A seek voids the records before it, and its target is what gets committed. */
  #current(offsets: readonly bigint[]): bigint[] {
    const end = this.delivered?.offset ?? 0n
    return offsets.filter((offset) => offset >= this.#firstOffset && offset < end)
  }

  #count({ size, bytes }: Pick<Slice, 'size' | 'bytes'>, sign: 1 | -1): void {
    this.#openRecords += sign * size
    this.#openBytes += sign * bytes
  }
}

function textOf({ done }: Pick<Commit, 'done'>): string {
  return done.map(({ from, to }) => `${from}-${to}`).join()
}
