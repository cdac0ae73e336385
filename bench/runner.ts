import { execFileSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { join, resolve } from 'node:path'
import { clientOf, type Settings } from './clients.ts'
import type { BenchCluster } from './clusters.ts'
import { type Dataset, type Filled, fill, remove, verify } from './datasets.ts'
import { dump } from './dump.ts'
import { runJava, startTrickle } from './java.ts'
import type { Sample } from './metrics.ts'
import type { Entry, Row } from './row.ts'
import { runChild } from './shared/child.ts'
import { buildConfluent, tooOldFor } from './shared/peers.ts'

const childScript = join(import.meta.dirname, 'child.mjs')
const CHILD_TIMEOUT_MS = 60_000

let confluentLoads: boolean | undefined

/** Makes single runs of one row's entries. */
export class Runner {
  readonly nodeVersion: string
  readonly #row: Row
  readonly #cluster: BenchCluster
  readonly #node: string
  readonly #profile: boolean
  readonly #filled = new Map<Dataset, Filled>()
  #stopTrickle: (() => void) | undefined

  constructor(row: Row, cluster: BenchCluster, node: string, profile: boolean) {
    this.#row = row
    this.#cluster = cluster
    this.#node = node
    this.#profile = profile
    this.nodeVersion = execFileSync(node, ['--version'], { encoding: 'utf8' }).trim()
  }

  whyNot({ client }: Entry): string | undefined {
    const reason = tooOldFor(clientOf(client).package ?? '', this.nodeVersion)
    if (reason || client !== 'confluent') return reason
    confluentLoads ??= buildConfluent()
    return confluentLoads ? undefined : "Confluent's addon could not be built"
  }

  async fill(entries: readonly Entry[]): Promise<void> {
    for (const data of new Set(entries.map((entry) => entry.data ?? this.#row.data))) {
      this.#filled.set(data, await fill(this.#cluster.kafka, data))
    }
  }

  /** Gets the broker's code and the page cache hot, so that the first client does not pay for that. */
  async warm(): Promise<void> {
    const { measure } = this.#row
    for (const [data, { topics }] of this.#filled) {
      if (measure === 'latency') this.#stopTrickle = await startTrickle(this.#cluster.kafka.brokers, topics[0] ?? '')
      if (!['drain', 'http', 'dump'].includes(measure)) continue
      const stopRecords = Math.min(data.records, 6e9 / data.valueBytes)
      const job = { ...this.#job(data, topics), measure: 'count', adapter: 'fetch-only', settings: { partitionKb: 64 } }
      await runChild(childScript, { ...job, warmMs: 0, measureMs: 30_000, stopRecords })
    }
  }

  async run(entry: Entry, swept: Settings, timing?: Row['job']): Promise<Sample> {
    const row = this.#row
    const data = entry.data ?? row.data
    const { topics, probes } = this.#filled.get(data) as Filled
    const topic = topics[0] ?? ''
    if (row.measure === 'dump')
      return (await dump(entry.client, this.#cluster.brokers, topic, data, row.job?.discard)) as Sample

    const job = { ...this.#job(data, topics), ...timing, ...row.job }
    if (row.job?.share) {
      const config = { 'share.auto.offset.reset': 'earliest' }
      for (const group of [job.groupId, `${job.groupId}-warm`]) await this.#cluster.kafka.setGroupConfig(group, config)
    }
    const deadLetterTopic = `${job.groupId}-dead`
    if (entry.settings?.feature === 'dead-letters') await this.#cluster.kafka.createTopic(deadLetterTopic)
    const profile = this.#profile && entry.client.startsWith('odradek')
    const input = {
      ...job,
      deadLetterTopic,
      measure: entry.client === 'fetch-only' ? 'count' : row.measure,
      adapter: entry.client,
      settings: { ...swept, ...entry.settings },
      profile: profile && resolve(`${row.name}-${entry.label}.cpuprofile`.replace(/[^\w.]+/g, '-')),
    }
    const nodeArgs = swept.pretenure === false ? ['--no-allocation-site-pretenuring'] : []
    type Report = Sample & { counts?: number[]; sums: number[]; failure?: string }
    const { counts, sums, failure, ...sample } = await (entry.client === 'java'
      ? runJava<Report>('Drain', { ...job, topic }, CHILD_TIMEOUT_MS)
      : runChild<Report>(childScript, input, { node: this.#node, nodeArgs, timeoutMs: CHILD_TIMEOUT_MS }))
    if (failure) throw new Error(failure)
    // Under key ordering, the records of a partition are not handled in order.
    if (counts && !entry.settings?.runOptions) verify(row.job?.json ? probes.json : probes.bytes, counts, sums)
    return sample
  }

  async close(): Promise<void> {
    this.#stopTrickle?.()
    if (this.#row.once) await remove(this.#cluster.kafka, this.#row.data)
  }

  #job(data: Dataset, topics: string[]) {
    return {
      brokers: this.#cluster.brokers,
      caFile: this.#cluster.caFile,
      groupId: `odradek-bench-${randomUUID()}`,
      topics,
      partitions: data.partitions,
      valueBytes: data.valueBytes,
      compression: data.compression,
      withHeaders: data.headers > 0,
      from: 'earliest',
      warmMs: 0,
      warmRecords: 0,
      measureMs: 3000,
      stopRecords: data.records || Number.MAX_SAFE_INTEGER,
      ...this.#row.job,
    }
  }
}
