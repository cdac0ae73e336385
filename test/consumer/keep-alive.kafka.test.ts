import { expect } from 'vitest'
import { numbered, test } from '../fetch/harness.ts'
import { describeJvm, waitFor } from '../support/index.ts'
import { startKafka } from '../support/kafka/index.ts'

describeJvm('a broker that keeps commits for a minute', () => {
  test('expires none of a job that runs again and again, or of a consumer that runs', { timeout: 240_000 }, async ({
    scope,
  }) => {
    const properties = { 'offsets.retention.minutes': 1, 'offsets.retention.check.interval.ms': 1000 }
    const kafka = await startKafka({ version: '4.4.0', properties })
    scope.defer(() => kafka.stop())
    await kafka.createTopic('t')
    await kafka.produce('t', numbered(0, 5))
    const partitions = [{ topic: 't', partition: 0 }]
    const jobs = [
      { groupId: 'member', groupProtocol: 'consumer' as const },
      { groupId: 'direct', partitions },
    ]
    const runJobs = async () =>
      (await Promise.all(jobs.map((job) => scope.read(kafka, { ...job, until: 'end' }).finished()))).map(
        (job) => job.records.length,
      )
    expect(await runJobs()).toEqual([5, 5])
    const running = await scope
      .read(kafka, { groupId: 'manual', partitions, autoCommit: false, fetch: { maxWaitMs: 1000 } })
      .received(5)
    await running.consumer.commit()
    // Nobody repeats this one. It is the newest, so when it has gone, the others would have too.
    await scope.read(kafka, { groupId: 'control', partitions, until: 'end' }).finished()

    const hasCommit = async (groupId: string) => (await kafka.groupOffsets(groupId)).length > 0
    await waitFor(() => hasCommit('control'))
    while (await hasCommit('control')) {
      expect(await runJobs()).toEqual([0, 0])
      await running.fetches(10)
    }
    expect([await runJobs(), await hasCommit('manual')]).toEqual([[0, 0], true])
  })
})
