import { type GroupPartitionLag, groupLag } from '../admin/index.ts'
import { sleep } from '../async.ts'
import { isRetriable, printable, quote } from '../errors.ts'
import { connectionOptions } from './connection.ts'
import { COMMON_FLAGS, parseFlags } from './flags.ts'
import { LAG_HELP } from './help.ts'
import { explain, logger, tell, usageError } from './messages.ts'
import type { Output } from './output.ts'
import { gatherSettings } from './settings.ts'

const FLAGS = { ...COMMON_FLAGS, watch: { type: 'boolean', short: 'w' }, json: { type: 'boolean' } } as const
const WATCH_INTERVAL_MS = 2000
const CLEAR_SCREEN = '\x1b[H\x1b[J'
const TITLES = ['TOPIC', 'PARTITION', 'OWNER', 'COMMITTED', 'END', 'LAG']
const TEXT_COLUMNS = [0, 2]

export async function lag(args: string[], output: Output, signal: AbortSignal): Promise<void> {
  const flags = parseFlags('lag', args, FLAGS)
  if (flags.help) return output.show(LAG_HELP)
  const settings = gatherSettings(flags, process.env)
  const groupId = settings.get('group')?.value
  if (groupId === undefined) throw usageError('Name a group with -g. See odradek lag --help')
  const options = { ...connectionOptions(settings), groupId, logger, signal }
  const unknown = `Group ${quote(groupId)} is unknown: it has no members, and no commits for a topic that exists`

  const report = (rows: GroupPartitionLag[]): string => {
    if (flags.json) return printable(JSON.stringify(rows))
    if (!flags.watch) return table(rows)
    const title = `${output.isTerminal ? CLEAR_SCREEN : ''}${printable(groupId)} at ${new Date().toISOString()}`
    return `${title}\n${rows.length > 0 ? table(rows) : unknown}\n`
  }

  for (let first = true; !signal.aborted; first = false) {
    try {
      const rows = await groupLag(options)
      if (rows.length === 0 && !flags.watch) throw new Error(unknown)
      if (rows.length === 0 && flags.json && first) tell(unknown)
      if (!(await output.write(`${report(rows)}\n`)) || !flags.watch) return
    } catch (error) {
      if (signal.aborted) return
      // A watch that has worked outlasts an outage.
      if (first || !(isRetriable(error) || (error as { code?: string }).code === 'BROKERS_UNREACHABLE')) throw error
      tell(`warning: ${explain(error)}`)
    }
    await sleep(WATCH_INTERVAL_MS, signal).catch(() => {})
  }
}

function table(rows: readonly GroupPartitionLag[]): string {
  const body = rows.map(({ topic, partition, owner, committed, end, lag }) => {
    return [topic, partition, owner ? (owner.instanceId ?? owner.memberId) : '-', committed ?? '-', end, lag]
  })
  const total = ['TOTAL', '', '', '', '', rows.reduce((sum, row) => sum + row.lag, 0)]
  const lines = [TITLES, ...body, total].map((cells) => cells.map((cell) => printable(String(cell))))
  const widths = TITLES.map((_, column) => lines.reduce((most, cells) => Math.max(most, cells[column]?.length ?? 0), 0))
  const pad = (cell: string, column: number): string =>
    TEXT_COLUMNS.includes(column) ? cell.padEnd(widths[column] ?? 0) : cell.padStart(widths[column] ?? 0)
  return lines.map((cells) => cells.map(pad).join('  ')).join('\n')
}
