// What a consumer costs its process when it has nothing to do, and what it leaves behind.
import { createHook } from 'node:async_hooks'
import { describe, expect, test } from 'vitest'
import { spawnNode } from '../support/spawn.ts'
import { collect, range, setUp, waitFor } from './support.ts'

const script = new URL('./guest.fixture.mjs', import.meta.url)
const DEFAULT_PACE = { heartbeatIntervalMs: undefined, metadataMaxAgeMs: undefined, fetch: undefined }

test('idle consumers neither spin nor chatter', async () => {
  const { member, reader, bare, count, cluster, add } = await setUp()
  cluster.createTopic('full')
  add(100, { topic: 'full' })
  const down = await setUp()
  const paused = reader({ ...DEFAULT_PACE, topics: 'full' })
  const [owner, spare] = range(0, 2).map(() => member({ ...DEFAULT_PACE, heartbeatIntervalMs: 200 }))
  const concurrent = reader(DEFAULT_PACE)
  const filling = bare({ ...DEFAULT_PACE, topics: 'full' })
  const missing = reader({ ...DEFAULT_PACE, topics: 'missing' })
  const cutOff = down.reader(DEFAULT_PACE)
  const all = [paused, owner, spare, concurrent, filling, missing, cutOff]
  paused.pause()
  const reads = [
    ...[paused, owner, spare, missing, cutOff].map((each) => collect(each)),
    concurrent.run({ ordering: 'key', concurrency: 100, eachRecord() {} }),
    collect(filling.batches({ minRecords: 1000, maxWaitMs: 600_000 })),
  ]
  await waitFor(() => all.every((each) => each === missing || each.health().ready))
  await down.cluster.stopBroker(1)

  // Timers and immediates are the only ways to wake without a reply. The brokers' own are counted too.
  let wakeUps = 0
  const hook = createHook({
    init: (_, type) => void (wakeUps += Number(type === 'Timeout' || type === 'Immediate')),
  }).enable()
  const requests = count('*')
  const startedAt = performance.now()
  const lastFetch = concurrent.stats().fetches + 3
  await waitFor(() => concurrent.stats().fetches >= lastFetch).finally(() => hook.disable())
  const seconds = (performance.now() - startedAt) / 1000
  await Promise.all([...all.map((each) => each.close()), ...reads])
  // The wait above polls 40 times a second. One spinning consumer would add about a thousand.
  expect(wakeUps / seconds).toBeLessThan(400)
  expect(requests.calls / seconds).toBeLessThan(50)
})

test('heap and listeners stay flat over thousands of empty fetches, polls and commits', async () => {
  const { cluster } = await setUp()
  const child = spawnNode(script, ['idle', cluster.brokers], { NODE_OPTIONS: '--expose-gc' })
  const { bytesPerFetch, listeners } = JSON.parse(await child.waitForLine('bytesPerFetch'))
  expect([await child.exited, child.stderr, listeners]).toEqual([{ code: 0, signal: null }, '', 1])
  // A leaked promise with its reaction takes well over this.
  expect(bytesPerFetch).toBeLessThan(100)
})

describe('a process exits unaided after close()', () => {
  const stalls = { startup: 'Metadata', join: 'JoinGroup', 'stalled fetch': 'Fetch' }
  test.each(['startup', 'join', 'stalled fetch', 'handler', 'retry delay', 'outage', 'paused fill'])(
    'during %s',
    async (state) => {
      const { cluster } = await setUp({ records: 3 })
      const child = spawnNode(script, [state, cluster.brokers])
      if (state in stalls) {
        await new Promise((resolve) => cluster.intercept(stalls[state], (call) => (resolve(0), call.drop())))
      } else await child.waitForLine('handling')
      if (state === 'outage') {
        await cluster.stopBroker(1)
        await child.waitForLine('request failed')
      }
      child.child.stdin?.end()
      expect([await child.exited, child.lines.at(-1), child.stderr]).toEqual([{ code: 0, signal: null }, 'closed', ''])
    },
  )
})
