import { expect, test } from 'vitest'
import { runAssignor } from '../../../src/group/assignors/index.ts'
import { member, partitionsOf } from './groups.ts'

const t = (...partitions) => partitionsOf('t', ...partitions)
const input = {
  members: [member('a', ['t'], { owned: t(0, 1), generation: 2 }), member('b', ['t'])],
  partitionCounts: new Map([['t', 3]]),
}
const giving = (shares) => new Map(Object.entries<any>(shares))

test('awaits the assignor, and gives every member an entry', async () => {
  const result = await runAssignor({ name: 'mine', assign: () => Promise.resolve(giving({ b: t(0, 2) })) }, input)
  expect(result).toEqual(giving({ a: [], b: t(0, 2) }))
})

test('withholds what another member owns from a cooperative assignor, leaving its result untouched', async () => {
  const wanted = giving({ a: t(0), b: t(1, 2) })
  const result = await runAssignor({ name: 'mine', cooperative: true, assign: () => wanted }, input)
  expect(result).toEqual(giving({ a: t(0), b: t(2) }))
  expect(wanted).toEqual(giving({ a: t(0), b: t(1, 2) }))
})

test.each([
  ['nothing', undefined, /must return a Map/],
  ['a plain object', { a: t(0) }, /must return a Map/],
  ['an unknown member', giving({ 'z\n': t(0) }), /"z\\n", which is not the memberId/],
  ['a share that is no array', giving({ a: { t: [0] } }), /must give "a" an array/],
  ['bare numbers', giving({ a: [0] }), /must give "a" an array/],
  ['a hole', giving({ a: Array(1) }), /must give "a" an array/],
  ['a partition as text', giving({ a: t('0') }), /partition: integer/],
  ['a partition past the end', giving({ a: t(3) }), /"t-3", which does not exist/],
  ['a negative partition', giving({ a: t(-1) }), /"t--1", which does not exist/],
  ['an unknown topic', giving({ a: partitionsOf('u', 0) }), /"u-0", which does not exist/],
  ['two owners', giving({ a: t(1), b: t(1) }), /"t-1" twice/],
])('refuses %s', async (_, result: any, message) => {
  const failure = { code: 'ASSIGNOR_FAILED', message: expect.stringMatching(message) }
  await expect(runAssignor({ name: 'mine', assign: () => result }, input)).rejects.toMatchObject(failure)
})

test('reports what the assignor throws', async () => {
  const cause = new Error('no weights')
  const assign = () => {
    throw cause
  }
  const failure = { code: 'ASSIGNOR_FAILED', message: 'Assignor "mine" threw: no weights', cause }
  await expect(runAssignor({ name: 'mine', assign }, input)).rejects.toMatchObject(failure)
})
