export interface Row {
  name: string
  title: string
  valueBytes: number
  /** Records in a call, and calls at a time. */
  perCall: number
  calls: number
  /** Keys and values are strings, and not Buffers. */
  text?: boolean
  compression?: 'lz4'
  /** The clients read a topic and write it to another. */
  copies?: boolean
  /** Of the best peer. */
  target?: number
}

export const rows: Row[] = [
  { name: 'arrays', title: '100 B, arrays of 1,000, 4 at a time', valueBytes: 100, perCall: 1000, calls: 4, target: 3 },
  {
    name: 'single',
    title: '100 B, single sends, 1,000 at a time',
    valueBytes: 100,
    perCall: 1,
    calls: 1000,
    target: 3,
  },
  { name: '1kb', title: '1 KB, arrays of 500, 4 at a time', valueBytes: 1000, perCall: 500, calls: 4, target: 2 },
  {
    name: 'text',
    title: '100 B strings, arrays of 1,000, 4 at a time',
    valueBytes: 100,
    perCall: 1000,
    calls: 4,
    text: true,
  },
  {
    name: 'lz4',
    title: '1 KB with LZ4, arrays of 500, 4 at a time',
    valueBytes: 1000,
    perCall: 500,
    calls: 4,
    compression: 'lz4',
  },
  {
    name: 'copy',
    title: '100 B, copying a topic exactly once',
    valueBytes: 100,
    perCall: 0,
    calls: 0,
    copies: true,
    target: 3,
  },
]

export type Settings = Record<string, number | boolean>

/** What a sweep tries. Peers may go without idempotence, which is faster. Odradek runs on its defaults. */
const writers: Record<string, Settings[]> = {
  odradek: [{}],
  platformatic: [
    { idempotent: false, maxInflights: 5 },
    { idempotent: false, maxInflights: 100 },
    { idempotent: true, maxInflights: 1 },
  ],
  confluent: [0, 1, 5].map((lingerMs) => ({ lingerMs })),
  'kafka-ts': [500, 2000].map((maxBatchSize) => ({ maxBatchSize })),
  crab: [0, 1, 5].map((lingerMs) => ({ lingerMs })),
  kafkajs: [{}],
}

const copiers: Record<string, Settings[]> = {
  odradek: [{ exactlyOnce: true }],
  'odradek at least once': [{ exactlyOnce: false }],
  platformatic: [5000, 20_000].flatMap((records) => [64, 256].map((partitionKb) => ({ records, partitionKb }))),
  confluent: [100, 500].map((transactionMs) => ({ lingerMs: 5, transactionMs })),
  kafkajs: [1024, 4096].map((partitionKb) => ({ partitionKb })),
}

export const clientNames = Object.keys(writers)

/** The clients that can run a row, with their candidates. */
export function candidatesFor({ compression, copies }: Row): [string, Settings[]][] {
  const lacksLz4 = ['kafka-ts', 'kafkajs']
  return Object.entries(copies ? copiers : writers).filter(([client]) => !compression || !lacksLz4.includes(client))
}
