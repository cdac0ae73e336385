import { waitAtMost } from '../async.ts'
// The consumer's methods commit(), commitOffsets() and committed().
import { arrayOf, having, must } from '../client/checks.ts'
import { withinTimeout } from '../client/client.ts'
import { invalidOption, OdradekError } from '../errors.ts'
import type { OffsetFinder, Position } from '../fetch/index.ts'
import { applicationMetadata } from '../group/checkpoint.ts'
import { comparePartitions, type TopicPartition } from '../partitions.ts'
import type { Processing } from '../processing/processing.ts'
import type { AnyRecord } from '../processing/types.ts'
import type { GroupMetadata } from '../producer/core/index.ts'
import { type Assignment, notOwned } from './assignment/assignment.ts'
import type { Membership } from './assignment/final-assignment.ts'
import { type Commits, lostBeforeCommit } from './commits.ts'
import type { ReadyQueue } from './delivery/ready-queue.ts'
import { groupMetadataOf } from './group.ts'
import { aPartition, offset, somePartitions } from './options.ts'
import type { Partition } from './partition/partition.ts'
import type { Batch, PartitionOffset } from './types.ts'

export type Committable = AnyRecord | readonly AnyRecord[] | Batch<unknown, unknown>

interface Parts extends Membership {
  processing: Processing
  queue: ReadyQueue
  finder: OffsetFinder
  commits: Commits | undefined
}

/** A partition without a leader is committed without its epoch. */
const EPOCH_WAIT_MS = 1000

const someOffsets = arrayOf((value, name) => {
  aPartition(value, name)
  having({ nextOffset: offset, metadata: must('a string', (text) => typeof (text ?? '') === 'string') })(value, name)
})

/** Marks nothing if any record is from an earlier ownership. */
export async function commitRecords({ assignment, queue, commits }: Parts, given: Committable): Promise<void> {
  if (!commits) throw needsGroup('commit()')
  refuseInTransactions(commits, 'commit(records)')
  const positions = new Map<Partition, Position | undefined>()
  for (const [owned, offsets] of offsetsOf(assignment, given)) {
    const inOrder = queue.reader?.isLoop !== false
    positions.set(owned, inOrder ? owned.offsets.markThrough(offsets) : owned.offsets.markEach(offsets))
    owned.advance()
  }
  await commits.commitAt(positions)
}

/** Marks all that a loop was handed as done. Under `run`, only a handler's end does that. */
export async function commitDelivered({ processing, assignment, rebalance, queue, commits }: Parts): Promise<void> {
  if (!commits) throw needsGroup('commit()')
  if (rebalance.closedUncommitted) {
    const message =
      'The consumer has closed with records uncommitted. Make the last commit in onRevoked, which runs on close'
    throw processing.lifecycle.error ?? new OdradekError('CLOSED', message)
  }
  if (commits.isTransactional) return commits.commitDone(assignment.partitions)
  if (queue.reader?.flush) await queue.reader.flush()
  const inLoop = queue.reader?.isLoop === true
  const lost = inLoop ? queue.held.find(({ phase }) => phase === 'released') : undefined
  if (inLoop) for (const { offsets } of assignment.partitions) offsets.markDelivered()
  await commits.commitAt(new Map(Array.from(assignment.partitions, (each) => [each, each.offsets.done])))
  if (lost) throw lostBeforeCommit(lost)
}

export async function commitOffsets(parts: Parts, offsets: readonly PartitionOffset[]): Promise<void> {
  const { processing, group, assignment, rebalance, commits, finder } = parts
  someOffsets(offsets, 'offsets')
  if (!commits) throw needsGroup('commitOffsets()')
  refuseInTransactions(commits, 'commitOffsets()')
  if (!group?.member && !rebalance.hasAssigned && !processing.lifecycle.stopping) await processing.lifecycle.connect()
  const entries = offsets.map(({ nextOffset, metadata, ...tp }) => {
    const partition = assignment.get(tp)
    if (!partition) throw notOwned(tp, ', so it cannot commit for it')
    // An epoch that is too late for an offset still shows whether the log was cut before it.
    const { delivered } = partition.offsets
    const leaderEpoch = delivered && nextOffset <= delivered.offset ? delivered.leaderEpoch : -1
    return { partition, position: { offset: nextOffset, leaderEpoch }, metadata }
  })
  const lookUp = async (entry: (typeof entries)[number]): Promise<void> => {
    entry.position = await finder.positionAt(entry.partition, entry.position.offset)
  }
  const unknown = entries.filter(({ position }) => position.leaderEpoch < 0)
  await commits.commitRaw(entries, () => waitAtMost(EPOCH_WAIT_MS, Promise.all(unknown.map(lookUp))).catch(() => {}))
}

