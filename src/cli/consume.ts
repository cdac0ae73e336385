import { Consumer } from '../consumer/consumer.ts'
import { portOf } from '../consumer/port.ts'
import type { ConsumerOptions } from '../consumer/types.ts'
import { quote } from '../errors.ts'
import { sliced } from '../processing/deserializers.ts'
import { connectionOptions } from './connection.ts'
import { COMMON_FLAGS, choice, type Flags, parseFlags } from './flags.ts'
import { FORMAT_NAMES, formatNamed } from './formats.ts'
import { CONSUME_HELP } from './help.ts'
import { logger, usageError } from './messages.ts'
import type { Output } from './output.ts'
import { print } from './print.ts'
import { Progress } from './progress.ts'
import { gatherSettings } from './settings.ts'
import { parseTime } from './times.ts'

const FLAGS = {
  ...COMMON_FLAGS,
  topic: { type: 'string', short: 't', multiple: true },
  from: { type: 'string' },
  until: { type: 'string' },
  count: { type: 'string', short: 'n' },
  format: { type: 'string', short: 'f' },
  quiet: { type: 'boolean', short: 'q' },
} as const

export async function consume(args: string[], output: Output, signal: AbortSignal): Promise<void> {
  const flags = parseFlags('consume', args, FLAGS)
  if (flags.help) return output.show(CONSUME_HELP)
  if (!flags.topic) throw usageError('Name a topic with -t. See odradek consume --help')
  const formatName = choice('--format', flags.format ?? 'value', FORMAT_NAMES)
  const format = formatNamed(formatName, output.isTerminal)
  const limit = flags.count === undefined ? Infinity : parseCount(flags.count)
  const consumer = new Consumer({
    ...parseRange(flags),
    ...connectionOptions(gatherSettings(flags, process.env)),
    // Never a file's group.id: a look at a topic must not take records from the application that the file is for.
    ...(flags.group === undefined ? {} : { groupId: flags.group }),
    topics: flags.topic,
    logger,
    // Keys that are not printed need no Buffer.
    ...(formatName === 'value' ? { deserializers: { key: sliced<Buffer>(() => null) } } : {}),
    signal,
  })
  // `print` copies what it needs of each record before it polls again.
  portOf(consumer).reuseResponses()
  const bounded = flags.until !== undefined || limit < Infinity
  const progress = bounded && process.stderr.isTTY && !flags.quiet ? new Progress(consumer, limit) : undefined
  let complete = false
  try {
    complete = await print({ consumer, output, format, limit, commits: flags.group !== undefined, progress })
  } finally {
    progress?.end(complete && !signal.aborted)
    await consumer.close()
  }
}

function parseCount(text: string): number {
  const count = /^(\d+|\d{1,3}([,_]\d{3})+)$/.test(text.trim()) ? Number(text.replace(/[,_]/g, '')) : 0
  if (count < 1) throw usageError(`--count ${quote(text)} is not a whole number of at least 1`)
  return count
}

function parseRange(flags: Flags<typeof FLAGS>): Pick<ConsumerOptions, 'from' | 'until'> {
  const now = Date.now()
  const past = (flag: string, text: string): Date => {
    const time = parseTime(flag, text, now)
    if (+time > now) throw usageError(`${flag} is ${time.toISOString()}, which is in the future`)
    return time
  }
  const isEnd = (text: string): boolean => /^(end|latest)$/i.test(text)
  const { from: start = 'earliest', until: end } = flags
  const from = /^(earliest|beginning)$/i.test(start) ? 'earliest' : isEnd(start) ? 'latest' : past('--from', start)
  const until = end === undefined ? undefined : isEnd(end) ? 'end' : past('--until', end)
  if (from instanceof Date && until instanceof Date && from >= until) {
    throw usageError(`--from (${from.toISOString()}) must be before --until (${until.toISOString()})`)
  }
  return { from, until }
}
