import type { GroupPartitionLag } from '../../admin/index.ts'
import { sleep } from '../../async.ts'
import { isRetriable, printable, quote } from '../../errors.ts'
import { partitionKey } from '../../partitions.ts'
import { COMMON_FLAGS, GROUP, JSON_OUTPUT, parseFlags, required } from '../arguments/flags.ts'
import { Session } from '../connection/session.ts'
import { gatherSettings } from '../connection/settings.ts'
import { LAG_HELP } from '../help.ts'
import { explain, tell } from '../messages.ts'
import type { Output } from '../terminal/output.ts'
import { jsonLine, paragraphs } from '../terminal/table.ts'
import { OldestUnread } from './ages.ts'
import { lagTable, type WatchedLag, watchTable } from './tables.ts'
import { catchUpMs, Trend } from './trend.ts'

const FLAGS = { ...COMMON_FLAGS, ...GROUP, ...JSON_OUTPUT, watch: { type: 'boolean', short: 'w' } } as const
const WATCH_INTERVAL_MS = 2000
const CLEAR_SCREEN = '\x1b[H\x1b[J'

export async function lag(args: string[], output: Output, signal: AbortSignal): Promise<void> {
  const flags = parseFlags('lag', args, FLAGS, 'group')
  if (flags.help) return output.show(LAG_HELP)
  const settings = gatherSettings(flags, process.env)
  const groupId = required(settings.get('group')?.value, 'a group with -g', 'lag')
  await Session.run(settings, signal, async (session) => {
    if (flags.watch) return watch(session, groupId, output, flags.json)
    const rows = await session.admin.groupLag(groupId, { isolation: session.isolation })
    if (rows.length === 0) throw new Error(unknown(groupId))
    await output.show(flags.json ? jsonLine(rows) : paragraphs(lagTable(rows)))
  })
}

function unknown(groupId: string): string {
  return `Group ${quote(groupId)} is unknown: it has no members, and no commits for a topic that exists`
}

async function watch(session: Session, groupId: string, output: Output, json: boolean | undefined): Promise<void> {
  const { admin, isolation, options } = session
  const withPace = paceKeeper(session)
  for (let first = true; ; first = false) {
    try {
      const rows = await withPace(await admin.groupLag(groupId, { isolation }))
      if (rows.length === 0 && json && first) tell(unknown(groupId))
      const title = `${output.isTerminal ? CLEAR_SCREEN : ''}${printable(groupId)} at ${new Date().toISOString()}`
      const report = json ? jsonLine(rows) : `${title}\n${rows.length > 0 ? watchTable(rows) : unknown(groupId)}\n\n`
      if (!(await output.write(report))) return
    } catch (error) {
      // A watch that has worked outlasts an outage.
      if (first || !isRetriable(error)) throw error
      tell(`warning: ${explain(error)}`)
    }
    await sleep(WATCH_INTERVAL_MS, options.signal)
  }
}

/** Gives a function that adds to each report what it takes the earlier ones, or the records, to know. */
function paceKeeper(session: Session): (rows: GroupPartitionLag[]) => Promise<WatchedLag[]> {
  const oldest = new OldestUnread(session)
  let trends = new Map<string, Trend>()
  return async (rows) => {
    const atMs = performance.now()
    const timestamps = await oldest.timestamps(rows)
    trends = new Map(rows.map(partitionKey).map((key) => [key, trends.get(key) ?? new Trend()]))
    return rows.map((row, index) => {
      const trend = trends.get(partitionKey(row)) as Trend
      const timestamp = timestamps[index] ?? null
      trend.add({ atMs, committed: row.committed, lag: row.lag })
      const ageMs = timestamp === null ? null : Math.max(0, Date.now() - timestamp)
      return { ...row, ageMs, rate: trend.rate, catchUpMs: catchUpMs(row.lag, trend.gain), trend: trend.lags }
    })
  }
}
