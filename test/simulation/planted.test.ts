// Each bug is planted on the wire, so that a sound consumer behaves as a broken one would.
import { expect, test } from 'vitest'
import type { TestCluster } from '../../src/testing/index.ts'
import { ZERO_UUID } from '../../src/protocol/index.ts'
import type { Violation } from '../chaos/checker.ts'
import { simulate } from './simulate.ts'

const MOST_SEEDS = 40

function commitFetchedOffsets(cluster: TestCluster): void {
  const fetched = new Map<string, bigint>()
  const keyOf = (name: string, id: string, partition: number) => {
    return `${id === ZERO_UUID ? cluster.describeTopic(name).id : id} ${partition}`
  }
  cluster.intercept('Fetch', ({ request }) => {
    for (const { topic, topicId, partitions } of request.topics) {
      for (const { partition, fetchOffset } of partitions) fetched.set(keyOf(topic, topicId, partition), fetchOffset)
    }
  })
  cluster.intercept('OffsetCommit', ({ request }) => {
    for (const { name, topicId, partitions } of request.topics) {
      for (const each of partitions) {
        each.committedOffset = fetched.get(keyOf(name, topicId, each.partitionIndex)) ?? each.committedOffset
      }
    }
  })
}

function skipOneBatch(cluster: TestCluster): void {
  let skipped = false
  cluster.intercept('Fetch', async (call) => {
    for (const partition of (await call.next()).responses.flatMap(({ partitions }) => partitions)) {
      const { records } = partition
      if (skipped || !records?.length) continue
      const secondBatchAt = 12 + records.readInt32BE(8)
      skipped = secondBatchAt < records.length
      if (skipped) partition.records = records.subarray(secondBatchAt)
    }
  })
}

function ignoreAborts(cluster: TestCluster): void {
  cluster.intercept('Fetch', async (call) => {
    for (const { partitions } of (await call.next()).responses) {
      for (const partition of partitions) partition.abortedTransactions = []
    }
  })
}

function ignoreCommits(cluster: TestCluster): void {
  cluster.intercept('OffsetFetch', async (call) => {
    for (const { partitions } of (await call.next()).groups.flatMap(({ topics }) => topics)) {
      for (const partition of partitions) partition.committedOffset = -1n
    }
  })
}

function neverFetch(cluster: TestCluster): void {
  cluster.intercept('Fetch', (call) => call.drop())
}

function leaveTimer(_cluster: TestCluster, { events }: Parameters<Plant>[1]): void {
  // Events are told from inside the member's process, so the timer is its own.
  events.push = (event) => {
    if (event?.type === 'closed') setTimeout(() => {}, 60_000)
    return Array.prototype.push.call(events, event)
  }
}

type Plant = NonNullable<Parameters<typeof simulate>[1]>

test.each<[string, Plant, Violation['rule'][]]>([
  ['a commit of fetched offsets', commitFetchedOffsets, ['commit', 'lost']],
  ['a skipped batch', skipOneBatch, ['lost', 'order', 'commit']],
  ['delivery of aborted records', ignoreAborts, ['aborted']],
  ['a start that ignores the commit', ignoreCommits, ['duplicate']],
  ['a stall', neverFetch, ['stall', 'lag']],
  ['a timer left after closing', leaveTimer, ['leak']],
])(
  'the checker catches %s',
  async (_name, plant, rules) => {
    for (let seed = 0; seed < MOST_SEEDS; seed++) {
      const broken = new Set((await simulate(seed, plant)).violations.map(({ rule }) => rule))
      if (!rules.every((rule) => broken.has(rule))) continue
      return expect((await simulate(seed)).violations, 'the same seed without the bug').toEqual([])
    }
    expect.fail(`None of ${MOST_SEEDS} histories broke the rules ${rules.join(', ')}`)
  },
  180_000,
)
