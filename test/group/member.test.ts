// The driver and the offset store against the test broker, for the races that real Kafka gives only by chance.
import { startCluster } from 'odradek/testing'
import { describe, expect, onTestFinished, test } from 'vitest'
import { deferred } from '../../src/async.ts'
import { Cluster, Coordinator } from '../../src/cluster/index.ts'
import { describeGroup, GroupOffsets, Member } from '../../src/group/index.ts'
import { partitionKey } from '../../src/partitions.ts'

const at = (offset: bigint, partition = 0, more = {}) => ({ topic: 't', partition, offset, leaderEpoch: -1, ...more })

async function setUp(options = {}) {
  const broker = await startCluster({ brokers: 2, ...options })
  onTestFinished(() => broker.close())
  broker.createTopic('t', { partitions: 2 })

  async function connect(clusterOptions = {}) {
    const cluster = new Cluster({ brokers: broker.brokers, ...clusterOptions }, { warn() {}, fatal() {} })
    onTestFinished(() => cluster.close())
    cluster.metadata.watch(cluster, ['t'])
    await cluster.connect()
    const coordinator = new Coordinator(cluster, 'g')
    return { cluster, coordinator, offsets: new GroupOffsets(cluster, coordinator, 'g') }
  }

  async function start(memberOptions = {}, clusterOptions = {}) {
    const { cluster, coordinator } = await connect(clusterOptions)
    const held = new Set<string>()
    const events: string[] = []
    const failure = deferred<Error>()
    const hooks = { revoke: async () => {} }
    const timing = { sessionTimeoutMs: 30_000, heartbeatIntervalMs: 20, rebalanceTimeoutMs: 60_000 }
    const member = new Member(
      cluster,
      coordinator,
      { groupId: 'g', protocol: 'classic', ...timing, ...memberOptions },
      {
        async assign(added) {
          for (const partition of added) held.add(partitionKey(partition))
        },
        async revoke(partitions) {
          events.push('revoke')
          await hooks.revoke()
          for (const partition of partitions) held.delete(partitionKey(partition))
        },
        fenced() {
          events.push('fenced')
          held.clear()
        },
        lose: async () => void events.push('lose'),
        warn() {},
        fatal: failure.resolve,
      },
    )
    member.subscribe(['t'])
    const offsets = new GroupOffsets(cluster, coordinator, 'g', member)
    return { cluster, coordinator, member, offsets, held, events, hooks, failure: failure.promise }
  }

  async function join(memberOptions = {}, clusterOptions = {}) {
    const started = await start(memberOptions, clusterOptions)
    await expect.poll(() => started.held.size).toBeGreaterThan(0)
    return started
  }

  /** Holds the answer to the next such request until `release`. */
  function holdAnswer(api) {
    const arrived = deferred()
    const released = deferred()
    const hold = async (call) => {
      await call.next()
      arrived.resolve()
      await released.promise
    }
    broker.intercept(api, hold, { times: 1 })
    onTestFinished(() => released.resolve())
    return { arrived: arrived.promise, release: () => released.resolve() }
  }

  function count(api) {
    const counter = { calls: 0 }
    broker.intercept(api, () => {
      counter.calls++
    })
    return counter
  }

  const stored = () => broker.committed('g').map(({ offset }) => offset)
  return { broker, connect, start, join, holdAnswer, count, stored }
}

