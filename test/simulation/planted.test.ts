// Each bug is planted on the wire, so that a sound client behaves as a broken one would.
import { expect, test } from 'vitest'
import { decodeBatches, encodeBatch, ZERO_UUID } from '../../src/protocol.ts'
import type { Call, TestCluster } from '../../src/testing/index.ts'
import type { Rule } from '../chaos/checker.ts'
import { GROUP, SENT, type Theme } from './scenario.ts'
import { type Options, simulate } from './simulate.ts'
import type { Stage } from './stage.ts'

type Tamper = NonNullable<Options['tamper']>

const MOST_SEEDS = 60
const [LATEST, EARLIEST] = [-1n, -2n]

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

function alterCommits(alter: (commit: { committedOffset: bigint; metadata: string | null }) => void) {
  return (cluster: TestCluster) => {
    cluster.intercept('OffsetFetch', async (call) => {
      const response = await call.next()
      for (const { partitions } of [response, ...response.groups].flatMap(({ topics }) => topics))
        partitions.forEach(alter)
    })
  }
}
const ignoreCommits = alterCommits((commit) => (commit.committedOffset = -1n))
const ignoreCheckpoints = alterCommits((commit) => (commit.metadata = ''))

function startAtTheBeginning(cluster: TestCluster): void {
  cluster.intercept('ListOffsets', ({ request }) => {
    for (const each of request.topics.flatMap(({ partitions }) => partitions)) {
      if (each.timestamp === LATEST) each.timestamp = EARLIEST
    }
  })
}

function dropLeaderEpochs(cluster: TestCluster): void {
  cluster.intercept('OffsetCommit', ({ request }) => {
    for (const each of request.topics.flatMap(({ partitions }) => partitions)) each.committedLeaderEpoch = -1
  })
}

function renewNoCommit(cluster: TestCluster): void {
  cluster.intercept('OffsetCommit', async ({ request, next }) => {
    const [orders] = request.topics
    const stored = cluster.committed(GROUP).filter(({ topic }) => topic === 'orders')
    const unchanged = orders!.partitions.filter((each) => {
      return stored.some(
        ({ partition, offset }) => partition === each.partitionIndex && offset === each.committedOffset,
      )
    })
    orders!.partitions = orders!.partitions.filter((each) => !unchanged.includes(each))
    const { topics } = await next()
    topics[0]!.partitions.push(...unchanged.map(({ partitionIndex }) => ({ partitionIndex, errorCode: 0 })))
  })
}

function leaveSlowly(cluster: TestCluster, { world }: Stage): void {
  cluster.intercept('LeaveGroup', () => world.sleep(9000))
  cluster.intercept('ConsumerGroupHeartbeat', ({ request }) =>
    request.memberEpoch < 0 ? world.sleep(9000) : undefined,
  )
}

/** The broker goes on answering, with none of its records. */
function neverReadOnePartition(cluster: TestCluster, { world }: Stage): void {
  cluster.intercept('Fetch', async (call) => {
    if (world.now > 100_000) return
    const starved = (await call.next()).responses[0]?.partitions.find(({ partitionIndex }) => partitionIndex === 0)
    if (!starved?.records?.length) return
    starved.records = Buffer.alloc(0)
    await world.sleep(500)
  })
}

function fetchPastTheBudget(cluster: TestCluster): void {
  cluster.intercept('Fetch', ({ request }) => {
    request.maxBytes = 1 << 30
    for (const each of request.topics.flatMap(({ partitions }) => partitions)) each.partitionMaxBytes = 1 << 30
  })
}

function neverFetch(cluster: TestCluster): void {
  cluster.intercept('Fetch', (call) => call.drop())
}

function leaveTimer(_cluster: TestCluster, { events }: Stage): void {
  // Events are told from inside the member's process, so the timer is its own.
  events.push = (event) => {
    if (event?.type === 'closed') setTimeout(() => {}, 60_000)
    return Array.prototype.push.call(events, event)
  }
}

