import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import type { Compression, Config } from './client.ts'
import { onPath } from './jvm.ts'
import { outputOf, tieToParent } from './lifetime.ts'

/** kcat cannot tell empty from absent: both are written as null. */
export interface KcatRecord {
  key?: string | Uint8Array | null
  value?: string | Uint8Array | null
}

export interface KcatOptions {
  partition?: number
  compression?: Compression
  /** Put on every record. */
  headers?: readonly { key: string; value: string | null }[]
  /** Settings of librdkafka. */
  config?: Config
}

export function missingKcat(): string | undefined {
  return onPath('kcat') ? undefined : 'kcat not found on PATH. Install it to test against librdkafka.'
}

export async function produceWithKcat(
  brokers: string,
  topic: string,
  records: readonly KcatRecord[],
  { partition = -1, compression = 'none', headers = [], config = {} }: KcatOptions = {},
): Promise<void> {
  // kcat looks for a delimiter's last byte first and mishandles false hits, so that byte appears once in each.
  const [afterKey, afterValue] = [`${randomUUID()}\x1f`, `${randomUUID()}\x1e`]
  const input = records.flatMap(({ key, value }) => [key ?? '', afterKey, value ?? '', afterValue])
  const args = [
    ...['-P', '-Z', '-b', brokers, '-t', topic, '-p', String(partition), '-K', afterKey, '-D', afterValue],
    ...headers.flatMap(({ key, value }) => ['-H', value === null ? key : `${key}=${value}`]),
    ...Object.entries({ 'compression.codec': compression, ...config }).flatMap((entry) => ['-X', entry.join('=')]),
  ]
  await outputOf(tieToParent(spawn('kcat', args)), 'kcat', Buffer.concat(input.map((part) => Buffer.from(part))))
}