export async function committed(
  parts: Membership,
  partitions?: readonly TopicPartition[],
): Promise<Required<PartitionOffset>[]> {
  const { processing, group, assignment } = parts
  if (partitions !== undefined) somePartitions(partitions, 'partitions')
  if (!group) throw needsGroup('committed()')
  await reachBrokers(parts)
  const stored = group.offsets.fetch(partitions ?? [...assignment.partitions])
  return (await withinTimeout(processing.cluster, 'committed()', stored))
    .map(({ topic, partition, offset: nextOffset, metadata }) => ({
      topic,
      partition,
      nextOffset,
      metadata: applicationMetadata(metadata),
    }))
    .sort(comparePartitions)
}

/** For calls that hooks make too: after a stop, `connect()` waits for the close, and that waits for the hook. */
export async function reachBrokers({ processing: { lifecycle }, rebalance }: Membership): Promise<void> {
  if (!rebalance.hasAssigned) await lifecycle.connect()
  if (lifecycle.isClosed) throw lifecycle.whyClosed
}

/**
 * With records, it also gives the commits that cover them. Brokers check only the generation, so a member that has
 * joined again must itself refuse its earlier records.
 */
export function groupMetadata({ assignment, group, commits }: Parts, records: Committable): GroupMetadata {
  if (!group || !commits) throw needsGroup('groupMetadata()')
  const offsets = Array.from(offsetsOf(assignment, records), ([partition, given]) => {
    const refusal = commits.auto
      ? 'a later auto-commit could undo it. Set "autoCommit" to false'
      : partition.furthestStarted !== undefined && 'earlier records may still be running. Use "exactlyOnce"'
    if (refusal) throw new OdradekError('INVALID_STATE', `A transaction cannot commit these records, since ${refusal}`)
    const { delivered } = partition.offsets
    const offset = given.reduce((a, b) => (a > b ? a : b)) + 1n
    return commits.offsetOf({ partition, position: { offset, leaderEpoch: delivered?.leaderEpoch ?? -1 } })
  })
  return Object.defineProperty(groupMetadataOf(group), 'offsets', { value: offsets.length > 0 ? offsets : undefined })
}

function refuseInTransactions(commits: Commits, caller: string): void {
  if (!commits.isTransactional) return
  throw new OdradekError(
    'INVALID_STATE',
    `${caller} would commit offsets without their outputs. "exactlyOnce" commits both`,
  )
}

/** Throws if any record is from an earlier ownership of its partition. */
function offsetsOf(assignment: Assignment, given: Committable): Map<Partition, bigint[]> {
  const marks = new Map<Partition, bigint[]>()
  let last: Partition | undefined
  let leased: Map<unknown, [Partition, bigint]> | undefined
  const locate = (record: AnyRecord): [Partition, bigint] | undefined => {
    const isIntact = typeof record?.offset === 'bigint'
    if (isIntact && (last?.partition !== record.partition || last.topic !== record.topic)) last = assignment.get(record)
    if (isIntact && last?.offsets.holds(record)) return [last, record.offset]
    // The application may have edited the record, so it is looked for among all that are in hand.
    leased ??= new Map(
      [...assignment.partitions].flatMap((each) =>
        Array.from(each.offsets.leased(), ([held, at]) => [held, [each, at]]),
      ),
    )
    const found = leased.get(record)
    if (found) return found
    if (!isIntact) {
      const problem = 'takes records or a batch as they were read. For positions, use commitOffsets()'
      throw invalidOption('commit(records)', problem)
    }
    if (!last?.handedOut.has(record, record.offset)) throw lostBeforeCommit(record)
    return last.handedOut.isOfOldLog(record, record.offset) ? undefined : [last, record.offset]
  }
  for (const [partition, at] of listOf(given)
    .map(locate)
    .filter((place) => place !== undefined)) {
    if (!marks.get(partition)?.push(at)) marks.set(partition, [at])
  }
  return marks
}

function needsGroup(caller: string): OdradekError {
  return new OdradekError('INVALID_STATE', `${caller} needs the option "groupId": offsets are stored for a group`)
}

function listOf(given: Committable): readonly AnyRecord[] {
  if (Array.isArray(given)) return given
  const { records } = (given ?? {}) as Partial<Batch<unknown, unknown>>
  return Array.isArray(records) ? records : [given as AnyRecord]
}
