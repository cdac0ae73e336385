// What a seed draws before anything runs.
import type { ConsumerOptions } from '../../src/index.ts'
import type { TestClusterOptions } from '../../src/testing/index.ts'
import { MODES, type Plan } from '../chaos/application.ts'
import type { Random } from '../chaos/random.ts'

export const GROUP = 'simulation'
export const DEAD_LETTERS = 'dead-letters'

export interface Scenario {
  /** Only orderly changes. Nothing may then be lost, expire or fail to commit, so nothing may be repeated. */
  calm: boolean
  cluster: TestClusterOptions
  /** With their first partition counts. Under a pattern, more are added on the way. */
  topics: Record<string, number>
  seats: number
  staticMembers: boolean
  manualCommits: boolean
  transactions: boolean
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

export function drawScenario(random: Random): Scenario {
  const groupProtocol = random.pick(['classic', 'consumer'])
  const calm = random.chance(0.3)
  const sessionTimeoutMs = random.pick(calm ? [6000, 10_000] : [3000, 6000, 10_000])
  const brokers = random.int(1, 3)
  const topics = { orders: random.int(1, 5), ...(random.chance(0.3) && { refunds: random.int(1, 3) }) }
  const assignor = random.pick([undefined, undefined, 'cooperative-sticky', 'sticky', 'range', 'roundrobin'])
  const oldBroker = { Fetch: random.pick([6, 11, 12]), Metadata: 7, OffsetCommit: 7, OffsetFetch: 5, JoinGroup: 5 }
  return {
    calm,
    cluster: {
      brokers,
      listen: false,
      racks: ['a', 'b', 'c'].slice(0, brokers),
      initialRebalanceDelayMs: random.pick([0, 0, 500]),
      consumerHeartbeatIntervalMs: random.pick([400, 1000]),
      consumerSessionTimeoutMs: sessionTimeoutMs,
      maxVersions: groupProtocol === 'classic' && random.chance(0.2) ? oldBroker : {},
    },
    topics,
    seats: random.int(1, 4),
    staticMembers: random.chance(0.2),
    manualCommits: random.chance(0.2),
    transactions: random.chance(0.5),
    maxLatencyMs: random.pick([2, 10, 60]),
    valueBytes: random.pick([8, 8, 300]),
    poisonEvery: random.pick([0, 0, 37]),
    steps: random.int(10, 40),
    group: {
      groupProtocol,
      ...(groupProtocol === 'classic'
        ? { assignors: assignor && [assignor] }
        : { serverAssignor: random.pick([undefined, 'range']) }),
      topics: random.chance(0.2) ? /^(orders|refunds)/ : Object.keys(topics),
      from: random.chance(0.2) ? 'latest' : 'earliest',
      sessionTimeoutMs,
    },
  }
}

export function drawPlan(random: Random, scenario: Scenario, own: ConsumerOptions<Buffer, number>): Plan {
  const { calm, manualCommits, poisonEvery, group } = scenario
  const outcome = random.pick(['skip', 'deadLetter', calm ? 'skip' : 'stop'])
  return {
    mode: random.pick([...MODES, 'key']),
    options: {
      ...own,
      ...group,
      groupId: GROUP,
      deadLetterTopic: outcome === 'deadLetter' ? DEAD_LETTERS : undefined,
      rack: random.pick([undefined, undefined, 'a', 'b']),
      heartbeatIntervalMs: random.pick([400, 900]),
      requestTimeoutMs: random.pick([2000, 5000, 30_000]),
      metadataMaxAgeMs: random.pick([2000, undefined]),
      maxProcessingMs: calm ? 60_000 : random.pick([4000, 15_000]),
      closeTimeoutMs: calm ? undefined : random.pick([undefined, 0, 1000]),
      autoCommit: !manualCommits,
      autoCommitIntervalMs: random.pick([100, 1000, 5000]),
      maxBufferedBytes: random.pick([undefined, 1024, 8192]),
      fetch: {
        maxPartitionBytes: random.pick([undefined, undefined, 1, 500]),
        minBytes: random.pick([1, 1, 2000]),
        maxWaitMs: random.pick([500, 1000]),
      },
    },
    fill: random.pick([{}, { maxRecords: 3 }, { minRecords: 10, maxWaitMs: 300 }, { minRecords: 5, maxRecords: 5 }]),
    concurrency: random.pick([1, 3, 16]),
    awaitChance: random.pick([0, 0.3, 1]),
    workMs: random.pick([5, 50, 200]),
    throwChance: random.pick([0, 0.05, 0.3]),
    outcome,
    poisonEvery,
    asyncDeserializer: random.chance(0.25),
    hookMs: random.pick([undefined, 0, 300]),
  }
}
