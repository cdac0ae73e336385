import { Consumer } from 'odradek'
import { expect, onTestFinished, test } from 'vitest'
import { Coordinator } from '../../src/cluster/index.ts'
import { GroupOffsets } from '../../src/group/index.ts'
import { DeleteGroups, LeaveGroup } from '../../src/protocol/index.ts'
import { observed } from '../cluster/helpers.ts'
import { describeKafka, unique, waitFor } from '../support/index.ts'

describeKafka('commits that Kafka refuses', (kafka) => {
  async function setUp(partitions: number) {
    const topic = unique('refused')
    await kafka.createTopic(topic, { partitions })
    const { cluster, warnings } = observed({ brokers: kafka.brokers })
    cluster.metadata.watch(cluster, [topic])
    await cluster.connect()
    const coordinator = new Coordinator(cluster, topic)
    const commit = (more: object) =>
      offsets.commit(() => {
        return Array.from({ length: partitions }, (_, partition) => ({
          topic,
          partition,
          offset: 5n,
          leaderEpoch: -1,
          ...more,
        }))
      })
    const offsets = new GroupOffsets(cluster, coordinator, topic)
    return { topic, coordinator, commit, warnings }
  }

  test('a checkpoint above the limit is left out, with one warning', async () => {
    const { topic, commit, warnings } = await setUp(1)
    await commit({ metadata: 'x'.repeat(5000), checkpoint: true })
    expect(await kafka.groupOffsets(topic)).toMatchObject([{ offset: 5n, metadata: '' }])
    expect(warnings).toMatchObject([{ kafkaCode: 'OFFSET_METADATA_TOO_LARGE' }])
  })

  test('a commit too large for the offsets topic is a failed commit, or is stored without its checkpoints', async () => {
    const { topic, commit } = await setUp(270)
    const metadata = 'x'.repeat(4000)
    const { code, kafkaCode } = await commit({ metadata }).catch((error) => error)
    // Before 4.0, the coordinator names the cause.
    expect(['COMMIT_FAILED UNKNOWN_SERVER_ERROR', 'BROKER_ERROR INVALID_COMMIT_OFFSET_SIZE']).toContain(
      `${code} ${kafkaCode}`,
    )
    await commit({ metadata, checkpoint: true })
    expect((await kafka.groupOffsets(topic)).map(({ offset }) => offset)).toEqual(Array(270).fill(5n))
    await kafka.deleteTopic(topic)
  })

  test('a member whose group was deleted between two heartbeats joins again', async () => {
    const { topic, coordinator } = await setUp(1)
    const timing = { heartbeatIntervalMs: 100_000, sessionTimeoutMs: 300_000, autoCommitIntervalMs: 200 }
    const consumer = new Consumer({
      brokers: kafka.brokers,
      groupId: topic,
      topics: [topic],
      ...timing,
      logger: { warn() {}, error() {} },
    })
    onTestFinished(() => consumer.close())
    let lost = 0
    consumer.on('lost', () => lost++)
    const running = consumer.run({ eachRecord() {} })
    await waitFor(() => consumer.assignment().length > 0)

    const [{ memberId }] = (await kafka.describeGroup(topic)).members
    await coordinator.send(LeaveGroup, (version) => ({
      groupId: topic,
      ...(version < 3 ? { memberId } : { members: [{ memberId }] }),
    }))
    expect((await coordinator.send(DeleteGroups, { groupsNames: [topic] })).results).toMatchObject([{ errorCode: 0 }])
    await kafka.produce(topic, [{ value: 'after' }])

    await Promise.race([running, waitFor(async () => (await kafka.groupOffsets(topic))[0]?.offset === 1n)])
    expect(lost).toBe(1)
  })
})
