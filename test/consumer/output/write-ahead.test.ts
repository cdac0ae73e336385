import { expect, test } from 'vitest'
import { WriteAhead } from '../../../src/consumer/output/write-ahead.ts'
import { after, deferred, range, setUp, waitFor } from '../support.ts'

const MIB = 1024 * 1024

test.for([20_000, MIB, 1000 * MIB])('at %i bytes a second, commits come to take well under the timeout', (rate) => {
  const ahead = new WriteAhead(32 * MIB)
  const commitsAt = (rate: number) =>
    range(0, 12).map(() => {
      const durationMs = Math.min(10_000, (ahead.bytes / rate) * 1000)
      ahead.reached()
      ahead.committed(durationMs)
      return durationMs
    })
  commitsAt(Infinity)
  expect(ahead.bytes).toBe(32 * MIB)
  expect(Math.max(...commitsAt(rate).slice(3))).toBeLessThanOrEqual(2500)
})

test('under exactlyOnce, handlers do not fill the whole buffer before the brokers have shown their speed', async () => {
  const { cluster, member } = await setUp({ records: 1000 })
  cluster.createTopic('copies')
  const answer = deferred()
  cluster.intercept('Produce', () => answer.promise)
  const consumer = member({ until: 'end' })
  let calls = 0
  const value = Buffer.alloc(10_000)
  const running = consumer.run({
    exactlyOnce: true,
    eachRecord: (_, { send }) => (calls++, send({ topic: 'copies', value })),
  })
  await waitFor(() => calls > 100)
  await after(consumer, 'heartbeat', 2)
  expect(calls).toBeLessThan(200)
  answer.resolve()
  await running
  expect(cluster.read('copies')).toHaveLength(1000)
})
