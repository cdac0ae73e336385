// Each behaviour that the demo shows, as the brokers' own records confirm it.
import { describe, expect, onTestFinished, test } from 'vitest'
import { CUSTOMERS, historiesOf, ordersOf, PARTITIONS, perfectHistories } from '../../demo/orders.ts'
import { Team } from '../../demo/team.ts'
import { spawnNode, unique } from '../support/index.ts'
import { describeBoth } from './backends.ts'

describeBoth('a group', (backend) => {
  describe.each(backend.groupProtocols)('under the %s protocol', (groupProtocol) => {
    async function setUp() {
      const [topic, groupId] = [unique('orders'), unique('group')]
      await backend.createTopic(topic, { partitions: PARTITIONS })
      let rounds = 0
      const produce = () => backend.produce(topic, ordersOf(++rounds))
      function start(names: string, options = {}) {
        const team = new Team({ brokers: backend.brokers, topic, groupId, groupProtocol, ...options })
        onTestFinished(() => team.close())
        for (const name of names) team.join(name)
        return team
      }
      /** The coordinator agrees on the shares, and a new round reaches just the owners. */
      async function expectShares(team: Team, sizes: number[]) {
        await team.sharing(sizes)
        const { members } = await backend.describeGroup(groupId)
        const told = members.map(({ clientId, assignment }) => {
          return [clientId, assignment.map(({ partition }) => partition).sort((a, b) => a - b)] as const
        })
        expect(new Map(told)).toEqual(team.shares)
        await produce()
        await team.received(rounds * CUSTOMERS.length)
        const latest = team.deliveries.filter(({ value }) => value === String(rounds))
        for (const [name, owned] of team.shares) {
          const read = latest.filter(({ member }) => member === name).map(({ partition }) => partition)
          expect(new Set(read)).toEqual(new Set(owned))
        }
      }
      /** Runs a lone member until it has had `count` rounds. */
      async function run(count: number, options = {}) {
        const team = start('A', options)
        await team.received(count * CUSTOMERS.length)
        await team.close()
        return historiesOf(team.deliveries)
      }
      const committed = async () => (await backend.committed(groupId)).map(({ offset }) => offset)
      return { topic, produce, start, expectShares, run, committed }
    }

    test('one member gets all six partitions, and a second and third split them', async () => {
      const { start, expectShares } = await setUp()
      const team = start('A')
      await expectShares(team, [6])
      team.join('B')
      await expectShares(team, [3, 3])
      team.join('C')
      await expectShares(team, [2, 2, 2])
    })

    test('when one stops, the rest take over and keep what they had', async () => {
      const { start, expectShares } = await setUp()
      const team = start('ABC')
      await expectShares(team, [2, 2, 2])
      const before = team.shares
      await team.leave('A')
      await expectShares(team, [3, 3])
      for (const [name, owned] of team.shares) expect(owned).toEqual(expect.arrayContaining(before.get(name)!))
    })

    test('a seventh member idles until another stops', async () => {
      const { start, expectShares } = await setUp()
      const team = start('ABCDEFG')
      await expectShares(team, [1, 1, 1, 1, 1, 1, 0])
      await team.leave([...team.shares].find(([, owned]) => owned.length > 0)![0])
      await expectShares(team, [1, 1, 1, 1, 1, 1])
    })

    test('a second group gets every record too', async () => {
      const { produce, run } = await setUp()
      const both = Promise.all([run(2), run(2, { groupId: unique('other') })])
      await produce()
      await produce()
      expect(await both).toEqual([perfectHistories(1, 2), perfectHistories(1, 2)])
    })

    test('each key stays in order, with nothing lost or repeated, while members come and go', async () => {
      const { topic, produce, start, committed } = await setUp()
      const team = start('A')
      let [rounds, producing] = [0, true]
      const producer = (async () => {
        for (; producing; rounds++) {
          await produce()
          await team.received((rounds + 1) * CUSTOMERS.length)
          await new Promise((resolve) => setTimeout(resolve, 5))
        }
      })()
      const changes = (async () => {
        await team.sharing([6])
        team.join('B')
        team.join('C')
        await team.sharing([2, 2, 2])
        await team.leave('A')
        await team.sharing([3, 3])
      })().finally(() => (producing = false))
      await Promise.all([producer, changes])
      await team.close()
      expect(historiesOf(team.deliveries)).toEqual(perfectHistories(1, rounds))
      expect(await committed()).toEqual(await backend.endOffsets(topic))
    })

    test('a restart without commits replays', async () => {
      const { produce, run, committed } = await setUp()
      await produce()
      expect(await run(1, { autoCommit: false })).toEqual(perfectHistories(1, 1))
      expect(await committed()).toEqual([])
      await produce()
      expect(await run(2, { autoCommit: false })).toEqual(perfectHistories(1, 2))
    })

    test('a restart with commits resumes', async () => {
      const { topic, produce, run, committed } = await setUp()
      await produce()
      expect(await run(1)).toEqual(perfectHistories(1, 1))
      expect(await committed()).toEqual(await backend.endOffsets(topic))
      await produce()
      expect(await run(1)).toEqual(perfectHistories(2, 2))
    })
  })

  test('the demo runs to its end, and exits by itself', async () => {
    const real = backend.kind === 'real Kafka'
    // With an empty PATH, the default demo can find neither Java nor Docker.
    const env = real ? { KAFKA_BROKERS: backend.brokers } : { PATH: '', JAVA_HOME: '' }
    const demo = spawnNode(new URL('../../demo/main.ts', import.meta.url), real ? ['--real'] : [], env)
    expect({ ...(await demo.exited), stderr: demo.stderr }).toEqual({ code: 0, signal: null, stderr: '' })
    expect(demo.lines[0]).toContain(real ? 'Apache Kafka' : 'test broker')
    expect(demo.lines).toContainEqual(expect.stringContaining('A  [ 0 1 2 3 4 5 ]'))
    expect(demo.lines.filter((line) => /^\d\. /.test(line))).toHaveLength(8)
  })
})
