// What a seed draws before anything runs.
import type { ConsumerOptions } from '../../src/index.ts'
import type { TestClusterOptions } from '../../src/testing/index.ts'
import { HANDLERS, MODES, type Mode, type Plan } from '../chaos/applications/index.ts'
import type { Random } from '../chaos/random.ts'

export const GROUP = 'simulation'
export const DEAD_LETTERS = 'dead-letters'
export const OUTPUTS = 'outputs'
export const SENT = 'sent'
/** How long the broker keeps an unused commit under the theme `job`. */
export const COMMIT_RETENTION_MS = 30_000
export const DELIVERY_LIMIT = 5

/** What a history is mainly about, with its share of the seeds. All the other draws vary beneath it. */
const THEMES = {
  plain: 14,
  growth: 8,
  foreign: 5,
  seeks: 8,
  retention: 5,
  truncation: 7,
  recreation: 5,
  'lost commits': 3,
  job: 3,
  stuck: 6,
  wide: 2,
  'slow link': 1,
  outage: 7,
  adapter: 8,
  share: 8,
  writes: 14,
}
export type Theme = keyof typeof THEMES
export const THEME_NAMES = Object.keys(THEMES) as Theme[]
const ALWAYS_CALM: Theme[] = ['job', 'wide']
const NEVER_CALM: Theme[] = ['truncation', 'recreation', 'lost commits', 'slow link']

export interface Scenario {
  theme: Theme
  /** Only orderly changes. Nothing may then be lost, expire or fail to commit, so nothing may be repeated. */
  calm: boolean
  /** The members are `ShareConsumer`s. */
  share: boolean
  cluster: TestClusterOptions
  /** With their first partition counts. Under a pattern, more are added on the way. */
  topics: Record<string, number>
  seats: number
  staticMembers: boolean
  manualCommits: boolean
  /** The one member names its partitions, and does not join. */
  direct: boolean
  transactions: boolean
  compression: 'none' | 'gzip'
  /** Half of all records have the same key. */
  hotKey: boolean
  edits: boolean
  /** Members also have a `Producer`. */
  sends: boolean
  exactlyOnce: boolean
  maxLatencyMs: number
  valueBytes: number
  poisonEvery: number
  steps: number
  /** What all members agree on. */
  group: Pick<ConsumerOptions, 'groupProtocol' | 'assignors' | 'serverAssignor' | 'topics'> & {
    from: 'earliest' | 'latest'
    sessionTimeoutMs: number
  }
}

/** `given` fixes the theme, and leaves the other draws as they are. */
export function drawScenario(random: Random, given?: Theme): Scenario {
  const drawn = random.pick(THEME_NAMES.flatMap((name) => Array<Theme>(THEMES[name]).fill(name)))
  const theme = given ?? drawn
  const is = (...themes: Theme[]) => themes.includes(theme)
  const calm = (random.chance(is('stuck', 'outage') ? 0.7 : 0.35) || is(...ALWAYS_CALM)) && !is(...NEVER_CALM)
  const share = is('share') || (is('outage') && random.chance(0.25))
  const groupProtocol = is('adapter') ? 'classic' : random.pick(['classic', 'consumer'])
  const sessionTimeoutMs = random.pick(calm ? [6000, 10_000] : [3000, 6000, 10_000])
  const brokers = random.int(1, 3)
  const orders = is('wide') ? 24 : random.int(is('stuck', 'foreign', 'job') ? 3 : 1, 5)
  const topics = { orders, ...(random.chance(0.3) && { refunds: random.int(1, 3) }) }
  const assignor = random.pick([undefined, undefined, 'cooperative-sticky', 'sticky', 'range', 'roundrobin'])
  const oldBroker = { Fetch: random.pick([6, 11, 12]), Metadata: 7, OffsetCommit: 7, OffsetFetch: 5, JoinGroup: 5 }
  // Without leader epochs and topic ids, no client can tell one log from its successor.
  const old = groupProtocol === 'classic' && random.chance(0.2) && !share && !is('truncation', 'recreation', 'writes')
  const direct = is('job') && random.chance(0.5)
  const latest =
    random.chance(is('growth', 'foreign') ? 0.85 : 0.25) && !is('share', 'writes', 'wide', 'stuck', 'outage')
  return {
    theme,
    calm,
    share,
    cluster: {
      brokers,
      listen: false,
      racks: ['a', 'b', 'c'].slice(0, brokers),
      initialRebalanceDelayMs: random.pick([0, 0, 500]),
      consumerHeartbeatIntervalMs: random.pick([500, 1000, 1000]),
      consumerSessionTimeoutMs: sessionTimeoutMs,
      maxVersions: old ? oldBroker : {},
      strictMemberEpochs: random.chance(0.5),
      transactionVersion: random.pick([1, 2]),
      maxProducerEpoch: random.pick([undefined, 20]),
      offsetsRetentionMs: is('job') ? COMMIT_RETENTION_MS : undefined,
    },
    topics,
    seats: is('job', 'wide') ? 1 : random.int(1, is('stuck', 'outage') ? 2 : 4),
    staticMembers: random.chance(0.2) && !share && !is('adapter', 'job'),
    manualCommits:
      random.chance(0.25) && is('plain', 'growth', 'retention', 'truncation', 'recreation', 'lost commits'),
    direct,
    // Cutting a marker off would leave its transaction open for good.
    transactions: random.chance(0.5) && !is('truncation', 'wide'),
    compression: (random.chance(0.25) || is('wide')) && !is('slow link') ? 'gzip' : 'none',
    hotKey: random.chance(0.25),
    edits: random.chance(0.25),
    sends: random.chance(is('writes') ? 0.5 : 0.1) && !old,
    exactlyOnce: is('writes') && random.chance(0.8),
    maxLatencyMs: random.pick([2, 10, 60]),
    valueBytes: is('wide', 'slow link') ? 2000 : random.pick([8, 8, 300]),
    poisonEvery: is('outage', 'adapter', 'foreign') ? 0 : random.pick([0, 0, 37]),
    steps: is('wide', 'slow link') ? 6 : random.int(8, is('writes') ? 20 : 30),
    group: {
      groupProtocol,
      ...(groupProtocol === 'classic'
        ? { assignors: is('adapter') ? ['RoundRobinAssigner'] : assignor && [assignor] }
        : { serverAssignor: random.pick([undefined, 'range']) }),
      topics: random.chance(is('growth') ? 0.5 : 0.2) && !is('job') ? /^(orders|refunds)/ : Object.keys(topics),
      from: latest ? 'latest' : 'earliest',
      sessionTimeoutMs,
    },
  }
}