describe('while a classic join is parked', () => {
  /** `busy` rejoins and waits for `slow`, which has stopped taking part. */
  async function parked(memberOptions = {}) {
    const world = await setUp()
    const busy = await world.join(memberOptions)
    const slow = await world.join()
    await expect.poll(() => [busy.member.info.state, slow.member.info.state]).toEqual(['stable', 'stable'])
    slow.member.freeze()
    busy.events.length = 0
    const joins = world.count('JoinGroup')
    busy.member.subscribe(['t', 'later'])
    await expect.poll(() => joins.calls).toBe(1)
    return { ...world, busy, slow, joins }
  }

  test('commits go through, and the session outlives its timeout', async () => {
    const { busy, slow, joins, stored } = await parked({ sessionTimeoutMs: 3000 })
    await busy.offsets.commit(() => [at(5n)])
    expect(stored()).toEqual([5n])
    const since = performance.now()
    await expect.poll(() => busy.member.info.lastHeartbeatAt).toBeGreaterThan(since + 3000)
    expect(joins.calls).toBe(1)
    await slow.member.leave()
    await expect.poll(() => busy.held.size).toBe(2)
    expect(busy.events).toEqual([])
  })

  test('leaving takes effect at once', async () => {
    const { broker, busy, slow } = await parked()
    await busy.member.leave()
    expect(broker.describeGroup('g').members.map(({ memberId }) => memberId)).toEqual([slow.member.info.memberId])
  })
})

describe('a checkpoint that the broker refuses', () => {
  const ours = (partition: number, metadata: string) => at(5n, partition, { metadata, checkpoint: true })
  async function refusing(kafkaCode: number) {
    const { broker, connect } = await setUp()
    broker.intercept('OffsetCommit', async (call) => {
      const [topic] = call.request.topics
      const refused = topic.partitions.filter(({ committedMetadata }) => committedMetadata === 'long')
      topic.partitions = topic.partitions.filter((each) => !refused.includes(each))
      const [answer] = (await call.next()).topics
      answer.partitions.push(...refused.map(({ partitionIndex }) => ({ partitionIndex, errorCode: kafkaCode })))
    })
    return { broker, ...(await connect()) }
  }

  test.each([12, 28, -1])('with the code %i is left out, and its offset is stored', async (kafkaCode) => {
    const { offsets } = await refusing(kafkaCode)
    const stored = await offsets.commit(() => [ours(0, 'long'), ours(1, 'short')])
    expect(stored.toSorted((a, b) => a.partition - b.partition)).toEqual([at(5n), ours(1, 'short')])
    expect(await offsets.fetch()).toEqual(
      expect.arrayContaining([at(5n, 0, { metadata: '' }), at(5n, 1, { metadata: 'short' })]),
    )
  })

  test("is no reason to drop the application's metadata", async () => {
    const { offsets } = await refusing(12)
    const commit = offsets.commit(() => [at(5n, 0, { metadata: 'long' }), ours(1, 'long')])
    await expect(commit).rejects.toMatchObject({ kafkaCode: 'OFFSET_METADATA_TOO_LARGE', partition: 0 })
    expect(await offsets.fetch()).toMatchObject([at(5n, 1)])
  })
})

test('offsets are asked for as stable, unless the caller can do without', async () => {
  const { broker, connect } = await setUp()
  const asked: boolean[] = []
  broker.intercept('OffsetFetch', ({ request }) => void asked.push(request.requireStable))
  const { offsets } = await connect()
  await offsets.fetch()
  await offsets.fetch(undefined, { requireStable: false })
  expect(asked).toEqual([true, false])
})

test('a first join outlasts heartbeats that the broker refuses for lack of a generation', async () => {
  const { broker, start, holdAnswer, count } = await setUp()
  const beats = count('Heartbeat')
  const restore = broker.intercept('Heartbeat', (call) => call.fail('INVALID_REQUEST'))
  const joins = count('JoinGroup')
  const join = holdAnswer('JoinGroup')
  const { held } = await start()
  await expect.poll(() => beats.calls).toBeGreaterThan(3)
  expect(joins.calls).toBe(1)
  restore()
  join.release()
  await expect.poll(() => held.size).toBe(2)
})

test('a join may take longer than the request timeout', async () => {
  const { start, holdAnswer, count } = await setUp()
  const syncs = count('SyncGroup')
  const sync = holdAnswer('SyncGroup')
  const { member, held } = await start({}, { requestTimeoutMs: 1500 })
  await sync.arrived
  const since = performance.now()
  await expect.poll(() => member.info.lastHeartbeatAt).toBeGreaterThan(since + 2000)
  sync.release()
  await expect.poll(() => held.size).toBe(2)
  expect(syncs.calls).toBe(1)
})

