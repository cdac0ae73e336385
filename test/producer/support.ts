import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, onTestFinished } from 'vitest'
import { Producer, type ProducerOptions } from '../../src/producer/index.ts'
import { canCompress } from '../../src/protocol/records/compression/compress.ts'
import { COMPRESSIONS } from '../../src/protocol/records/layout.ts'
import { startCluster } from '../../src/testing/index.ts'
import { numbers, randomFrom } from './numbers.ts'

export { numbers }

export const CODECS = COMPRESSIONS.filter((codec) => codec === 'none' || canCompress(codec))
export const API = { Produce: 0, InitProducerId: 22, AddPartitionsToTxn: 24, EndTxn: 26, TxnOffsetCommit: 28 }

export const failure = (code: string, more: object = {}) => expect.objectContaining({ code, ...more })
export const texts = (records: { value: Buffer | null }[]) => records.map(({ value }) => String(value))
export const errorOf = (promise: Promise<unknown>) => promise.then(() => undefined).catch((error) => error)

type Cleanup = (callback: () => unknown) => void

/** Closed when the test ends. Concurrent tests pass their own `onTestFinished`. */
export function producerFor<K = string | Uint8Array, V = string | Uint8Array>(
  { brokers }: { brokers: string },
  options: Partial<ProducerOptions<K, V>> = {},
  cleanUp: Cleanup = onTestFinished as Cleanup,
) {
  const warnings: string[] = []
  const logger = { warn: (line: string) => warnings.push(line), error() {} }
  const producer = new Producer<K, V>({ brokers, logger, closeTimeoutMs: 1000, ...options })
  cleanUp(() => producer.close())
  return Object.assign(producer, { warnings })
}

/** With the topic `t`. */
export async function testCluster(options: Parameters<typeof startCluster>[0] = {}, partitions = 1) {
  const cluster = await startCluster(options)
  onTestFinished(() => cluster.close())
  cluster.createTopic('t', { partitions })
  return cluster
}

/** Records of every shape: null and empty fields, text, noise, long runs, and some that span several blocks. */
export function variedRecords(topic: string, count: number) {
  const random = randomFrom(count)
  const noise = (length: number) => Buffer.from(Array.from({ length }, () => random() * 256))
  const values = [
    () => null,
    () => Buffer.alloc(0),
    (n: number) => Buffer.from(JSON.stringify({ id: n, name: 'żółć 🐛', tags: numbers(n % 40) })),
    (n: number) => noise(n % 700),
    (n: number) => Buffer.alloc(n % 3000, 'ab'),
    (n: number) => (n % 100 === 5 ? Buffer.concat([noise(70_000), Buffer.alloc(70_000, n)]) : noise(1)),
  ]
  return numbers(count).map((n) => ({
    topic,
    partition: 0,
    key: n % 7 === 0 ? null : noise(n % 30),
    value: values[n % values.length]!(n),
    timestamp: 1_700_000_000_000 + (n % 5) * 1e9 - n,
    headers: numbers(n % 4).map((h) => ({ key: `hé${h % 2}`, value: h === 2 ? null : noise(h * 90) })),
  }))
}

/** Partition 0 as librdkafka reads it, with checksums on. */
export async function readWithKcat(brokers: string, topic: string) {
  const args = [
    '-C',
    '-e',
    '-q',
    '-b',
    brokers,
    '-t',
    topic,
    '-p',
    '0',
    '-X',
    'check.crcs=true',
    '-X',
    'fetch.wait.max.ms=10',
  ]
  const limits = { encoding: 'buffer', maxBuffer: 1 << 26, timeout: 50_000 } as const
  const { stdout: output } = await promisify(execFile)('kcat', [...args, '-f', '%T %K %S %k%s'], limits)
  const records = []
  for (let at = 0; at < output.length; ) {
    const [head, timestamp, ...lengths] = /^(\d+) (-?\d+) (-?\d+) /.exec(output.toString('latin1', at, at + 50))!
    at += head.length
    const [key, value] = lengths.map((length) => (length === '-1' ? null : output.subarray(at, (at += Number(length)))))
    records.push({ timestamp: Number(timestamp), key, value })
  }
  return records
}

/** Buffers as hex, since comparing long ones byte by byte takes the test runner seconds. */
export function comparable<T extends { timestamp: number; key?: Buffer | null; value?: Buffer | null }>(records: T[]) {
  return records.map(({ timestamp, key, value }) => `${timestamp} ${key?.toString('hex')} ${value?.toString('hex')}`)
}
