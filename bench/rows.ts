import type { Settings } from './clients.ts'
import { type Dataset, dataset } from './datasets.ts'
import { drain, dump, type Entry, other, ours, peers, type Row } from './row.ts'

// Backlogs are sized so that the fastest client needs two to three seconds for them.
const small = dataset(25_000_000, 100)
const medium = dataset(4_500_000, 1000)
const large = dataset(55_000, 100_000)
const tenfold = dataset(25_000_000, 1000)
const wide = dataset(16_000_000, 100, { partitions: 1000 })
const shorter = dataset(8_000_000, 100)
const gigabyte = dataset(1_000_000, 1000)
const tiny = dataset(6000, 100)

const codecs = { gzip: 'gzip', snappy: 'snappy', lz4: 'LZ4', zstd: 'zstd' } as const

const targets = { gzip: 2.7, snappy: 2.7, lz4: 3.3, zstd: 3 }

const matrix = [
  drain('matrix', '100b', '100 B', small, 4.5),
  drain('matrix', 'headers', '100 B, two varying headers', dataset(14_000_000, 100, { headers: 2 }), 5),
  drain('matrix', 'unbatched', '100 B, one record per batch', dataset(9_000_000, 100, { batchBytes: 0 }), 4),
  drain('matrix', 'partitions', '100 B, 500 partitions', dataset(18_000_000, 100, { partitions: 500 }), 4),
  drain('matrix', '1kb', '1 KB', medium, 2.3),
  drain('matrix', '100kb', '100 KB', large, 1),
  ...(['gzip', 'snappy', 'lz4', 'zstd'] as const).map((compression) =>
    drain(
      'matrix',
      compression,
      `300 B ${codecs[compression]}`,
      dataset(7_000_000, 300, { compression }),
      targets[compression],
    ),
  ),
  drain('matrix', 'json', '100 B, parsed as JSON', small, 1.7, { job: { json: true } }),
]

const interfaces = [
  drain('interfaces', 'ways', '100 B', small, 1, {
    tunedAs: '100b',
    entries: [
      ours(4.5, 'odradek poll()', { way: 'poll' }),
      ours(3.3, 'odradek for await', { way: 'records' }),
      ours(3.3, 'odradek eachRecord', { way: 'run' }),
      ...peers(),
    ],
  }),
  ...['eachMessage', 'eachBatch'].map((way) =>
    drain('interfaces', way, `100 B, ${way}`, small, 2, {
      tunedAs: way === 'eachBatch' ? '100b' : undefined,
      entries: [
        { label: 'odradek/kafkajs', client: 'odradek-kafkajs', role: 'ours', target: 2, settings: { way } },
        { ...other('kafkajs'), settings: { way } },
      ],
    }),
  ),
]

const withFeature = (label: string, settings: Settings): Entry => ours(undefined, label, { way: 'run', ...settings })
const plain = (label: string): Entry => ({ ...withFeature(label, {}), role: 'baseline' })
const withoutThreads = (name: string, title: string, data: Dataset): Row =>
  drain('threads', name, title, data, 1, {
    entries: [
      ours(undefined, 'threads: 0', { options: { threads: 0 } }),
      { ...ours(undefined, 'default'), role: 'baseline' },
    ],
  })

const costs: Row[] = [
  drain('costs', 'features', '100 B', small, 1, {
    entries: [
      withFeature("ordering: 'key'", { runOptions: { ordering: 'key', concurrency: 16 } }),
      withFeature('deadLetterTopic', { feature: 'dead-letters' }),
      withFeature('async deserializer', { feature: 'async-deserializer' }),
      withFeature('pipeTo', { way: 'pipe' }),
      withFeature('OpenTelemetry', { feature: 'otel' }),
      plain('eachRecord'),
    ],
  }),
  drain('costs', 'schema', '100 B JSON', small, 1, {
    job: { json: true },
    entries: [withFeature('json(schema), with Zod', { feature: 'schema' }), plain('json()')],
  }),
  withoutThreads('in-place', '100 B', small),
  withoutThreads('in-place-1kb', '1 KB', medium),
  withoutThreads('in-place-gzip', '300 B gzip', dataset(7_000_000, 300, { compression: 'gzip' })),
  drain('http', 'http', 'HTTP requests beside a 1 KB backlog', medium, 1, {
    tunedAs: '1kb',
    measure: 'http',
    metrics: ['rate', 'p50', 'p99'],
    limits: {},
  }),
]