test('a commit between Join and Sync is stored in the new generation, also once closing has begun', async () => {
  const { join, holdAnswer, count, stored } = await setUp()
  const { member, offsets, events } = await join()
  const answer = holdAnswer('JoinGroup')
  const commits = count('OffsetCommit')
  member.subscribe(['t', 'later'])
  await answer.arrived
  member.freeze()
  const commit = offsets.commit(() => [at(7n)])
  await expect.poll(() => member.commitGate).toBe('wait')
  answer.release()
  await expect(commit).resolves.toEqual([at(7n)])
  expect([stored(), commits.calls, events, member.info.generation]).toEqual([[7n], 2, [], 2])
})

test('a member that closes just as it is given an id leaves under it', async () => {
  const { start, holdAnswer, count } = await setUp()
  const answer = holdAnswer('JoinGroup')
  const leaves = count('LeaveGroup')
  const { member } = await start()
  await answer.arrived
  const leaving = member.leave()
  answer.release()
  await leaving
  expect(leaves.calls).toBe(1)
})

test('a static member is refused by a broker that would drop its instance id', async () => {
  const { start } = await setUp({ maxVersions: { JoinGroup: 4 } })
  const { failure } = await start({ instanceId: 'one' })
  expect(await failure).toMatchObject({ code: 'UNSUPPORTED_VERSION', message: expect.stringContaining('instanceId') })
})

test('a broker without DescribeGroups can be joined', async () => {
  const { start } = await setUp({ maxVersions: { DescribeGroups: -1 } })
  const { held } = await start()
  await expect.poll(() => held.size).toBe(2)
})

test.each(['lacks', 'refuses'])('a broker that %s KIP-848 is named as the cause', async (how) => {
  const { broker, start } = await setUp(how === 'lacks' ? { maxVersions: { ConsumerGroupHeartbeat: -1 } } : {})
  broker.intercept('ConsumerGroupHeartbeat', (call) => call.fail('UNSUPPORTED_VERSION'))
  const { failure } = await start({ protocol: 'consumer' })
  expect(await failure).toMatchObject({
    code: 'UNSUPPORTED_VERSION',
    message: expect.stringContaining("groupProtocol: 'classic'"),
  })
})

describe.each(['classic', 'consumer'])('%s', (protocol) => {
  test('a revoke can commit', async () => {
    const { join, stored } = await setUp()
    const first = await join({ protocol })
    first.hooks.revoke = async () => {
      await first.offsets.commit(() => [at(1n, 0), at(2n, 1)])
    }
    await join({ protocol })
    expect(stored()).toEqual([1n, 2n])
  })

  test('follows its coordinator and keeps its partitions', async () => {
    const { broker, join, stored } = await setUp()
    const { member, offsets, events } = await join({ protocol })
    broker.moveCoordinator('g')
    const since = performance.now()
    await offsets.commit(() => [at(3n)])
    await expect.poll(() => member.info.lastHeartbeatAt).toBeGreaterThan(since)
    expect([stored(), events]).toEqual([[3n], []])
  })

  test('a commit from an expelled member is dropped, not carried into its next membership', async () => {
    const { broker, join, stored } = await setUp()
    const { member, offsets, held, events } = await join({ protocol })
    broker.expireMember('g', member.info.memberId)
    await expect(offsets.commit(() => (events.includes('fenced') ? [] : [at(9n)]))).resolves.toEqual([])
    await expect.poll(() => held.size).toBe(2)
    expect([stored(), events]).toEqual([[], ['fenced', 'lose']])
  })

  test('checkSession fences before any timer has fired', async () => {
    const { join } = await setUp()
    const { member, events } = await join({ protocol })
    expect(member.checkSession(performance.now())).toBe(true)
    expect(member.checkSession(performance.now() + 30_000)).toBe(false)
    expect(events[0]).toBe('fenced')
  })

  test('is described without joining', async () => {
    const { join, connect } = await setUp()
    const { cluster, coordinator } = await connect()
    expect(await describeGroup(coordinator, 'g', cluster.signal)).toMatchObject({ state: 'Dead', members: [] })
    const { member } = await join({ protocol, instanceId: 'one' })
    const assignment = [0, 1].map((partition) => ({ topic: 't', partition }))
    expect(await describeGroup(coordinator, 'g', cluster.signal)).toMatchObject({
      state: 'Stable',
      members: [{ memberId: member.info.memberId, instanceId: 'one', topics: ['t'], assignment }],
    })
  })
})

