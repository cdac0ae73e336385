import { invalidOption } from '../errors.ts'
import type { Position } from '../fetch/index.ts'
import { lostBeforeCommit } from './commits.ts'
import type { Engine } from './engine.ts'
import type { Partition } from './partition.ts'
import type { AnyRecord, Batch } from './types.ts'

export type Committable = AnyRecord | readonly AnyRecord[] | Batch<unknown, unknown>

/** A partition has no position while it starts or seeks. */
type Positions = Map<Partition, Position | undefined>

/** Marks records done, and gives the positions to commit for them. Marks nothing if any is from an earlier ownership. */
export function markRecords({ ownership, feed }: Engine, given: Committable): Positions {
  const inOrder = feed.reader?.isLoop !== false
  const offsets = new Map<Partition, bigint[]>()
  let partition: Partition | undefined
  for (const record of listOf(given)) {
    if (typeof record?.offset !== 'bigint') {
      throw invalidOption(
        'commit(records)',
        'takes records or a batch as they were read. For positions, use commitOffsets()',
      )
    }
    if (partition?.partition !== record.partition || partition.topic !== record.topic) partition = ownership.get(record)
    if (!partition?.owns(record)) throw lostBeforeCommit(record)
    const marks = offsets.get(partition) ?? []
    offsets.set(partition, marks)
    marks.push(record.offset)
  }

  const positions: Positions = new Map()
  for (const [owned, marks] of offsets) {
    const { progress } = owned
    // A seek voids the records before it, and its target is what gets committed.
    const first = progress.firstOffset
    const end = progress.delivered?.offset ?? 0n
    const current = marks.filter((offset) => offset >= first && offset < end)
    let position: Position | undefined
    if (!inOrder) for (const offset of current) progress.markOne(offset)
    else if (current.length > 0) position = progress.markThrough(current.reduce((a, b) => (a > b ? a : b)))
    feed.settle(owned)
    positions.set(owned, position ?? progress.done)
  }
  return positions
}

/** Marks all that a loop was handed as done. Under `run`, only a handler's end does that. */
export function markAll({ ownership, feed }: Engine): Positions {
  const positions: Positions = new Map()
  for (const partition of ownership.partitions) {
    if (feed.reader?.isLoop) partition.progress.markDelivered()
    positions.set(partition, partition.progress.done)
  }
  return positions
}

function listOf(given: Committable): readonly AnyRecord[] {
  if (Array.isArray(given)) return given
  const { records } = (given ?? {}) as Partial<Batch<unknown, unknown>>
  return Array.isArray(records) ? records : [given as AnyRecord]
}
