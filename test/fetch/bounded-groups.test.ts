// Under `until`, each member waits for the commits of the others. They must never all be waiting.
import { describe, expect } from 'vitest'
import { committedOf, numbered, range, test } from './harness.ts'

const BOTH = [0, 1]

async function twoPartitions(scope) {
  const cluster = await scope.cluster({ brokers: 2, partitions: 2 })
  const write = (from: number, to: number) => {
    for (const partition of BOTH) cluster.produce('t', numbered(from, to, { partition }))
  }
  write(0, 100)
  return { cluster, write }
}

/** Two paused members with a partition each, in the order of their partitions. */
async function twoMembers(scope, cluster, handle?) {
  const members = ['a', 'b'].map((clientId) => {
    const member = scope.open(cluster, { groupId: 'g', until: 'end', clientId, assignors: ['range'] })
    member.consumer.pause()
    return member.start(handle)
  })
  await members[0].until(() => members.every(({ consumer }) => consumer.assignment().length === 1))
  expect(members.map(({ consumer }) => consumer.assignment()[0].partition)).toEqual(BOTH)
  return members
}

const finish = (members) => Promise.all(members.map((member) => member.finished()))
const resume = (members) => members.forEach(({ consumer }) => consumer.resume())

describe.concurrent('two members of a bounded read both finish', () => {
  test.for([40, 0])('when the logs are cut back to %i', async (end, { scope }) => {
    const { cluster } = await twoPartitions(scope)
    const members = await twoMembers(scope, cluster)
    for (const partition of BOTH) cluster.truncate('t', partition, end)
    resume(members)
    await finish(members)
    expect(members.map((member) => member.numbers())).toEqual([range(0, end), range(0, end)])
  })

  test('when the logs grow again after each has lowered only its own end', async ({ scope }) => {
    const { cluster, write } = await twoPartitions(scope)
    const members = await twoMembers(scope, cluster)
    for (const partition of BOTH) cluster.truncate('t', partition, 40)
    // A member asks for the commits once its own partition is finished.
    const asked = new Set()
    const grown = scope.gate()
    cluster.intercept('OffsetFetch', async ({ clientId }) => {
      if (!asked.has(clientId) && asked.add(clientId).size === 2) {
        write(40, 45)
        grown.open()
      }
      await grown.passed
    })
    resume(members)
    await finish(members)
    expect(committedOf(cluster)).toContain(45)
  })

  test('when each saw the longer log in the partition of the other', async ({ scope }) => {
    const { cluster, write } = await twoPartitions(scope)
    const early = new Set()
    const grown = scope.gate()
    cluster.intercept('ListOffsets', async (call) => {
      const [{ partitionIndex, timestamp }] = call.request.topics[0].partitions
      if (timestamp !== -1n || early.size === 2) return undefined
      if (partitionIndex !== (call.clientId === 'a' ? 0 : 1)) return grown.passed
      const response = await call.next()
      if (early.add(call.clientId).size === 2) {
        write(100, 105)
        grown.open()
      }
      return response
    })
    const members = await twoMembers(scope, cluster)
    resume(members)
    await finish(members)
    expect(committedOf(cluster)).toEqual([105, 105])
  })

  test('when a partition loses its leader after its records were fetched', async ({ scope }) => {
    const { cluster } = await twoPartitions(scope)
    const gate = scope.gate()
    const members = await twoMembers(scope, cluster, ({ partition }) => partition === 1 && gate.passed)
    members[1].consumer.resume()
    await members[1].received(1)
    cluster.moveLeader('t', 1, -1)
    let rounds = 0
    cluster.intercept('OffsetFetch', () => {
      if (++rounds === 2) gate.open()
    })
    members[0].consumer.resume()
    await finish(members)
    expect(committedOf(cluster)).toEqual([100, 100])
  })
})
