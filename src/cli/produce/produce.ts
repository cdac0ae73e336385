import { createClient } from '../../client/client.ts'
import { ProducerCore } from '../../producer/core/index.ts'
import { COMMON_FLAGS, choice, parseFlags, QUIET, required, TOPIC } from '../arguments/flags.ts'
import { parseTopic } from '../arguments/values.ts'
import { Session } from '../connection/session.ts'
import { gatherSettings } from '../connection/settings.ts'
import { PRODUCE_HELP } from '../help.ts'
import { tell } from '../messages.ts'
import type { Output } from '../terminal/output.ts'
import { Progress } from '../terminal/progress.ts'
import { counted } from '../terminal/words.ts'
import { BadLine, readBlocks } from './lines.ts'
import { parserFor, RECORD_FLAGS } from './records.ts'
import { LineWriter, rulesOf } from './writer.ts'

const FLAGS = {
  ...COMMON_FLAGS,
  ...TOPIC,
  ...RECORD_FLAGS,
  ...QUIET,
  file: { type: 'string' },
  compression: { type: 'string', short: 'z' },
} as const

export async function produce(args: string[], output: Output, signal: AbortSignal): Promise<void> {
  const flags = parseFlags('produce', args, FLAGS, 'file')
  if (flags.help) return output.show(PRODUCE_HELP)
  const topic = parseTopic(required(flags.topic, 'a topic with -t', 'produce'))
  const compression = choice('--compression', flags.compression ?? 'none', ['none', 'gzip', 'snappy', 'lz4', 'zstd'])
  const { parse, partition, addedBytes } = parserFor(topic, flags)

  await Session.run(gatherSettings(flags, process.env), signal, async (session) => {
    // Without the signal: after Ctrl-C, what has been sent is still seen through.
    const { cluster, lifecycle } = createClient({}, { ...session.options, signal: undefined }, [])
    const core = new ProducerCore(cluster, { mode: { compression, acks: 'all' }, idempotence: 'preferred' })
    const isTyped = (flags.file ?? '-') === '-' && process.stdin.isTTY
    const progress = new Progress(flags.quiet || isTyped)
    let complete = false
    try {
      const [rules] = await Promise.all([rulesOf(session, topic), lifecycle.connect()])
      if (partition !== undefined && partition >= rules.partitions) await session.extents([{ topic, partition }])
      await Promise.all([session.admin.close(), core.partitions(topic)])
      if (isTyped && !flags.quiet) tell('Each line that you type becomes a record. End with Ctrl-D')
      const forLines = { ...rules, maxBytes: rules.maxBytes - addedBytes }
      await writeAll(new LineWriter(core, parse, forLines, progress), flags.file, signal)
      complete = true
    } finally {
      progress.end(complete)
      await lifecycle.close()
    }
  })
}

async function writeAll(writer: LineWriter, file: string | undefined, signal: AbortSignal): Promise<void> {
  try {
    for await (const block of readBlocks(file, AbortSignal.any([signal, writer.failed]))) await writer.write(block)
  } catch (error) {
    await writer.settle()
    const { lines } = writer
    const state =
      ['Nothing was written', 'Line 1 was written'][lines] ?? `The first ${counted(lines, 'line')} were written`
    if (error instanceof BadLine) throw new Error(`Line ${lines + 1}: ${error.message}. ${state}`)
    throw signal.aborted ? new Error(`Interrupted. ${state}`) : error
  }
  await writer.settle()
}
