import type { ClientName, Settings } from './clients.ts'
import type { ClusterName } from './clusters.ts'
import type { Dataset } from './datasets.ts'
import type { MetricName } from './metrics.ts'

export interface Entry {
  label: string
  client: ClientName
  /** Ours are compared with the best baseline. References are only shown. */
  role: 'ours' | 'baseline' | 'reference'
  /** Laid over the swept settings. */
  settings?: Settings
  /** In place of the row's. */
  data?: Dataset
  /** How many times better than the best baseline it should be. */
  target?: number
}

export interface Row {
  name: string
  group: string
  title: string
  /** A file in measures/, or `dump`. */
  measure: 'drain' | 'http' | 'latency' | 'startup' | 'idle' | 'stall' | 'slow-handler' | 'dump'
  /** The first is the one compared. */
  metrics: [MetricName, ...MetricName[]]
  /** Ceilings for our entries, in each metric's own unit. */
  limits?: Partial<Record<MetricName, number>>
  data: Dataset
  entries: Entry[]
  cluster?: ClusterName
  /** The row whose swept settings this one borrows. */
  tunedAs?: string
  /** Runs under the binary given by `--node20`. */
  node20?: boolean
  maxRuns?: number
  /** Its topics are deleted after the run. */
  once?: boolean
  job?: {
    /** A dump goes to /dev/null, so nothing is counted. */
    discard?: boolean
    json?: boolean
    share?: boolean
    groupProtocol?: 'consumer'
    from?: 'latest'
    warmMs?: number
    warmRecords?: number
    measureMs?: number
  }
}

const peerNames: ClientName[] = ['platformatic', 'kafka-ts', 'crab', 'confluent', 'kafkajs']

export function ours(target?: number, label = 'odradek', settings?: Settings): Entry {
  return { label, client: 'odradek', role: 'ours', target, settings }
}

export function other(client: ClientName, role: Entry['role'] = 'baseline'): Entry {
  return { label: client, client, role }
}

export function peers(...without: ClientName[]): Entry[] {
  return peerNames.filter((name) => !without.includes(name)).map((name) => other(name))
}

/** Draining a backlog, beside every peer that can read it. */
export function drain(
  group: string,
  name: string,
  title: string,
  data: Dataset,
  target: number,
  rest: Partial<Row> = {},
): Row {
  return {
    name,
    group,
    title,
    data,
    measure: 'drain',
    metrics: ['rate', 'main', 'cpu', 'rss', 'loop'],
    limits: { loop: 10, rss: 200 },
    // crab's binary is built without zstd.
    entries: [ours(target), ...(data.compression === 'zstd' ? peers('crab') : peers())],
    ...rest,
  }
}

/** Printing a topic with the command line, beside kcat. */
export function dump(
  name: string,
  title: string,
  data: Dataset,
  how: { target?: number; discard?: boolean } = {},
): Row {
  const entries = [{ ...ours(how.target, 'odradek consume'), client: 'odradek-cli' as const }, other('kcat')]
  return { name, group: 'cli', title, measure: 'dump', metrics: ['time'], data, entries, job: { discard: how.discard } }
}
