import { Call } from '../../admin/call.ts'
import { requireNoMembers } from '../../admin/groups.ts'
import { checkpointAfter, type Skip } from '../../admin/skip.ts'
import { createClient } from '../../client/client.ts'
import { OdradekError, quote } from '../../errors.ts'
import type { ConsumerRecord } from '../../protocol/records/index.ts'
import {
  COMMON_FLAGS,
  EXECUTE,
  GROUP,
  JSON_OUTPUT,
  OFFSET,
  PARTITION,
  parseFlags,
  required,
  TOPIC,
} from '../arguments/flags.ts'
import { parseOffset, parsePartition, parseTopic } from '../arguments/values.ts'
import { type Extent, Session } from '../connection/session.ts'
import { gatherSettings } from '../connection/settings.ts'
import { SKIP_HELP } from '../help.ts'
import { formatNamed } from '../reading/formats.ts'
import { firstRecords, leaderEpochAt } from '../reading/scan.ts'
import type { Output } from '../terminal/output.ts'
import { jsonLine, paragraphs } from '../terminal/table.ts'
import { named, ONLY_A_PLAN } from '../terminal/words.ts'

const FLAGS = {
  ...COMMON_FLAGS,
  ...GROUP,
  ...TOPIC,
  ...PARTITION,
  ...OFFSET,
  ...EXECUTE,
  ...JSON_OUTPUT,
  ahead: { type: 'boolean' },
} as const
const BAD_BATCHES = ['CORRUPT_BATCH', 'BATCH_TOO_LARGE']
const SHOWN_CHARS = 2000

/** What a member would meet next: a record, or a batch that cannot be read. */
interface Obstacle {
  offset: bigint
  /** The offset after it. */
  after: bigint
  record?: ConsumerRecord
}

export async function skip(args: string[], output: Output, signal: AbortSignal): Promise<void> {
  const flags = parseFlags('skip', args, FLAGS)
  if (flags.help) return output.show(SKIP_HELP)
  const groupId = required(flags.group, 'a group with -g', 'skip')
  const topic = parseTopic(required(flags.topic, 'a topic with -t', 'skip'))
  const partition = parsePartition(required(flags.partition, 'a partition with -p', 'skip'))
  const offset = parseOffset(required(flags.offset, 'the offset to skip with -o', 'skip'))
  const target = { topic, partition }

  await Session.run(gatherSettings(flags, process.env), signal, async (session) => {
    const { admin } = session
    const [extent] = (await session.extents([target])) as [Extent]
    requireNoMembers(await admin.describeGroup(groupId))
    const commits = await admin.committed(groupId, { topics: [topic] })
    const before = commits.find((each) => each.partition === partition)?.nextOffset ?? null

    const refuse = (why: string): Error =>
      new Error(`Group ${quote(groupId)} is not at offset ${offset} of ${named(target)}: ${why}. Nothing was changed`)
    if (before !== null && before > offset) throw refuse(`it is past it, at ${before}`)
    // Markers, aborted records and deleted ones may lie between a commit and the record that it leads to.
    const next = await findNext(session, extent, before !== null && before > extent.start ? before : extent.start)
    if (!next) throw refuse('it has read all that is there')
    if (offset < next.offset) throw refuse(`that offset has no record, and the group goes on at ${next.offset}`)
    const isAhead = offset >= next.after
    if (isAhead && !flags.ahead) {
      const place =
        before === null ? `it has no commit there, and the first record is ${next.offset}` : `it is at ${next.offset}`
      throw refuse(
        `${place}, and has not finished the records from there on. ` +
          'If its members work on records side by side, add --ahead to skip this one and keep the others',
      )
    }

    const record = isAhead ? (await findNext(session, extent, offset))?.record : next.record
    const leaderEpoch = isAhead && record?.offset === offset ? await leaderEpochAt(session, record) : -1
    if (isAhead && leaderEpoch < 0) throw refuse('that offset has no record that can be skipped ahead of the commit')
    const after = isAhead ? next.offset : next.after
    const ahead = isAhead ? { from: offset, to: offset + 1n, leaderEpoch } : undefined
    const checkpoint = await checkpointFor(session, { ...target, groupId, nextOffset: after, ahead })
    if ('refusal' in checkpoint) throw refuse(checkpoint.refusal)

    if (flags.execute) await admin.commitOffsets(groupId, [{ ...target, nextOffset: after, ...checkpoint }])
    const executed = flags.execute === true
    if (flags.json) return output.show(jsonLine({ groupId, ...target, before, after, wholeBatch: !record, executed }))
    const what = record ? 'this record' : `the unreadable batch at offsets ${next.offset} to ${after - 1n}`
    const move = isAhead
      ? `stays at ${after}, and lists offset ${offset} as done`
      : `${executed ? 'went' : 'goes'} from ${before ?? 'none'} to ${after}`
    await output.show(
      paragraphs(
        `Group ${quote(groupId)} ${executed ? 'has skipped' : 'would skip'} ${what}: its commit for ${named(target)} ${move}.`,
        record && preview(record),
        !executed && ONLY_A_PLAN,
      ),
    )
  })
}

async function checkpointFor(session: Session, move: Omit<Skip, 'topicId'>): ReturnType<typeof checkpointAfter> {
  const topicId = (await session.admin.describeTopics([move.topic]))[0]?.topicId ?? null
  const client = createClient({}, session.options, [])
  try {
    const work = (call: Call): ReturnType<typeof checkpointAfter> => checkpointAfter(call, { ...move, topicId })
    return await Call.run(client, 'Reading the commit', client.cluster.requestTimeoutMs, work)
  } finally {
    await client.lifecycle.close()
  }
}

async function findNext(session: Session, extent: Extent, offset: bigint): Promise<Obstacle | undefined> {
  let next: Obstacle | undefined
  try {
    await firstRecords(session, [{ ...extent, offset }], (record) => {
      next = { offset: record.offset, after: record.offset + 1n, record }
    })
  } catch (error) {
    if (next) return next
    if (!(error instanceof OdradekError) || !BAD_BATCHES.includes(error.code)) throw error
    // The broker cannot serve it, or its header is damaged too, so that nothing says where it ends.
    if (error.offset === undefined || error.nextOffset === undefined || error.nextOffset > extent.end) {
      throw new Error(
        `The end of the unreadable batch at offset ${error.offset} is unknown. Choose one with odradek reset`,
      )
    }
    return { offset: error.offset, after: error.nextOffset }
  }
  return next
}

function preview(record: ConsumerRecord): string {
  const text = String(formatNamed('pretty', true)(record))
  return text.length > SHOWN_CHARS ? `${text.slice(0, SHOWN_CHARS)}...` : text
}
