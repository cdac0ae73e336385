// Finds the letters to write back. Nothing is kept between runs but the records themselves: each carries a mark, so
// whatever stopped an earlier run, and whatever its filters were, its targets tell what it wrote.
import { OdradekError, quote } from '../../errors.ts'
import { header } from '../../processing/header.ts'
import type { Session } from '../connection/session.ts'
import { type Judge, type Range, scan } from '../reading/scan.ts'
import { Progress } from '../terminal/progress.ts'
import { hasError, type Letter, REDRIVE_HEADER, readLetter } from './letters.ts'

/** Each takes a few hundred bytes until the command ends. */
const MAX_LETTERS = 2_000_000
/** The clock of an earlier run may have been behind that of the consumer that wrote the letter. */
const CLOCK_SKEW_MS = 15 * 60_000
const ERROR_CHARS = 100

export interface Selection {
  topic: string
  to: string | undefined
  from: Date | undefined
  until: Date | undefined
  /** In lower case. */
  error: string | undefined
  group: string | undefined
  again: boolean
  quiet: boolean
}

export interface Target {
  topic: string
  partitions: number
  /** The errors of the letters that are still to be written, by their ids. */
  letters: Map<string, string>
}

export interface Plan {
  /** Of the dead-letter topic, as it was at the start. */
  ranges: Range[]
  targets: Map<string, Target>
  leftOut: { alreadyRedriven: number; duplicates: number; withoutOrigin: number }
}

export function targetOf(letter: Letter, { to }: Selection): string | undefined {
  return to ?? letter.origin?.topic
}

/** Calls `use` with the selected letters of each poll. */
export async function scanLetters(
  session: Session,
  selection: Selection,
  job: { ranges: readonly Range[]; label: string; use: (letters: Letter[]) => unknown },
): Promise<void> {
  const { from, until, error, group } = selection
  const isSelected = (letter: Letter): boolean =>
    (!from || letter.record.timestamp >= +from) &&
    (!until || letter.record.timestamp < +until) &&
    (group === undefined || letter.group === group) &&
    (error === undefined || hasError(letter, error))
  const progress = new Progress(selection.quiet, job.label)
  try {
    await scan(session, {
      ranges: job.ranges,
      progress,
      use: (records) => job.use(records.map(readLetter).filter(isSelected)),
    })
  } finally {
    progress.end()
  }
}

export async function makePlan(session: Session, selection: Selection): Promise<Plan> {
  const ranges = await rangesSince(session, selection.topic, selection.from)
  const leftOut = { alreadyRedriven: 0, duplicates: 0, withoutOrigin: 0 }
  const found = new Map<string, { letters: Target['letters']; oldestMs: number }>()
  let count = 0
  const note = (letter: Letter): void => {
    const topic = targetOf(letter, selection)
    if (topic === undefined) {
      leftOut.withoutOrigin++
      return
    }
    const target = found.get(topic) ?? { letters: new Map(), oldestMs: Infinity }
    found.set(topic, target)
    target.oldestMs = Math.min(target.oldestMs, letter.record.timestamp)
    if (target.letters.has(letter.id)) leftOut.duplicates++
    else if (++count <= MAX_LETTERS) target.letters.set(letter.id, letter.error.slice(0, ERROR_CHARS))
    else {
      throw new Error(
        `One run takes ${MAX_LETTERS.toLocaleString('en-US')} letters. Take fewer with --from and --until`,
      )
    }
  }
  await scanLetters(session, selection, { ranges, label: 'Reading letters', use: (letters) => letters.forEach(note) })

  const targets = new Map<string, Target>()
  for (const topic of new Set([...(selection.to === undefined ? [] : [selection.to]), ...found.keys()])) {
    const { letters = new Map<string, string>(), oldestMs = Date.now() } = found.get(topic) ?? {}
    const since = await rangesSince(session, topic, new Date(oldestMs - CLOCK_SKEW_MS)).catch((error: unknown) => {
      if (selection.to !== undefined || !(error instanceof OdradekError) || error.code !== 'TOPIC_NOT_FOUND')
        throw error
      throw new Error(`Letters come from topic ${quote(topic)}, which does not exist. Name another with --to`)
    })
    const before = letters.size
    if (!selection.again && before > 0) await dropRedriven(session, since, letters, selection.quiet)
    leftOut.alreadyRedriven += before - letters.size
    targets.set(topic, { topic, partitions: since.length, letters })
  }
  return { ranges, targets, leftOut }
}

/** To the high watermarks: records that lie behind another producer's open transaction are there all the same. */
async function rangesSince({ admin }: Session, topic: string, since: Date | undefined): Promise<Range[]> {
  const options = { isolation: 'read_uncommitted' } as const
  const ends = await admin.listOffsets(topic, 'latest', options)
  const starts = await admin.listOffsets(ends, since ?? 'earliest', options)
  return starts.map((start, index) => ({ ...start, end: (ends[index] as typeof start).offset }))
}

async function dropRedriven(
  session: Session,
  ranges: Range[],
  letters: Target['letters'],
  quiet: boolean,
): Promise<void> {
  const judge: Judge = (record) => {
    const id = header(record, REDRIVE_HEADER)
    if (id) letters.delete(id.toString())
    return letters.size > 0 ? 'pass' : 'stop'
  }
  const progress = new Progress(quiet, 'Looking for earlier re-drives')
  try {
    await scan(session, { ranges, judgeFor: () => judge, progress, options: { isolation: 'read_uncommitted' } })
  } finally {
    progress.end()
  }
}
