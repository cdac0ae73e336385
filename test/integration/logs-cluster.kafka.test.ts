// Three real brokers, started once. The tests run in order, and the last ones stop brokers.
import { open, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, vi } from 'vitest'
import { KiB, type Reading, range, test } from '../fetch/harness.ts'
import { describeJvm, waitFor } from '../support/index.ts'
import { freePort, type LocalKafka, startKafka } from '../support/kafka/index.ts'

const SLOW = { timeout: 240_000 }

/** Each broker that has sent records, once for each run of responses. */
function servers({ consumer }: Reading): number[] {
  const nodeIds: number[] = []
  consumer.on('fetch', ({ nodeId, bytes }) => bytes > 0 && nodeIds.at(-1) !== nodeId && nodeIds.push(nodeId))
  return nodeIds
}

describeJvm('three brokers', () => {
  let kafka: LocalKafka
  beforeAll(async () => {
    kafka = await startKafka({ nodes: 3, properties: { 'auto.create.topics.enable': true, 'quota.window.num': 2 } })
  }, SLOW.timeout)
  afterAll(() => kafka?.stop())

  describe.concurrent('that all run', () => {
    test('a follower in our rack serves the records', SLOW, async ({ scope }) => {
      await kafka.createTopic('racks', { replicaAssignment: [[1, 2, 3]] })
      const reading = scope.open(kafka, { topics: ['racks'], rack: 'rack-3' })
      const nodeIds = servers(reading)
      reading.start()
      let count = 0
      // The leader names only a follower that is in sync, which on a busy machine may take a while.
      await reading.until(async () => {
        await kafka.fill('racks', { first: count, count: 10 })
        await reading.received((count += 10))
        return nodeIds.at(-1) === 3
      })
      expect(reading.numbers()).toEqual(range(0, count))
    })

    test('a quota slows the read and does not fail it', SLOW, async ({ scope }) => {
      const quota = [
        '--entity-type',
        'clients',
        '--entity-name',
        'limited',
        '--add-config',
        `consumer_byte_rate=${200 * KiB}`,
      ]
      await kafka.tool('ConfigCommand', ['--alter', ...quota])
      await kafka.createTopic('quota', { replicaAssignment: [[3]], config: { 'min.insync.replicas': 1 } })
      await kafka.fill('quota', { count: 800, valueBytes: KiB, recordsPerBatch: 20 })
      // With a backlog, only a throttled response is empty. The quota may take a moment to reach the broker.
      await waitFor(async () => {
        const reading = scope.open(kafka, { topics: ['quota'], clientId: 'limited', until: 'end' })
        let empty = 0
        reading.consumer.on('fetch', ({ bytes }) => bytes === 0 && empty++)
        await reading.start().finished()
        expect([reading.numbers(), reading.warnings]).toEqual([range(0, 800), []])
        expect(empty).toBeLessThan(50)
        return empty > 0
      })
    })

    test('a missing topic is never created, though the broker would', SLOW, async ({ scope }) => {
      const waiting = (['classic', 'consumer'] as const).map((groupProtocol) => {
        return scope.read(kafka, {
          topics: ['typo'],
          groupId: groupProtocol,
          groupProtocol,
          deadLetterTopic: 'typo.dead',
        })
      })
      for (const reading of waiting)
        await reading.until(() => reading.consumer.health().reason === 'waiting for topic typo')
      const error = await scope.read(kafka, { topics: ['typo'], until: 'end' }).failure()
      expect(error).toMatchObject({ code: 'TOPIC_NOT_FOUND', topic: 'typo' })
      // Creating them fails if they exist.
      for (const topic of ['typo.dead', 'typo']) await kafka.createTopic(topic)
      await kafka.fill('typo', { count: 3 })
      for (const reading of waiting) expect((await reading.received(3)).numbers()).toEqual([0, 1, 2])
    })

    test(
      'a byte flipped in the log stops the group in front of it, until the advice is followed',
      SLOW,
      async ({ scope }) => {
        const topic = 'damaged'
        await kafka.createTopic(topic, { replicaAssignment: [[3]], config: { 'min.insync.replicas': 1 } })
        await kafka.fill(topic, { count: 50, valueBytes: 100, recordsPerBatch: 10 })
        const file = await open(join(kafka.nodes[2].dataDir, `${topic}-0`, `${'0'.repeat(20)}.log`), 'r+')
        const log = await file.readFile()
        const at = log.length >> 1
        await file.write(Buffer.from([log[at] ^ 1]), 0, 1, at)
        await file.close()

        const options = { topics: [topic], groupId: topic, until: 'end' } as const
        let message = ''
        for (const good of [range(0, 20), []]) {
          const reading = scope.read(kafka, options)
          const error = await reading.failure()
          expect(error).toMatchObject({ code: 'CORRUPT_BATCH', topic, partition: 0, offset: 20n })
          expect([reading.numbers(), await kafka.groupOffsets(topic)]).toMatchObject([good, [{ offset: 20n }]])
          message = error.message
        }
        const [, target] = /--reset-offsets\) to offset (\d+)/.exec(message)!
        const reset = ['--group', topic, '--topic', `${topic}:0`, '--reset-offsets', '--to-offset', target, '--execute']
        expect((await kafka.describeGroup(topic)).members).toEqual([])
        // The tool exits with 0 even when it fails.
        const output = await kafka.tool('consumer.group.ConsumerGroupCommand', [...reset, '--timeout', '60000'])
        expect(output).toMatch(/damaged\s+0\s+30/)
        expect((await scope.read(kafka, options).finished()).numbers()).toEqual(range(30, 50))
      },
    )
  })

  // On its own, since one partition holds every group.
  test('leaders and the coordinator move, and nothing is lost or repeated', SLOW, async ({ scope }) => {
    await kafka.createTopic('moves', { replicaAssignment: [[1, 2, 3]] })
    const reading = scope.open(kafka, { partitions: [{ topic: 'moves', partition: 0 }], groupId: 'moves' })
    const nodeIds = servers(reading)
    reading.start()
    for (const [round, nodeId] of [1, 2, 3].entries()) {
      await kafka.moveLeader('moves', 0, nodeId)
      await kafka.moveCoordinator('moves', nodeId)
      await kafka.fill('moves', { first: round * 100, count: 100 })
      await reading.received(round * 100 + 100)
      await reading.consumer.commit()
    }
    expect([reading.numbers(), reading.gaps]).toEqual([range(0, 300), []])
    expect(new Set(nodeIds)).toEqual(new Set([1, 2, 3]))
    expect(await kafka.groupOffsets('moves')).toMatchObject([{ offset: 300n }])
  })

  test('a follower that still answers, but has dropped out of sync, is left', SLOW, async ({ scope }) => {
    const topic = 'lagging'
    const config = { 'min.insync.replicas': 1, 'leader.replication.throttled.replicas': '*' }
    await kafka.createTopic(topic, { replicaAssignment: [[1, 3]], config })
    const throttle = [
      '--entity-type',
      'brokers',
      '--entity-name',
      '1',
      '--add-config',
      'leader.replication.throttled.rate=1',
    ]
    await kafka.tool('ConfigCommand', ['--alter', ...throttle])
    const reading = scope.open(kafka, { topics: [topic], rack: 'rack-3' })
    const nodeIds = servers(reading)
    reading.start()
    let count = 0
    await reading.until(async () => {
      await kafka.fill(topic, { first: count, count: 10 })
      await reading.received((count += 10))
      return nodeIds.at(-1) === 3
    })
    // Once it is out of sync, the throttle keeps it so.
    kafka.nodes[2].freeze()
    try {
      await kafka.fill(topic, { first: count, count: 3000, valueBytes: KiB })
    } finally {
      kafka.nodes[2].thaw()
    }
    const now = performance.now.bind(performance)
    let skippedMs = 0
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + skippedMs)
    scope.defer(() => clock.mockRestore())
    await reading.fetches(5)
    skippedMs = 31_000
    expect((await reading.received(count + 3000)).numbers()).toEqual(range(0, count + 3000))
    expect(nodeIds.at(-1)).toBe(1)
  })

  test('an unclean election cuts the log, and its new leader is back on another port', SLOW, async ({ scope }) => {
    const topic = 'unclean'
    const [first, second] = kafka.nodes
    await kafka.createTopic(topic, { replicaAssignment: [[1, 2]], config: { 'min.insync.replicas': 1 } })
    const isr = async () => (await kafka.describeTopic(topic)).partitions[0].isr
    await kafka.fill(topic, { count: 5 })
    // The third hears of the cut only once the log has grown past its position again.
    const readers = (['resume', 'fail', 'resume'] as const).map((onOutOfRange) =>
      scope.read(kafka, { topics: [topic], onOutOfRange }),
    )
    const [prompt, strict, late] = readers
    await second.stop()
    await waitFor(async () => (await isr()).length === 1)
    await kafka.fill(topic, { first: 5, count: 5 })
    for (const reading of readers) await reading.received(10)
    // These two have read nothing, so no batch has given them an epoch.
    const unread = [
      { from: 'latest', topics: [topic] } as const,
      { partitions: [{ topic, partition: 0, offset: 10n }] },
    ].map((options) => scope.read(kafka, options))
    for (const reading of unread) await reading.fetches(2)
    for (const reading of [late, ...unread]) reading.consumer.pause()
    await first.kill()
    const settings = join(second.dataDir, '..', 'node-2.properties')
    await writeFile(settings, (await readFile(settings, 'utf8')).replace(`:${second.port}`, `:${await freePort()}`))
    await second.start()
    await kafka.electUnclean(topic, 0)
    await kafka.fill(topic, { first: 100, count: 20 })
    for (const reading of [late, ...unread]) reading.consumer.resume()

    for (const reading of unread) {
      await reading.until(() => reading.numbers().at(-1) === 119)
      expect(reading.numbers()).toEqual(range(100, 120))
      expect(reading.gaps).toEqual([{ topic, partition: 0, from: 10n, to: 5n, reason: 'truncated' }])
    }

    for (const reading of [prompt, late]) {
      expect((await reading.received(30)).numbers()).toEqual([...range(0, 10), ...range(100, 120)])
      expect(reading.gaps).toEqual([{ topic, partition: 0, from: 10n, to: 5n, reason: 'truncated' }])
    }
    expect(await strict.failure()).toMatchObject({ code: 'OFFSET_OUT_OF_RANGE', topic, partition: 0, offset: 10n })
  })
})
