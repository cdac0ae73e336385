// Apache's own assignor classes judge ours. They read our subscription bytes, and we read their user data.
import { createInterface } from 'node:readline'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { type Assignment, builtInAssignors, runAssignor } from '../../../src/group/assignors/index.ts'
import { byTopic, comparePartitions } from '../../../src/partitions.ts'
import { decodeAssignment, encodeSubscription } from '../../../src/protocol/consumer-protocol.ts'
import { describeJvm } from '../../support/index.ts'
import { spawnJava } from '../../support/kafka/index.ts'
import { Group, partitionsOf, rejoin } from './groups.ts'
import { canBeImproved, imbalance, isComplete, moves } from './measures.ts'

const { sticky, range, roundrobin, 'cooperative-sticky': cooperative } = builtInAssignors
const GROUPS = 1000
const STEPS = 4
const TIMEOUT_MS = 180_000

/** How the 4,000 rebalances compare. `forcedMoves` counts those of `betterBalance` that moved more than Java did. */
const OUTCOMES = {
  sticky: { sameBalance: 3764, betterBalance: 154, javaFailed: 82, fewerMoves: 727, forcedMoves: 34 },
  'cooperative-sticky': { sameBalance: 3758, betterBalance: 155, javaFailed: 87, fewerMoves: 723, forcedMoves: 31 },
}

function question(assignor, { members, partitionCounts, racksOf }) {
  const topics = [...partitionCounts].map(([topic, count]) => {
    return ['topic', topic, ...partitionsOf(topic, ...Array(count).keys()).map((each) => racksOf(each).join())].join(
      ' ',
    )
  })
  const subscriptions = members.map(({ memberId, instanceId, owned, generation, rack, ...rest }) => {
    const ownedPartitions = byTopic<any, any>(owned, (topic, all) => ({
      topic,
      partitions: all.map((p) => p.partition),
    }))
    const bytes = encodeSubscription({ ...rest, ownedPartitions, generationId: generation, rackId: rack })
    return `member ${memberId} ${instanceId ?? ''} ${bytes.toString('base64')}`
  })
  return `${[assignor.name, ...topics, ...subscriptions].join(';')}\n`
}

describeJvm('against the Java assignors', () => {
  let jvm
  let lines
  let stderr = ''

  beforeAll(async () => {
    jvm = await spawnJava(new URL('AssignorOracle.java', import.meta.url), [], { logLevel: 'off' })
    jvm.stderr.on('data', (text) => (stderr += text))
    lines = createInterface({ input: jvm.stdout })[Symbol.asyncIterator]()
  }, TIMEOUT_MS)

  afterAll(async () => {
    if (!jvm || jvm.exitCode !== null) return
    await new Promise((resolve) => jvm.once('close', resolve).stdin.end())
  })

  async function askJava(assignor, input) {
    jvm.stdin.write(question(assignor, input))
    const { value } = await lines.next()
    if (value === undefined) throw new Error(`The JVM ended: ${stderr}`)
    const assignment: Assignment = new Map()
    const userData = new Map<string, Buffer>()
    for (const [id, share, next] of value
      .split(';')
      .filter(Boolean)
      .map((entry) => entry.split(' '))) {
      const { assignedPartitions } = decodeAssignment(Buffer.from(share, 'base64'))
      const partitions = assignedPartitions.flatMap(({ topic, partitions: ids }) => partitionsOf(topic, ...ids))
      assignment.set(id, partitions.toSorted(comparePartitions))
      userData.set(id, Buffer.from(next, 'base64'))
    }
    return { assignment, userData }
  }

  /** Rejoins until nothing is withheld. Undefined if there is no valid assignment after that many rounds. */
  async function settle(assignor, input, previous, rounds, assign): Promise<Assignment | undefined> {
    if (rounds === 0) return undefined
    const next = await assign(rejoin(input, previous, assignor))
    if (next.size === 0) return undefined
    return isComplete(input, next) ? next : settle(assignor, input, next, rounds - 1, assign)
  }

  test.each([range, roundrobin])(
    '$name gives the same results',
    async (assignor) => {
      for (let seed = 0; seed < GROUPS; seed++) {
        const group = new Group(seed)
        for (let step = 0; step < STEPS; step++, group.change()) {
          const { assignment } = await askJava(assignor, group.input)
          expect(await runAssignor(assignor, group.input), `seed ${seed}, step ${step}`).toEqual(assignment)
        }
      }
    },
    TIMEOUT_MS,
  )

  test.each([sticky, cooperative])(
    '$name is as balanced, and moves no more unless better balance forces it',
    async (assignor) => {
      const seen = { sameBalance: 0, fewerMoves: 0, betterBalance: 0, forcedMoves: 0, javaFailed: 0 }
      const askOurs = (joined) => runAssignor(assignor, joined)
      const askTheirs = async (joined) => (await askJava(assignor, joined)).assignment
      for (let seed = 0; seed < GROUPS; seed++) {
        const group = new Group(seed)
        let previous: Assignment = new Map()
        for (let step = 0; step < STEPS; step++, group.change()) {
          const { input } = group
          const where = `seed ${seed}, step ${step}`
          const held = new Map([...previous].filter(([id]) => input.members.some(({ memberId }) => memberId === id)))
          const ours = (await settle(assignor, input, held, assignor.cooperative ? 2 : 1, askOurs))!
          const java = await settle(assignor, input, held, assignor.cooperative ? 10 : 1, askTheirs)
          previous = [ours, java ?? ours, group.scrambled()][seed % 3]!

          // Holds in every case: nothing is better balanced, and nothing as balanced moves less.
          expect(ours, where).toBeDefined()
          expect(canBeImproved({ ...input, racksOf: undefined }, held, ours), where).toBe(false)
          if (!java) {
            // It throws on some groups, and in others gives partitions to a member that subscribes to nothing.
            seen.javaFailed++
            continue
          }
          const extraMoves = moves(held, ours) - moves(held, java)
          expect(imbalance(ours), where).toBeLessThanOrEqual(imbalance(java))
          if (imbalance(ours) === imbalance(java)) {
            expect(extraMoves, where).toBeLessThanOrEqual(0)
            seen.sameBalance++
          } else {
            // Java can stop short of the best balance, and reaching it may take more moves.
            seen.betterBalance++
            if (extraMoves > 0) seen.forcedMoves++
          }
          if (group.equalSubscriptions) expect(extraMoves, where).toBeLessThanOrEqual(0)
          if (extraMoves < 0) seen.fewerMoves++
        }
      }
      expect(seen).toEqual(OUTCOMES[assignor.name])
    },
    TIMEOUT_MS,
  )

  test.each([sticky, cooperative])('$name keeps what Java members report in their user data', async (assignor) => {
    for (let seed = 0; seed < 200; seed++) {
      const { input } = new Group(seed)
      const { assignment, userData } = await askJava(assignor, input)
      const written = rejoin(input, assignment, assignor)
      const members = written.members.map((each) => ({ ...each, userData: userData.get(each.memberId)! }))
      const ours = await runAssignor(assignor, written)
      expect(await runAssignor(assignor, { ...written, members }), `seed ${seed}`).toEqual(ours)
      if (assignor.cooperative) expect(members).toEqual(written.members)
    }
  })
})
