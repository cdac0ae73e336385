import { Consumer } from 'odradek'
import { startCluster } from 'odradek/testing'
import { expect, onTestFinished, test, vi } from 'vitest'

async function warningsWhen(api, kafkaCode, groupProtocol, times) {
  vi.useFakeTimers()
  onTestFinished(() => void vi.useRealTimers())
  const kafka = await startCluster({ listen: false })
  kafka.createTopic('t')
  kafka.produce('t', [{ value: 'a' }])
  const restore = kafka.intercept(api, (call) => call.fail(kafkaCode), { times })
  const { brokers, socketFactory } = kafka
  const logger = { warn() {}, error() {} }
  const consumer = new Consumer({ brokers, socketFactory, logger, groupId: 'g', topics: ['t'], groupProtocol })
  const warnings: string[] = []
  consumer.on('warning', ({ message }) => warnings.push(message))
  const running = consumer.run({ eachRecord() {} })
  await vi.advanceTimersByTimeAsync(25_000)
  restore()
  await vi.advanceTimersByTimeAsync(10_000)
  expect(kafka.committed('g')).toMatchObject([{ offset: 1n }])
  consumer.stop()
  await vi.advanceTimersByTimeAsync(1000)
  await running
  await kafka.close()
  return warnings
}

test.each([
  ['SyncGroup', 'COORDINATOR_NOT_AVAILABLE', 'classic', /Cannot get an assignment.*min\.insync\.replicas/],
  ['ConsumerGroupHeartbeat', 'COORDINATOR_LOAD_IN_PROGRESS', 'consumer', /Cannot join.*Retrying/],
  ['OffsetFetch', 'UNSTABLE_OFFSET_COMMIT', 'classic', /Cannot read the offsets.*open transaction/],
  ['OffsetCommit', 'COORDINATOR_NOT_AVAILABLE', 'classic', /Cannot commit.*min\.insync\.replicas/],
])('%s that keeps getting %s is reported while it is retried', async (api, kafkaCode, protocol, message) => {
  expect(await warningsWhen(api, kafkaCode, protocol, undefined)).toEqual([expect.stringMatching(message)])
})

test('a few refusals are worth no warning', async () => {
  expect(await warningsWhen('JoinGroup', 'NOT_COORDINATOR', 'classic', 4)).toEqual([])
})