function acceptReleases(cluster: TestCluster): void {
  const [ACCEPT, RELEASE] = [1, 2]
  for (const api of ['ShareFetch', 'ShareAcknowledge'] as const) {
    cluster.intercept(api, ({ request }) => {
      for (const { partitions } of request.topics) {
        for (const batch of partitions.flatMap(({ acknowledgementBatches }) => acknowledgementBatches)) {
          batch.acknowledgeTypes = batch.acknowledgeTypes.map((type) => (type === RELEASE ? ACCEPT : type))
        }
      }
    })
  }
}

/** No bug: a fault that a fenced commit survives. */
function expireWhileCommitting(cluster: TestCluster, stage: Stage): void {
  if (stage.scenario.calm) return
  const expire = ({ clientId, request }: Call<'TxnOffsetCommit'>) => {
    if (!cluster.describeGroup(GROUP).members.some(({ memberId }) => memberId === request.memberId)) return undefined
    stage.tell({ type: 'excuse', excuse: 'expired' }, clientId)
    cluster.expireMember(GROUP, request.memberId)
    return stage.world.sleep(4000)
  }
  cluster.intercept('TxnOffsetCommit', expire, { times: 3 })
}

/** As producers committed before KIP-447. */
function commitUnfenced(cluster: TestCluster): void {
  cluster.intercept('TxnOffsetCommit', ({ request }) => {
    Object.assign(request, { generationIdOrMemberEpoch: -1, memberId: '', groupInstanceId: null })
  })
}

/** The broker then cannot tell a retry from a new batch. */
function sendWithoutSequences(cluster: TestCluster): void {
  cluster.intercept('Produce', ({ request }) => {
    for (const { name, topicId, partitionData } of request.topicData) {
      if (name !== SENT && topicId !== cluster.describeTopic(SENT).id) continue
      for (const each of partitionData)
        each.records = encodeBatch({ records: decodeBatches(each.records!)[0]!.records })
    }
  })
}

test.for<[name: string, theme: Theme, plant: Tamper, broken: Rule[], provoke?: Tamper]>([
  ['a commit of fetched offsets', 'plain', commitFetchedOffsets, ['commit', 'lost']],
  ['a skipped batch', 'plain', skipOneBatch, ['lost', 'order', 'commit']],
  ['delivery of aborted records', 'plain', ignoreAborts, ['aborted']],
  ['a start that ignores the commit', 'plain', ignoreCommits, ['duplicate']],
  ['a start that ignores the done list', 'stuck', ignoreCheckpoints, ['duplicate']],
  ["a new partition started at 'latest'", 'growth', ignoreCheckpoints, ['lost']],
  ["a replay of another client's quiet partitions", 'foreign', startAtTheBeginning, ['replay']],
  ['a commit with no leader epoch', 'truncation', dropLeaderEpochs, ['lost']],
  ['a job that lets its commits expire', 'job', renewNoCommit, ['duplicate']],
  ['a slow stop', 'plain', leaveSlowly, ['time']],
  ['a partition left unread, in good health', 'plain', neverReadOnePartition, ['starving', 'health']],
  ['fetches past the budget', 'plain', fetchPastTheBudget, ['budget']],
  ['a stall', 'plain', neverFetch, ['stall', 'lag']],
  ['a timer left after closing', 'plain', leaveTimer, ['leak']],
  ['a failed record accepted', 'share', acceptReleases, ['commit', 'lost']],
  ['an unfenced commit', 'writes', commitUnfenced, ['output'], expireWhileCommitting],
  ['a retry written twice', 'writes', sendWithoutSequences, ['send']],
])('the checker catches %s', { timeout: 180_000 }, async ([_name, theme, plant, rules, provoke]) => {
  const tamper: Tamper = (cluster, stage) => [provoke, plant].forEach((each) => each?.(cluster, stage))
  for (let seed = 0; seed < MOST_SEEDS; seed++) {
    const broken = new Set((await simulate(seed, { theme, tamper })).violations.map(({ rule }) => rule))
    if (!rules.every((rule) => broken.has(rule))) continue
    return expect(
      (await simulate(seed, { theme, tamper: provoke })).violations,
      'the same seed without the bug',
    ).toEqual([])
  }
  expect.fail(`None of ${MOST_SEEDS} histories broke the rules ${rules.join(', ')}`)
})
