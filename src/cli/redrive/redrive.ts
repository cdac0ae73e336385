import { messageOf, quote } from '../../errors.ts'
import { groupBy } from '../../partitions.ts'
import { Producer } from '../../producer/index.ts'
import {
  COMMON_FLAGS,
  EXECUTE,
  GROUP,
  JSON_OUTPUT,
  parseFlags,
  QUIET,
  required,
  TIME_RANGE,
  TOPIC,
} from '../arguments/flags.ts'
import { parseRange } from '../arguments/times.ts'
import { parseTopic } from '../arguments/values.ts'
import { Session } from '../connection/session.ts'
import { gatherSettings } from '../connection/settings.ts'
import { REDRIVE_HELP } from '../help.ts'
import { usageError } from '../messages.ts'
import type { Output } from '../terminal/output.ts'
import { jsonLine, paragraphs, table } from '../terminal/table.ts'
import { counted, ONLY_A_PLAN } from '../terminal/words.ts'
import { type Letter, restoredHeaders } from './letters.ts'
import { makePlan, type Plan, type Selection, scanLetters, targetOf } from './plan.ts'

const FLAGS = {
  ...COMMON_FLAGS,
  ...TOPIC,
  ...GROUP,
  ...TIME_RANGE,
  ...EXECUTE,
  ...JSON_OUTPUT,
  ...QUIET,
  to: { type: 'string' },
  error: { type: 'string' },
  again: { type: 'boolean' },
} as const

const ERRORS_SHOWN = 10

interface Row {
  topic: string
  letters: number
  /** Null stands for all the rarer ones. */
  error: string | null
}

export async function redrive(args: string[], output: Output, signal: AbortSignal): Promise<void> {
  const flags = parseFlags('redrive', args, FLAGS)
  if (flags.help) return output.show(REDRIVE_HELP)
  const { from, until } = parseRange(flags)
  if (from === 'latest') throw usageError('--from must be a time: no letter comes after the latest')
  const selection: Selection = {
    topic: parseTopic(required(flags.topic, 'the dead-letter topic with -t', 'redrive')),
    to: flags.to === undefined ? undefined : parseTopic(flags.to, 'to'),
    from: from instanceof Date ? from : undefined,
    until: until instanceof Date ? until : undefined,
    error: flags.error?.toLowerCase(),
    group: flags.group,
    again: flags.again === true,
    quiet: flags.quiet === true,
  }
  if (selection.to === selection.topic) throw usageError('--to names the dead-letter topic itself')

  await Session.run(gatherSettings(flags, process.env), signal, async (session) => {
    const plan = await makePlan(session, selection)
    const rows = [...plan.targets.values()].flatMap(({ topic, letters }) => byError(topic, letters.values()))
    const letters = rows.reduce((sum, row) => sum + row.letters, 0)
    const executed = flags.execute === true
    if (executed && letters > 0) await write(session, selection, plan, letters)
    const report = { letters, targets: rows, ...plan.leftOut, executed }
    await output.show(flags.json ? jsonLine(report) : inWords(report, selection))
  })
}

function byError(topic: string, errors: Iterable<string>): Row[] {
  const rows = Array.from(groupBy(errors, String), ([error, all]) => ({ topic, letters: all.length, error }))
  const rest = rows.sort((a, b) => b.letters - a.letters).splice(ERRORS_SHOWN)
  const others = { topic, letters: rest.reduce((sum, row) => sum + row.letters, 0), error: null }
  return rest.length > 0 ? [...rows, others] : rows
}

/** Uses the plan up. */
async function write(session: Session, selection: Selection, { ranges, targets }: Plan, total: number): Promise<void> {
  // A letter may fit its topic only compressed, and then so does the record.
  const producer = new Producer({ ...session.options, signal: undefined, compression: 'gzip' })
  let written = 0
  const use = async (letters: Letter[]): Promise<void> => {
    const sends = letters.flatMap((letter) => {
      const target = targets.get(targetOf(letter, selection) ?? '')
      if (!target?.letters.delete(letter.id)) return []
      const { origin, record } = letter
      const partition =
        origin?.topic === target.topic && origin.partition < target.partitions ? origin.partition : undefined
      // It is stamped now: with its old timestamp, retention could delete it at once.
      return producer
        .send({
          topic: target.topic,
          partition,
          key: record.key,
          value: record.value,
          headers: restoredHeaders(letter),
        })
        .then(
          () => {
            written++
          },
          (error: unknown) =>
            `the letter at offset ${record.offset} of partition ${record.partition}: ${messageOf(error)}`,
        )
    })
    const failure = (await Promise.all(sends)).find(Boolean)
    if (failure) throw new Error(`Cannot write ${failure}`)
  }
  try {
    await scanLetters(session, selection, { ranges, label: 'Writing', use })
    if (written < total) throw new Error(`Letters were deleted from ${quote(selection.topic)} meanwhile`)
  } catch (error) {
    const cause = session.options.signal.aborted ? 'Interrupted' : messageOf(error)
    const rest = selection.again ? '' : '. Run the command again for the rest'
    throw new Error(`${cause}. Written: ${written} of ${counted(total, 'letter')}${rest}`, { cause: error })
  } finally {
    await producer.close()
  }
}

function inWords(
  report: Plan['leftOut'] & { letters: number; targets: Row[]; executed: boolean },
  { from, until, error, group }: Selection,
): string {
  const { letters, targets, alreadyRedriven, duplicates, withoutOrigin, executed } = report
  const names = [...new Set(targets.map(({ topic }) => quote(topic)))].join(' or ')
  const rows = targets.map((row) => [row.topic, row.letters, row.error === null ? '(other errors)' : row.error || null])
  const lines = [
    letters === 0
      ? `There are no letters to write back${(from ?? until ?? error ?? group) === undefined ? '' : ' among those that pass the filters'}.`
      : `${counted(letters, 'letter')} ${executed ? 'written' : 'would be written'} back.\nEvery group that reads ` +
        `${names} will see them again, also groups that handled them the first time.`,
    alreadyRedriven > 0 && `Left out: ${counted(alreadyRedriven, 'letter')} that an earlier run wrote back.`,
    duplicates > 0 && `Left out: ${counted(duplicates, 'letter')} about the same record as another.`,
    withoutOrigin > 0 && `Left out: ${counted(withoutOrigin, 'record')} without origin headers. --to takes those too.`,
  ]
  return paragraphs(
    letters > 0 && table(['TO', '>LETTERS', 'ERROR'], rows),
    lines.filter(Boolean).join('\n'),
    !executed && letters > 0 && ONLY_A_PLAN,
  )
}