function drawMode(random: Random, { theme }: Scenario, client: Plan['client'], foreign: boolean): Mode {
  if (client === 'share') return random.pick(['iterate', 'unordered', 'unordered'])
  if (client === 'kafkajs' || foreign) return random.pick(['eachRecord', 'eachBatch'])
  const modes = theme === 'stuck' || theme === 'writes' ? HANDLERS : MODES
  return random.pick([...modes, 'key', 'key'])
}

export function drawPlan(
  random: Random,
  scenario: Scenario,
  own: ConsumerOptions<Buffer, number>,
  foreign: boolean,
): Plan {
  const { theme, calm, manualCommits, poisonEvery, group, direct, topics, exactlyOnce } = scenario
  const client = scenario.share ? 'share' : theme === 'adapter' && random.chance(0.7) ? 'kafkajs' : 'consumer'
  const mode = drawMode(random, scenario, client, foreign)
  const outcome: Plan['outcome'] =
    theme === 'outage' ? 'deadLetter' : random.pick(['skip', 'deadLetter', calm ? 'skip' : 'stop'])
  const membership = { ...group, heartbeatIntervalMs: random.pick([500, 900, 900]) }
  const partitions = Object.entries(topics).flatMap(([topic, length]) =>
    Array.from({ length }, (_, partition) => ({ topic, partition })),
  )
  const maxPartitionBytes = random.pick([undefined, undefined, 1, 500])
  const slow = theme === 'wide'
  return {
    client,
    mode,
    options: {
      ...own,
      ...(direct ? { partitions, from: group.from } : membership),
      groupId: GROUP,
      until: theme === 'job' ? 'end' : undefined,
      deadLetterTopic: outcome === 'deadLetter' ? DEAD_LETTERS : undefined,
      rack: random.pick([undefined, undefined, 'a', 'b']),
      requestTimeoutMs: theme === 'slow link' ? 5000 : random.pick([2000, 5000, 30_000]),
      metadataMaxAgeMs: random.pick([2000, undefined]),
      maxProcessingMs: calm ? 60_000 : random.pick([4000, 15_000]),
      closeTimeoutMs: calm ? undefined : random.pick([undefined, 0, 1000]),
      autoCommit: !manualCommits,
      autoCommitIntervalMs: random.pick([100, 1000, 5000]),
      maxBufferedBytes: slow ? 65_536 : theme === 'slow link' ? undefined : random.pick([undefined, 1024, 8192]),
      fetch: {
        maxPartitionBytes,
        // If no fetch can reach it, each waits in full for one batch, and the settings themselves starve partitions.
        minBytes: random.pick([1, 1, maxPartitionBytes ? 1 : 2000]),
        maxWaitMs: random.pick([500, 1000, 1000]),
      },
    },
    fill: random.pick([{}, { maxRecords: 3 }, { minRecords: 10, maxWaitMs: 300 }, { minRecords: 5, maxRecords: 5 }]),
    concurrency: random.pick([1, 3, 16]),
    awaitChance: slow ? 1 : random.pick([0, 0.3, 1]),
    workMs: random.pick([5, 50, 200]),
    throwChance: theme === 'outage' ? 0 : random.pick([0, 0.05, theme === 'stuck' ? 0 : 0.3]),
    attempts: theme === 'stuck' ? Infinity : random.pick([1, 3, 3]),
    outcome,
    poisonEvery,
    asyncDeserializer: theme === 'outage' ? !HANDLERS.includes(mode) : random.chance(0.25) && theme !== 'stuck',
    hookMs: random.pick([undefined, 0, 300]),
    // `commit(record)` is told the position by the record.
    edits: scenario.edits && !manualCommits,
    foreign,
    writes: theme === 'writes' ? { topic: OUTPUTS, exactlyOnce } : undefined,
    sends: scenario.sends
      ? {
          topic: SENT,
          partitions: 2,
          compression: random.pick(['none', 'snappy', 'lz4']),
          pauseMs: 2500,
          sendTimeoutMs: calm ? undefined : random.pick([undefined, 6000]),
          maxBufferedBytes: random.pick([undefined, 1024]),
        }
      : undefined,
  }
}
