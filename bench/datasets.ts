import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readFileSync, rmSync, statfsSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Kafka } from '../test/support/kafka/index.ts'
import { runJava } from './java.ts'

export interface Dataset {
  records: number
  valueBytes: number
  /** Value sizes are spread evenly over this much either side. */
  varyPercent: number
  /** 0 is a null key. */
  keyBytes: number
  /** How many keys there are; 0 makes each unique. */
  keys: number
  headers: number
  topics: number
  partitions: number
  /** The producer's `batch.size`; 0 puts each record in a batch of its own. */
  batchBytes: number
  compression: 'none' | 'gzip' | 'snappy' | 'lz4' | 'zstd'
  transactional: boolean
}

export function dataset(records: number, valueBytes: number, rest: Partial<Dataset> = {}): Dataset {
  const shape = { varyPercent: 0, keyBytes: 12, keys: 0, headers: 0, topics: 1, partitions: 6, batchBytes: 16_384 }
  return { records, valueBytes, ...shape, compression: 'none', transactional: false, ...rest }
}

/** Topics that hold a dataset, with the producer's probe of each entry of its pool (see Fill.java). */
export interface Filled {
  topics: string[]
  probes: { bytes: number[]; json: number[] }
}

const cacheDir = join(import.meta.dirname, '.cache')
const digest = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 12)

function topicsOf(data: Dataset): string[] {
  return Array.from({ length: data.topics }, (_, index) => `odradek-bench-${digest(JSON.stringify(data))}-${index}`)
}

function receiptOf(kafka: Kafka, data: Dataset): string {
  return join(cacheDir, `${digest(kafka.brokers + JSON.stringify(data))}.json`)
}

function exists(kafka: Kafka, topic: string): Promise<boolean> {
  return kafka.describeTopic(topic).then(
    () => true,
    () => false,
  )
}

/** Writes a dataset with the Java producer, unless an earlier run finished doing so on this cluster. */
export async function fill(kafka: Kafka, data: Dataset): Promise<Filled> {
  const topics = topicsOf(data)
  const receipt = receiptOf(kafka, data)
  if (existsSync(receipt) && (await exists(kafka, topics.at(-1) ?? ''))) {
    return { topics, probes: JSON.parse(readFileSync(receipt, 'utf8')) }
  }

  const gigabytes = (data.records * (data.valueBytes + data.keyBytes + 10)) / 1e9
  const { bavail, bsize } = statfsSync(tmpdir())
  if (gigabytes + 2 > (bavail * bsize) / 1e9)
    throw new Error(`This row needs ${Math.ceil(gigabytes + 2)} GB of free disk`)
  console.error(`Writing ${data.records} records of ${data.valueBytes} bytes (${gigabytes.toFixed(1)} GB)`)
  await remove(kafka, data)
  const layout = { partitions: data.partitions, replicationFactor: 1 }
  await Promise.all(topics.map((topic) => kafka.createTopic(topic, layout)))
  const options = { ...data, brokers: kafka.brokers, topics: topics.join(',') }
  const probes = await runJava<Filled['probes']>('Fill', options, 30 * 60_000)
  mkdirSync(cacheDir, { recursive: true })
  writeFileSync(receipt, JSON.stringify(probes))
  return { topics, probes }
}

export async function remove(kafka: Kafka, data: Dataset): Promise<void> {
  rmSync(receiptOf(kafka, data), { force: true })
  for (const topic of topicsOf(data)) if (await exists(kafka, topic)) await kafka.deleteTopic(topic)
}

/** Throws unless each partition gave exactly its first `counts[lane]` records, in order. */
export function verify(probes: readonly number[], counts: readonly number[], sums: readonly number[]): void {
  for (const [lane, count] of counts.entries()) {
    let sum = 0
    for (let i = 0; i < count; i++)
      sum = (Math.imul(sum, 31) + (probes[(i * counts.length + lane) % probes.length] ?? 0)) | 0
    if (sum !== sums[lane]) throw new Error(`The ${count} records of partition ${lane} are not what the producer wrote`)
  }
}
