// How long the leader of a very large group takes to assign, checks included. Fails if any median misses the target.
import {
  type Assignment,
  type Assignor,
  type AssignorInput,
  builtInAssignors,
  runAssignor,
} from '../../dist/group/assignors/index.js'
import { median } from '../shared/stats.ts'
import { table } from '../shared/table.ts'

const MEMBERS = 1000
const PARTITIONS = 10_000
const TARGET_MS = 200
const RUNS = 5

interface Shape {
  topics: number
  subscriptions: string
  reads: (member: number, topic: number) => boolean
  racks?: boolean
}

const everything = (): boolean => true
function randomHalf(member: number, topic: number): boolean {
  const mixed = Math.imul(member * 7919 + topic + 1, 0x9e3779b1)
  return Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b) < 0
}

const shapes: Shape[] = [
  { topics: 1, subscriptions: 'equal', reads: everything },
  { topics: 1, subscriptions: 'equal, 3 racks', reads: everything, racks: true },
  { topics: 100, subscriptions: 'equal', reads: everything },
  { topics: 100, subscriptions: 'a random half each', reads: randomHalf },
  { topics: 100, subscriptions: 'a random half each, 3 racks', reads: randomHalf, racks: true },
  { topics: 100, subscriptions: 'nested, 1 to 100 topics', reads: (member, topic) => topic <= member % 100 },
  { topics: 1000, subscriptions: 'equal', reads: everything },
  { topics: 1000, subscriptions: 'a random half each', reads: randomHalf },
]

function groupOf(shape: Shape, size: number): AssignorInput {
  const topics = Array.from({ length: shape.topics }, (_, topic) => `topic-${topic}`)
  return {
    partitionCounts: new Map(topics.map((topic) => [topic, PARTITIONS / shape.topics])),
    racksOf: ({ partition }) => [`rack-${partition % 3}`, `rack-${(partition + 1) % 3}`],
    members: Array.from({ length: size }, (_, member) => ({
      memberId: `member-${member}`,
      instanceId: null,
      topics: topics.filter((_name, topic) => shape.reads(member, topic)),
      owned: [],
      generation: -1,
      rack: shape.racks ? `rack-${member % 3}` : null,
      userData: null,
    })),
  }
}

function after(previous: Assignment, group: AssignorInput, assignor: Assignor): AssignorInput {
  const members = group.members.map((member) => {
    const lastAssignment = previous.get(member.memberId) ?? []
    const userData = assignor.userData?.({ topics: member.topics, lastAssignment, generation: 1 }) ?? null
    return { ...member, generation: 1, userData, owned: assignor.cooperative ? lastAssignment : [] }
  })
  return { ...group, members }
}

async function medianMs(assignor: Assignor, input: AssignorInput): Promise<number> {
  const times: number[] = []
  for (let run = 0; run < RUNS; run++) {
    const start = performance.now()
    await runAssignor(assignor, input)
    times.push(performance.now() - start)
  }
  return median(times)
}

const assignors = (['range', 'roundrobin', 'sticky', 'cooperative-sticky'] as const).map(
  (name) => builtInAssignors[name],
)
const rows: string[][] = []
let slowestMs = 0
for (const shape of shapes) {
  const group = groupOf(shape, MEMBERS)
  const row = [String(shape.topics), shape.subscriptions]
  for (const assignor of assignors) {
    const times = [await medianMs(assignor, group)]
    for (const sizeBefore of [MEMBERS + 1, MEMBERS - 1]) {
      const previous = await runAssignor(assignor, groupOf(shape, sizeBefore))
      times.push(await medianMs(assignor, after(previous, group, assignor)))
    }
    slowestMs = Math.max(slowestMs, ...times)
    row.push(times.map((ms) => ms.toFixed(0)).join(' / '))
  }
  rows.push(row)
}

console.log(`${MEMBERS} members, ${PARTITIONS} partitions, Node ${process.version}. Median ms of ${RUNS} runs:`)
console.log('a fresh group / after a member left / after a member joined.\n')
console.log(table(['Topics', 'Subscriptions', ...assignors.map(({ name }) => name)], rows, 2))
console.log(`\nSlowest: ${slowestMs.toFixed(0)} ms. Target: under ${TARGET_MS} ms.`)
if (slowestMs >= TARGET_MS) process.exitCode = 1