const shapes = [
  drain('shapes', 'json-1kb', '1 KB, parsed as JSON', medium, 1, { tunedAs: '1kb', job: { json: true } }),
  drain('shapes', 'three-brokers', 'Three brokers', shorter, 1, { cluster: 'three' }),
  drain('shapes', 'tls', 'TLS', shorter, 1, { cluster: 'tls' }),
  drain('shapes', 'round-trip', '5 ms round trips', shorter, 1, {
    cluster: 'delayed',
    entries: [ours(1), ...peers(), other('fetch-only', 'reference')],
  }),
  drain('shapes', 'transactions', 'Transactions, 5% aborted', { ...shorter, transactional: true }, 1, {
    tunedAs: '100b',
  }),
  drain('shapes', 'kip-848', 'KIP-848 group', small, 1, {
    tunedAs: '100b',
    job: { groupProtocol: 'consumer' },
    entries: [ours(1), ...peers('kafkajs')],
  }),
  // Confluent's addon is built for one Node version at a time, and is far behind on small records.
  drain('shapes', 'node20', 'Node 20', small, 1, {
    node20: true,
    tunedAs: '100b',
    entries: [ours(1), ...peers('confluent')],
  }),
  drain('shapes', 'share', 'Share group', small, 1, {
    job: { share: true },
    entries: [ours(undefined, 'odradek', { way: 'records' }), other('java')],
  }),
]

const limit = (name: string, title: string, data: Dataset): Row =>
  drain('limit', name, title, data, 1, { entries: [ours(), other('java'), other('fetch-only', 'reference')] })

const responsiveness: Row[] = [
  {
    name: 'live',
    group: 'latency',
    title: 'Producer to handler, 1,000 records/s',
    measure: 'latency',
    metrics: ['p50', 'p99', 'load'],
    data: dataset(0, 100),
    job: { from: 'latest', warmMs: 60_000, warmRecords: 1000, measureMs: 2000 },
    entries: [ours(1), ...peers()],
  },
  {
    name: 'startup',
    group: 'latency',
    title: 'Import to first record',
    measure: 'startup',
    metrics: ['time', 'rss'],
    data: tiny,
    entries: [ours(1), ...peers()],
  },
]

const reading = (label: string, data: Dataset, role: Entry['role'], target?: number): Entry => ({
  ...ours(target, label),
  data,
  role,
})

const growth = (name: string, title: string, from: [string, Dataset], to: [string, Dataset]): Row =>
  drain('growth', name, title, from[1], 1, {
    metrics: ['cpu', 'rate', 'rss', 'loop'],
    entries: [reading(...to, 'ours', 1 / 1.5), reading(...from, 'baseline')],
  })

const stalled = (label: string, data: Dataset): Entry => ({ ...ours(undefined, label, { way: 'run' }), data })

const features: Row[] = [
  {
    name: 'idle',
    group: 'guest',
    title: 'Idle on 1,000 partitions',
    measure: 'idle',
    metrics: ['load', 'rss'],
    limits: { load: 0.5, rss: 150 },
    data: wide,
    job: { from: 'latest', warmMs: 10_000, measureMs: 20_000 },
    maxRuns: 1,
    entries: [ours()],
  },
  {
    name: 'key-order',
    group: 'ordering',
    title: '5 ms handler, one partition, 1,000 keys',
    measure: 'slow-handler',
    metrics: ['rate', 'cpu', 'rss'],
    data: dataset(200_000, 100, { partitions: 1, keys: 1000 }),
    entries: [
      ours(80, 'by key, 128 at once', { way: 'run', runOptions: { ordering: 'key', concurrency: 128 } }),
      { ...ours(undefined, 'by partition', { way: 'run' }), role: 'baseline' },
    ],
  },
  dump('dump', '1 GB of 1 KB records, into a pipe', gigabyte, { target: 1 }),
  dump('dump-100b', '1 GB of 100 B records, into a pipe', dataset(10_000_000, 100)),
  dump('dump-100kb', '1 GB of 100 KB records, into a pipe', dataset(10_000, 100_000)),
  dump('dump-null', '1 GB of 1 KB records, to /dev/null', gigabyte, { discard: true }),
  {
    name: 'stall',
    group: 'stall',
    title: 'Stalled handler',
    measure: 'stall',
    metrics: ['rss', 'lateGrowth'],
    limits: { rss: 150 },
    data: medium,
    job: { measureMs: 4000 },
    maxRuns: 1,
    entries: [
      stalled('4.5 GB behind', medium),
      stalled('25 GB behind', tenfold),
      stalled('2 GB, 1,000 partitions', wide),
    ],
  },
]

export const rows: Row[] = [
  ...matrix,
  ...interfaces,
  ...costs,
  ...shapes,
  limit('limit-100b', '100 B', small),
  limit('limit-100kb', '100 KB', large),
  ...responsiveness,
  ...features,
  growth('more-partitions', 'Partitions', ['100', { ...shorter, partitions: 100 }], ['1,000', wide]),
  growth(
    'more-topics',
    'Topics of 6 partitions',
    ['10', { ...shorter, topics: 10 }],
    ['100', { ...shorter, topics: 100 }],
  ),
  { ...growth('more-backlog', 'Backlog', ['4.5 GB', medium], ['25 GB', tenfold]), job: { measureMs: 2000 } },
]
