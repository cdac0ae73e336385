// Checkpoints on real Kafka: through a kill, and between this build, the first release and other clients.
import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { Kafka as KafkaJs, logLevel } from 'kafkajs'
import { expect } from 'vitest'
import { range, test } from '../fetch/harness.ts'
import { describeKafka, describeUnless, spawnNode, unique, waitFor } from '../support/index.ts'
import { fail } from './support.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const FIRST_RELEASE = 'bb0abeb'
const RECORDS = 300
const HOLE = 40
const ascending = (numbers: number[]) => numbers.toSorted((a, b) => a - b)

/** The source of the first release, or undefined in a clone without history. */
function firstRelease(): string | undefined {
  const folder = join(ROOT, '.cache', FIRST_RELEASE)
  if (!existsSync(folder)) {
    mkdirSync(join(ROOT, '.cache'), { recursive: true })
    const draft = mkdtempSync(`${folder}.draft-`)
    try {
      const archive = execFileSync('git', ['archive', FIRST_RELEASE, 'src', 'package.json'], {
        cwd: ROOT,
        maxBuffer: 2 ** 26,
      })
      execFileSync('tar', ['-x', '-C', draft], { input: archive })
    } catch {
      return undefined
    }
    renameSync(draft, folder)
  }
  return join(folder, 'src/index.ts')
}

describeKafka('checkpoints', (kafka) => {
  async function setUp() {
    const [topic, groupId] = [unique('orders'), unique('billing')]
    await kafka.createTopic(topic)
    const add = (from: number) =>
      kafka.produce(
        topic,
        range(from, from + RECORDS).map((n) => ({ key: `k${n}`, value: String(n) })),
      )
    const commit = async () => (await kafka.groupOffsets(groupId))[0]
    return { topic, groupId, add, commit }
  }

  // Not concurrent: the child would be tied to whichever test began last, and be killed with it.
  test('under key ordering, a SIGKILL repeats only what was done since the last commit', async ({ scope }) => {
    const { topic, groupId, add, commit } = await setUp()
    await add(0)
    const settings = JSON.stringify({
      brokers: kafka.brokers,
      topics: [topic],
      groupId,
      ordering: 'key',
      stuckAt: HOLE,
      sessionTimeoutMs: 10_000,
    })
    const victim = spawnNode(new URL('../fetch/slow-member.ts', import.meta.url), [settings])
    const listsAll = async () => (await commit())?.metadata.includes(`r1.${RECORDS - HOLE - 1} `)
    await waitFor(listsAll, () => `a checkpoint. ${victim.lines.length} lines. ${victim.stderr}`, 50_000)
    victim.child.kill('SIGKILL')
    await victim.exited
    expect((await scope.read(kafka, { topics: [topic], groupId, until: 'end' }).finished()).offsets()).toEqual([HOLE])
  })

  /** Each reads `count` records from the group's commit, commits, and leaves. */
  const others = {
    async Java(topic: string, groupId: string, count: number) {
      const args = ['--topic', topic, '--group', groupId, '--max-messages', String(count)]
      return (await kafka.tool('consumer.ConsoleConsumer', args)).match(/^\d+$/gm).map(Number)
    },
    async kafkajs(topic: string, groupId: string, count: number) {
      const client = new KafkaJs({ brokers: kafka.brokers.split(','), logLevel: logLevel.NOTHING })
      const consumer = client.consumer({ groupId, maxWaitTimeInMs: 100 })
      const seen: number[] = []
      try {
        await consumer.subscribe({ topic })
        await consumer.run({ eachMessage: async ({ message }) => void seen.push(Number(message.value)) })
        await waitFor(() => seen.length >= count)
      } finally {
        await consumer.disconnect()
      }
      return seen
    },
    async '0.1.0'(topic: string, groupId: string) {
      const { Consumer } = await import(firstRelease())
      const seen: number[] = []
      for await (const { value } of new Consumer({ brokers: kafka.brokers, topics: [topic], groupId, until: 'end' })) {
        seen.push(Number(value))
      }
      return seen
    },
  }

  function passes(name: keyof typeof others) {
    test.concurrent(`a group passes to ${name} and back, with nothing lost`, { timeout: 120_000 }, async ({
      scope,
    }) => {
      const { topic, groupId, add, commit } = await setUp()
      const options = { topics: [topic], groupId, from: 'latest' as const }
      const { consumer } = scope.open(kafka, options)
      await consumer.connect()
      await add(0)
      let done = 0
      await consumer.run({
        ordering: 'key',
        concurrency: 8,
        retry: { attempts: 100, backoffMs: 60_000 },
        eachRecord: ({ offset }) => (Number(offset) === HOLE ? fail() : ++done === RECORDS - 1 && consumer.stop()),
      })
      expect(await commit()).toMatchObject({
        offset: BigInt(HOLE),
        metadata: expect.stringMatching(/partitions=1 done=/),
      })

      // They cannot read the done list, so they repeat what it lists.
      expect(await others[name](topic, groupId, RECORDS - HOLE)).toEqual(range(HOLE, RECORDS))
      await add(RECORDS)
      const back = await scope.read(kafka, { ...options, until: 'end' }).finished()
      expect(ascending(back.numbers())).toEqual(range(RECORDS, 2 * RECORDS))
    })
  }
  if (kafka.version !== '2.1.1') passes('Java')
  passes('kafkajs')
  describeUnless(firstRelease() ? undefined : 'This clone lacks the history of the first release.', 'an upgrade', () =>
    passes('0.1.0'),
  )
})
