import assert from 'node:assert/strict'
import { CUSTOMERS, historiesOf, ordersOf, PARTITIONS, perfectHistories } from './orders.ts'
import type { Stage } from './stage.ts'
import { Team, type TeamOptions } from './team.ts'

/** Tells the story, and throws as soon as any of it is untrue. */
export async function show(stage: Stage, groupProtocol: TeamOptions['groupProtocol']): Promise<void> {
  const { brokers, topic } = stage
  const teams: Team[] = []
  let scenes = 0
  let rounds = 0

  const scene = (title: string): void => console.log(`\n${++scenes}. ${title}`)
  const say = (line: string): void => console.log(`   ${line}`)
  const produceRound = (): Promise<unknown> => stage.produce(ordersOf(++rounds))

  function newTeam(name: string, autoCommit = true): Team {
    teams.push(new Team({ brokers, topic, groupId: `${topic}-${name}`, groupProtocol, autoCommit }))
    return teams.at(-1)!
  }

  /** One round arrives during the rebalance and one after it. The table shows who got the second. */
  async function settle(team: Team, sizes: number[]): Promise<void> {
    await produceRound()
    await team.sharing(sizes)
    await team.received(rounds * CUSTOMERS.length)
    await produceRound()
    await team.received(rounds * CUSTOMERS.length)
    const latest = team.deliveries.slice(-CUSTOMERS.length)
    for (const [name, partitions] of team.shares) {
      const got = latest.filter(({ member }) => member === name)
      const strays = got.filter(({ partition }) => !partitions.includes(partition))
      assert.deepEqual(strays, [], `${name} got records of another member's partition`)
      const cells = Array.from({ length: PARTITIONS }, (_, index) => (partitions.includes(index) ? index : '.'))
      const keys = got.map(({ key }) => String(key)).sort()
      say(`${name}  [ ${cells.join(' ')} ]  ${partitions.length === 0 ? 'idle' : `reads ${keys.join(' ')}`}`)
    }
  }

  /** Runs a lone member until it has the rounds from `first` on, and checks that it got just those. */
  async function readFrom(first: number, team: Team): Promise<string> {
    team.join('A')
    await team.received((rounds - first + 1) * CUSTOMERS.length)
    await team.close()
    assert.deepEqual(historiesOf(team.deliveries), perfectHistories(first, rounds))
    return `${team.deliveries.length} records (orders ${first} to ${rounds} of each customer)`
  }

  console.log(`Odradek on ${stage.title} at ${brokers}, with the ${groupProtocol} group protocol`)
  console.log(
    `Topic ${topic} has ${PARTITIONS} partitions. ${CUSTOMERS.length} customers keep placing numbered orders.`,
  )
  try {
    const billing = newTeam('billing')
    scene('One member gets all six partitions')
    billing.join('A')
    await settle(billing, [6])

    scene('A second and a third member split them')
    billing.join('B')
    await settle(billing, [3, 3])
    console.log()
    billing.join('C')
    await settle(billing, [2, 2, 2])

    scene('A stops, and the rest take over')
    await billing.leave('A')
    await settle(billing, [3, 3])

    scene('With seven members, one idles')
    for (const name of 'DEFGH') billing.join(name)
    await settle(billing, [1, 1, 1, 1, 1, 1, 0])
    await billing.close()

    scene('A second group gets every record too')
    say(`billing   ${billing.deliveries.length} records`)
    say(`shipping  ${await readFrom(1, newTeam('shipping'))}`)

    scene('Each key stayed in order through every handover')
    assert.deepEqual(historiesOf(billing.deliveries), perfectHistories(1, rounds))
    for (const customer of CUSTOMERS.slice(0, 3)) {
      const path = billing.deliveries
        .filter(({ key }) => key === customer)
        .map(({ value, member }) => `${value}:${member}`)
      say(`${customer.padEnd(4)} ${path.join(' ')}`)
    }
    say(`(order:member) and so for all ${CUSTOMERS.length} customers, with none lost and none repeated`)

    scene('A restart without commits replays')
    say(`first run  ${await readFrom(1, newTeam('audit', false))}`)
    say(`restart    ${await readFrom(1, newTeam('audit', false))}`)

    scene('A restart with commits resumes')
    say(`first run  ${await readFrom(1, newTeam('archive'))}`)
    await produceRound()
    await produceRound()
    say(`restart    ${await readFrom(rounds - 1, newTeam('archive'))}`)
  } finally {
    await Promise.all(teams.map((team) => team.close()))
  }
  console.log('\nAll of this was checked, and holds.')
}
