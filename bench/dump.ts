import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { promisify } from 'node:util'
import type { Dataset } from './datasets.ts'

/** Times a command from start to exit as it prints every value of a topic, one a line. */
export async function dump(
  client: string,
  brokers: string,
  topic: string,
  data: Dataset,
  discard = false,
): Promise<{ wallMs: number }> {
  const tuning = ['queued.min.messages=10000000', 'queued.max.messages.kbytes=2000000', 'fetch.wait.max.ms=10']
  const command =
    client === 'kcat'
      ? ['kcat', '-C', '-q', '-e', '-b', brokers, '-t', topic, ...tuning.flatMap((setting) => ['-X', setting])]
      : [
          process.execPath,
          join(import.meta.dirname, '../dist/cli/main.js'),
          'consume',
          '-b',
          brokers,
          '-t',
          topic,
          '--until',
          'end',
          '--format',
          'value',
        ]
  const startedAt = performance.now()
  const { stdout, stderr } = await promisify(execFile)('sh', [
    '-c',
    discard ? '"$@" > /dev/null' : '"$@" | wc -lc',
    'sh',
    ...command,
  ])
  const wallMs = performance.now() - startedAt
  const counted = stdout.trim().split(/\s+/).join(' lines, ')
  const expected = `${data.records} lines, ${data.records * (data.valueBytes + 1)}`
  if (!discard && counted !== expected) throw new Error(`Printed ${counted} bytes, not ${expected}: ${stderr}`)
  return { wallMs }
}
