// The checkpoint that goes with a commit when the command line skips a record.
import { Coordinator } from '../cluster/index.ts'
import { type DoneRange, decodeCheckpoint, encodeCheckpoint } from '../group/checkpoint.ts'
import { ZERO_UUID } from '../protocol/index.ts'
import type { Call } from './call.ts'
import { storedCommits } from './commits.ts'
import type { GroupCommit } from './types.ts'

export interface Skip extends GroupCommit {
  groupId: string
  topicId: string | null
  /** A record past the commit, to be listed as done. */
  ahead?: DoneRange | undefined
}

/** A skip only moves forward, so unlike a reset it keeps the done list. */
export async function checkpointAfter(
  call: Call,
  skip: Skip,
): Promise<{ metadata: string | null } | { refusal: string }> {
  const { groupId, nextOffset, ahead } = skip
  const [commit] = await storedCommits(call, new Coordinator(call.cluster, groupId), groupId, [skip])
  const checkpoint = commit && decodeCheckpoint(commit.offset, commit.metadata)
  const topicId = skip.topicId ?? ZERO_UUID
  const ranges = (checkpoint?.done?.topicId === topicId ? checkpoint.done.ranges : []).flatMap((range) => {
    return range.to <= nextOffset ? [] : { ...range, from: range.from < nextOffset ? nextOffset : range.from }
  })
  const lists = (all: readonly DoneRange[] = []): boolean =>
    all.some(({ from, to }) => ahead && from <= ahead.from && ahead.from < to)
  if (lists(ranges)) return { refusal: 'that record is already done' }
  if (ahead) ranges.splice(ranges.filter(({ from }) => from < ahead.from).length, 0, ahead)
  const metadata = encodeCheckpoint(nextOffset, { ...checkpoint, done: { topicId, ranges } })
  if (ahead && !lists(decodeCheckpoint(nextOffset, metadata)?.done?.ranges)) {
    return { refusal: 'that record is too far ahead of the commit to be listed' }
  }
  return { metadata }
}
