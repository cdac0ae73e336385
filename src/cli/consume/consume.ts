import { availableParallelism } from 'node:os'
import { Consumer } from '../../consumer/consumer.ts'
import { portOf } from '../../consumer/port.ts'
import { sliced } from '../../processing/deserializers.ts'
import { parseFlags } from '../arguments/flags.ts'
import { Session } from '../connection/session.ts'
import { gatherSettings } from '../connection/settings.ts'
import { CONSUME_HELP } from '../help.ts'
import { formatNamed } from '../reading/formats.ts'
import { offsetsLeft, type Select, selectBy } from '../reading/scan.ts'
import type { Output } from '../terminal/output.ts'
import { Progress } from '../terminal/progress.ts'
import { print } from './print.ts'
import { planReading, tellOfCommits } from './reading.ts'
import { FLAGS, parseRequest } from './request.ts'
import { tellOfRecordsBehind } from './time-range.ts'

export async function consume(args: string[], output: Output, signal: AbortSignal): Promise<void> {
  const flags = parseFlags('consume', args, FLAGS)
  if (flags.help) return output.show(CONSUME_HELP)
  const request = parseRequest(flags)
  const { topics, groupId, until, filter, limit } = request
  await Session.run(gatherSettings(flags, process.env), signal, async (session) => {
    if (groupId !== undefined && flags.from !== undefined) await tellOfCommits(session, groupId, topics)
    if (groupId !== undefined && until instanceof Date) await tellOfRecordsBehind(session, topics, until)
    const { options, judgeFor } = await planReading(session, request)
    const progress = new Progress(flags.quiet || (until === undefined && limit === Infinity))
    const ends =
      progress.isShown && until !== undefined
        ? await session.extents(
            await session.partitions(topics, request.partitions),
            until === 'end' ? 'latest' : until,
          )
        : undefined
    await session.admin.close()

    const consumer = new Consumer({
      ...session.options,
      ...options,
      isolation: session.isolation,
      // On two cores, the writing and the output's reader need the second one, and threads only add to the work.
      threads: availableParallelism() > 2 ? undefined : 0,
      // Keys that are not looked at need no Buffer.
      ...(request.format === 'value' && !flags.key ? { deserializers: { key: sliced<Buffer>(() => null) } } : {}),
    })
    // `print` copies what it needs of each record before it polls again.
    portOf(consumer).reuseResponses()
    const judged = judgeFor && selectBy(consumer, judgeFor)
    let read = 0
    const select: Select = (records) => {
      read += records.length
      const taken = judged ? judged(records) : records
      return filter ? taken.filter(filter) : taken
    }
    progress.fraction = () =>
      Math.max(progress.records / limit, ends ? read / (read + offsetsLeft(consumer, ends) || 1) : 0)
    if (filter) progress.note = () => ` (${read.toLocaleString('en-US')} searched)`
    const format = formatNamed(request.format, output.isTerminal)
    let complete = false
    try {
      complete = await print({ consumer, output, select, format, limit, commits: groupId !== undefined, progress })
    } finally {
      progress.end(complete && !signal.aborted)
      await consumer.close()
    }
  })
}
