import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { describeJvm, spawnNode, waitFor } from './index.ts'
import { startKafka } from './kafka/index.ts'
import { isRunning } from './kafka/lifetime.ts'

const SLOW = { timeout: 240_000 }

async function start(options) {
  const kafka = await startKafka(options)
  onTestFinished(kafka.stop)
  return kafka
}

describeJvm('Kafka in local JVMs', () => {
  test('three nodes move leaders and coordinators, and truncate after an unclean election', SLOW, async () => {
    const kafka = await start({ version: '4.4.0', nodes: 3 })
    const [first, second] = kafka.nodes
    const partition = async () => (await kafka.describeTopic('t')).partitions[0]
    await kafka.createTopic('t', { replicaAssignment: [[2, 1]], config: { 'min.insync.replicas': 1 } })
    await kafka.moveLeader('t', 0, 1)
    expect(await partition()).toMatchObject({ leader: 1, replicas: [1, 2] })
    await kafka.moveCoordinator('g', 3)
    expect((await kafka.describeTopic('__consumer_offsets')).partitions[0].leader).toBe(3)

    await kafka.fill('t', { count: 5 })
    await second.stop()
    await waitFor(async () => (await partition()).isr.length === 1)
    await kafka.fill('t', { count: 5 })
    await first.kill()
    await second.start()
    await kafka.electUnclean('t', 0)
    expect(await kafka.endOffsets('t')).toEqual([5n])
  })

  test('2.1.1 writes message formats 0 and 1', SLOW, async () => {
    const kafka = await start({ version: '2.1.1' })
    for (const [magic, format] of ['0.9.0', '0.10.0'].entries()) {
      await kafka.createTopic(`v${magic}`, { config: { 'message.format.version': format } })
      await kafka.produce(`v${magic}`, [{ value: 'a' }, { value: 'b' }], { compression: 'gzip', oneBatch: true })
      expect(readFileSync(join(kafka.nodes[0].dataDir, `v${magic}-0`, `${'0'.repeat(20)}.log`))[16]).toBe(magic)
      expect((await kafka.readWithJava(`v${magic}`)).map(({ value }) => String(value))).toEqual(['a', 'b'])
    }
  })

  test('a frozen broker and its data go when their owner is killed', SLOW, async () => {
    const owner = spawnNode(new URL('fixtures/frozen-broker.ts', import.meta.url))
    const { pid, dataDir } = JSON.parse(await owner.waitForLine('pid'))
    const remains = () => [isRunning(pid), existsSync(dataDir)]
    expect(remains()).toEqual([true, true])
    owner.child.kill('SIGKILL')
    await expect.poll(remains).toEqual([false, false])
  })
})
