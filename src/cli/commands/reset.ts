import { requireNoMembers } from '../../admin/groups.ts'
import type { GroupDescription } from '../../admin/index.ts'
import { OdradekError, quote } from '../../errors.ts'
import { partitionKey, type TopicPartition } from '../../partitions.ts'
import {
  COMMON_FLAGS,
  EXECUTE,
  GROUP,
  JSON_OUTPUT,
  PARTITIONS,
  parseFlags,
  required,
  TOPICS,
} from '../arguments/flags.ts'
import { parsePlace } from '../arguments/times.ts'
import { parsePartitions, parseTopics, wholeNumber } from '../arguments/values.ts'
import { type Extent, Session } from '../connection/session.ts'
import { gatherSettings } from '../connection/settings.ts'
import { RESET_HELP } from '../help.ts'
import { requireOffsetWithin } from '../reading/offsets.ts'
import type { Output } from '../terminal/output.ts'
import { jsonLine, paragraphs, table } from '../terminal/table.ts'
import { counted, ONLY_A_PLAN } from '../terminal/words.ts'

const FLAGS = {
  ...COMMON_FLAGS,
  ...GROUP,
  ...TOPICS,
  ...PARTITIONS,
  ...EXECUTE,
  ...JSON_OUTPUT,
  to: { type: 'string' },
} as const

/** From here on, a number may be a time in milliseconds. */
const FIRST_TIME = 10n ** 12n

interface Move extends TopicPartition {
  before: bigint | null
  after: bigint
  /** Both are null where the group has no commit, since it might have started anywhere. */
  skips: bigint | null
  repeats: bigint | null
  lag: bigint
}

export async function reset(args: string[], output: Output, signal: AbortSignal): Promise<void> {
  const flags = parseFlags('reset', args, FLAGS)
  if (flags.help) return output.show(RESET_HELP)
  const groupId = required(flags.group, 'a group with -g', 'reset')
  const topics = parseTopics(required(flags.topic, 'a topic with -t', 'reset'))
  const text = required(flags.to, 'the new place with --to: earliest, latest, a time or an offset', 'reset')
  const target = wholeNumber(text) ?? parsePlace('--to', text)
  const numbers = flags.partition && parsePartitions(flags.partition)

  await Session.run(gatherSettings(flags, process.env), signal, async (session) => {
    const { admin } = session
    const extents = await session.extents(await session.partitions(topics, numbers))
    const group = await groupIfAny(session, groupId)
    requireNoMembers(group)
    const isTime = typeof target === 'bigint' && target >= FIRST_TIME && extents.every(({ end }) => end < FIRST_TIME)
    const to = isTime ? parsePlace('--to', String(target)) : target
    const offsets = await offsetsOf(session, extents, to)
    const commits = new Map((await admin.committed(groupId)).map((each) => [partitionKey(each), each.nextOffset]))
    const moves = extents.map((each, index) => moveOf(each, commits.get(partitionKey(each)), offsets[index] as bigint))

    const executed = flags.execute === true
    if (executed) {
      const moved = moves.map(({ topic, partition, after }) => ({ topic, partition, nextOffset: after }))
      await admin.commitOffsets(groupId, moved)
    }
    if (flags.json) return output.show(jsonLine({ groupId, partitions: moves, executed }))
    await output.show(
      paragraphs(
        table(['TOPIC', '>PARTITION', '>BEFORE', '>AFTER', '>SKIPS', '>REPEATS', '>LAG'], moves.map(Object.values)),
        summary(groupId, to, moves, executed),
        !group && `There was no such group. ${executed ? 'It has been' : 'It would be'} created.`,
        !executed && ONLY_A_PLAN,
      ),
    )
  })
}

async function groupIfAny({ admin }: Session, groupId: string): Promise<GroupDescription | undefined> {
  try {
    return await admin.describeGroup(groupId)
  } catch (error) {
    if (error instanceof OdradekError && error.code === 'GROUP_NOT_FOUND') return undefined
    throw error
  }
}

type Target = bigint | 'earliest' | 'latest' | Date

async function offsetsOf(session: Session, extents: readonly Extent[], to: Target): Promise<bigint[]> {
  if (to instanceof Date) return session.offsets(extents, to)
  if (typeof to !== 'bigint') return extents.map(({ start, end }) => (to === 'earliest' ? start : end))
  for (const extent of extents) await requireOffsetWithin(session, extent, to)
  return extents.map(() => to)
}

function moveOf({ topic, partition, start, end }: Extent, before: bigint | undefined, after: bigint): Move {
  const positive = (count: bigint): bigint => (count > 0n ? count : 0n)
  // What has been deleted can be neither skipped nor repeated.
  const from = before === undefined ? null : start + positive(before - start)
  return {
    topic,
    partition,
    before: before ?? null,
    after,
    skips: from === null ? null : positive(after - from),
    repeats: from === null ? null : positive((from < end ? from : end) - after),
    lag: positive(end - after),
  }
}

function summary(groupId: string, to: Target, moves: readonly Move[], executed: boolean): string {
  const total = (name: 'skips' | 'repeats' | 'lag'): string =>
    counted(
      moves.reduce((sum, move) => sum + (move[name] ?? 0n), 0n),
      'record',
    )
  const place = to instanceof Date ? to.toISOString() : typeof to === 'bigint' ? `offset ${to}` : to
  return (
    `Group ${quote(groupId)} ${executed ? 'has been' : 'would be'} reset to ${place}.\n` +
    `That skips ${total('skips')}, repeats ${total('repeats')}, and leaves ${total('lag')} to read.`
  )
}