describe('offsets', () => {
  test.each([2, 7, 8, 10])('are stored and read back with version %i', async (version) => {
    const { connect } = await setUp({ maxVersions: { OffsetCommit: version, OffsetFetch: version } })
    const { cluster, offsets } = await connect()
    const topicId = cluster.metadata.topic('t')!.id
    await offsets.commit(() => [at(2n ** 60n, 1, { metadata: 'note', topicId })])
    const expected = [at(2n ** 60n, 1, { metadata: 'note' })]
    expect(await offsets.fetch([at(0n, 0), at(0n, 1)])).toEqual(expected)
    expect(await offsets.fetch()).toEqual(expected)
  })

  test.each(['NOT_COORDINATOR', 'COORDINATOR_LOAD_IN_PROGRESS', 'UNKNOWN_TOPIC_OR_PARTITION'])(
    'commits keep their order through %s, and each attempt collects anew',
    async (code) => {
      const { broker, connect, stored } = await setUp()
      const { offsets } = await connect()
      broker.intercept('OffsetCommit', (call) => call.fail(code), { times: 2 })
      let collected = 0n
      const results = await Promise.all([offsets.commit(() => [at(++collected)]), offsets.commit(() => [at(0n)])])
      expect([results, stored()]).toEqual([[[at(3n)], [at(0n)]], [0n]])
    },
  )

  test.each(['UNSTABLE_OFFSET_COMMIT', 'NOT_COORDINATOR'])('%s is never read as "no commit"', async (code) => {
    const { broker, connect } = await setUp()
    const { offsets } = await connect()
    await offsets.commit(() => [at(4n)])
    broker.intercept('OffsetFetch', (call) => call.fail(code), { times: 2 })
    expect(await offsets.fetch([at(0n)])).toMatchObject([at(4n)])
  })

  test.each(['deleted', 'recreated'])('of a %s topic are left out', async (fate) => {
    const { broker, connect, stored } = await setUp()
    const { cluster, offsets } = await connect()
    const topicId = cluster.metadata.topic('t')!.id
    broker.deleteTopic('t')
    if (fate === 'recreated') broker.createTopic('t')
    await expect(offsets.commit(() => [at(8n, 0, { topicId })])).resolves.toEqual([])
    expect(stored()).toEqual([])
  })

  test('cannot be committed from outside a group that has members', async () => {
    const { join, connect } = await setUp()
    await join()
    const { offsets } = await connect()
    await expect(offsets.commit(() => [at(1n)])).rejects.toMatchObject({
      code: 'COMMIT_FAILED',
      message: expect.stringContaining('running members'),
    })
  })

  test('an abort ends a commit, and names what held it up', async () => {
    const { broker, connect } = await setUp()
    const { offsets } = await connect()
    const controller = new AbortController()
    let attempts = 0
    broker.intercept('OffsetCommit', (call) => {
      if (++attempts === 2) controller.abort()
      return call.fail('COORDINATOR_LOAD_IN_PROGRESS')
    })
    const failure = { code: 'COMMIT_FAILED', kafkaCode: 'COORDINATOR_LOAD_IN_PROGRESS' }
    await expect(offsets.commit(() => [at(1n)], controller.signal)).rejects.toMatchObject(failure)
  })
})
