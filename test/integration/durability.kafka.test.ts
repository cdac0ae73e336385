// A slow handler behind a deep prefetched backlog: where committing what was fetched loses records.
import { setTimeout } from 'node:timers/promises'
import { expect } from 'vitest'
import { range, test } from '../fetch/harness.ts'
import { describeKafka, spawnNode, unique, waitFor } from '../support/index.ts'

const SLOW = { timeout: 180_000 }
const PARTITIONS = 4
const EACH = 500
const VALUE_BYTES = 200
const ALL = range(0, PARTITIONS).flatMap((partition) => range(0, EACH).map((offset) => `${partition} ${offset}`))
const placeOf = ({ partition, offset }) => `${partition} ${offset}`

describeKafka('durability', (kafka) => {
  const protocols = kafka.version === '2.1.1' ? (['classic'] as const) : (['classic', 'consumer'] as const)

  /** Runs the scenario in a group of its own for each protocol and way to read, and then asks Apache's tool for their lag. */
  async function inEveryGroup(scenario: (options, ordering?: 'partition' | 'key') => Promise<void>) {
    const topic = unique('backlog')
    await kafka.createTopic(topic, { partitions: PARTITIONS })
    await kafka.fill(topic, { count: PARTITIONS * EACH, valueBytes: VALUE_BYTES, keys: 40 })
    const groups = await Promise.all(
      protocols.flatMap((groupProtocol) =>
        ([undefined, 'partition', 'key'] as const).map(async (ordering) => {
          const groupId = unique(`${groupProtocol}-${ordering ?? 'loop'}`)
          await scenario({ topics: [topic], groupId, groupProtocol }, ordering)
          return groupId
        }),
      ),
    )
    const args = ['--describe', '--timeout', '60000', ...groups.flatMap((group) => ['--group', group])]
    const lines = (await kafka.tool('consumer.group.ConsumerGroupCommand', args)).split('\n')
    const figures = lines.filter((line) => line.includes(topic)).map((line) => line.split(/\s+/).slice(3, 6).join())
    // The current offset, the end offset and the lag.
    expect(figures).toEqual(Array(groups.length * PARTITIONS).fill(`${EACH},${EACH},0`))
  }

  test('a member killed with SIGKILL loses nothing', SLOW, ({ scope }) =>
    inEveryGroup(async (options, ordering) => {
      const stuckAt = 150
      const settings = JSON.stringify({ brokers: kafka.brokers, ...options, ordering, stuckAt })
      const victim = spawnNode(new URL('../fetch/slow-member.ts', import.meta.url), [settings])
      const printed = (word: string) =>
        victim.lines.filter((line) => line.startsWith(word)).map((line) => line.slice(word.length + 1))
      const farAhead = () => printed('commit').some((fetchedBytes) => Number(fetchedBytes) > 1000 * VALUE_BYTES)
      await waitFor(
        () => printed('done').length >= stuckAt && farAhead(),
        () => `progress. ${victim.stderr}`,
        90_000,
      )
      victim.child.kill('SIGKILL')
      expect(await victim.exited).toMatchObject({ signal: 'SIGKILL' })

      const heir = await scope.read(kafka, { ...options, until: 'end' }).finished()
      expect(new Set([...printed('done'), ...heir.records.map(placeOf)])).toEqual(new Set(ALL))
      // Commits did count: the heir did not simply start over.
      expect(heir.records.length).toBeLessThan(ALL.length)
    }),
  )

  test('a clean handover loses and duplicates nothing, and keeps each key in order', SLOW, ({ scope }) =>
    inEveryGroup(async (options, ordering) => {
      const done: { partition: number; offset: bigint; key: string }[] = []
      let delayMs = 100
      const handle = async ({ partition, offset, key }) => {
        if (delayMs > 0) await setTimeout(Number(offset % 3n) * delayMs)
        done.push({ partition, offset, key: String(key) })
      }
      const join = () => scope.read(kafka, options, handle, ordering && { ordering, concurrency: 4 })
      const first = await join().received(3)
      await first.until(() => first.consumer.stats().bufferedBytes > 500 * VALUE_BYTES)
      const second = await join().received(3)
      await first.consumer.close()
      await second.until(() => second.consumer.assignment().length === PARTITIONS)
      delayMs = 0
      await second.until(() => done.length >= ALL.length)
      await second.consumer.close()

      expect(done.map(placeOf).sort()).toEqual(ALL.toSorted())
      const latest = new Map<string, bigint>()
      for (const { key, offset } of done) {
        expect(offset).toBeGreaterThan(latest.get(key) ?? -1n)
        latest.set(key, offset)
      }
    }),
  )
})
