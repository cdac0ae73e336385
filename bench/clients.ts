export type Settings = Record<string, unknown>

export interface Client {
  /** The npm package, for peers. */
  package?: string
  /** What `--sweep` tries for each setting, in order. It starts from `start`. */
  axes?: Record<string, readonly unknown[]>
  start?: Settings
}

const fetchAxes = {
  partitionKb: [16, 32, 48, 64, 96, 128, 256, 512, 1024, 2048, 4096, 8192],
  fetchKb: [256, 512, 1024, 4096, 51_200],
}
const fetchStart = (partitionKb: number) => ({ partitionKb, fetchKb: 51_200 })
// In some processes and not in others, V8 takes to allocating a client's records in the old generation, which costs
// platformatic 40%. A V8 flag holds a peer in its better mode. Odradek runs with no flag.
const pretenure = [false, true]
const librdkafka = {
  axes: { ...fetchAxes, batchRecords: [1, 16, 128, 1000, 4096, 16_384], queuedRecords: [100, 1000, 10_000, 100_000] },
  start: { ...fetchStart(1024), batchRecords: 1000, queuedRecords: 100_000 },
}

/** Each has an adapter of its name in clients/, but for `java` (java/Drain.java) and the two commands (dump.ts). */
export const clients = {
  odradek: {},
  'odradek-kafkajs': {},
  'odradek-cli': {},
  platformatic: {
    package: '@platformatic/kafka',
    axes: { ...fetchAxes, highWaterMark: [128, 1024, 16_384], autocommit: [false, 5000] },
    start: { ...fetchStart(64), highWaterMark: 1024, pretenure: false, autocommit: false },
  },
  'kafka-ts': {
    package: 'kafka-ts',
    axes: { pretenure, ...fetchAxes },
    start: { ...fetchStart(256), pretenure: true },
  },
  crab: { package: 'kafka-crab-js', ...librdkafka },
  confluent: { package: '@confluentinc/kafka-javascript', ...librdkafka },
  kafkajs: {
    package: 'kafkajs',
    axes: { pretenure, ...fetchAxes, concurrency: [1, 3] },
    start: { ...fetchStart(96), concurrency: 1, pretenure: false },
  },
  'fetch-only': { axes: { partitionKb: fetchAxes.partitionKb }, start: { partitionKb: 512 } },
  java: {},
  kcat: {},
} satisfies Record<string, Client>

export type ClientName = keyof typeof clients

export function clientOf(name: ClientName): Client {
  return clients[name]
}
