import { expect, onTestFinished, test, vi } from 'vitest'
import { collect, P0, P1, setUp, take, waitFor } from './support.ts'

/** The offsets and metadata of each commit that reaches the broker from now on. */
function watchCommits(cluster) {
  const seen: string[] = []
  cluster.intercept('OffsetCommit', ({ request }) => {
    for (const { partitions } of request.topics) {
      for (const each of partitions)
        seen.push(`${each.partitionIndex}@${each.committedOffset} ${each.committedMetadata}`.trim())
    }
  })
  return seen
}

test.each([
  ['KIP-848', { topics: 'orders', groupProtocol: 'consumer' }],
  ['partitions', { partitions: [P0, P1] }],
  ['partitions with autoCommit off', { partitions: [P0, P1], autoCommit: false }],
] as const)('every run of a job repeats the commits of idle partitions, metadata included (%s)', async (_, options) => {
  const { cluster, bare } = await setUp({ partitions: 2, records: 5 })
  cluster.setCommitted('billing', [
    { ...P0, offset: 5n },
    { ...P1, offset: 5n, metadata: 'mine' },
  ])
  const seen = watchCommits(cluster)
  expect(await collect(bare({ groupId: 'billing', until: 'end', ...options }))).toEqual([])
  expect(seen.sort()).toEqual(['0@5', '1@5 mine'])
})

test('a consumer that never commits by itself keeps its commit alive, and brings it back', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'], shouldAdvanceTime: true })
  onTestFinished(() => void vi.useRealTimers())
  const { cluster, bare, committed } = await setUp({ records: 5 })
  const consumer = bare({ groupId: 'billing', partitions: [P0], autoCommit: false })
  await consumer.commit((await take(consumer, 5))[2])
  expect(await consumer.poll(0)).toEqual([])
  cluster.expireCommits('billing')
  expect(committed()).toEqual([])
  await waitFor(async () => (await vi.advanceTimersByTimeAsync(1000), committed().length > 0))
  expect(committed()).toEqual([3])
  await consumer.close()
})
