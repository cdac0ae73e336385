import fc from 'fast-check'
import { expect, test } from 'vitest'
import { PartitionOffsets } from '../../../src/consumer/partition/offsets.ts'
import { Slice } from '../../../src/consumer/partition/slice.ts'
import { coded, range } from '../support.ts'

const at = (offset: number, leaderEpoch = 0) => ({ offset: BigInt(offset), leaderEpoch })

function sliceOf(offsets: number[], start: number, end: number, leaderEpoch = 0) {
  const records = offsets.map((offset) => ({ offset: BigInt(offset) }))
  return Slice.of(records as never, at(start, leaderEpoch), at(end, leaderEpoch), offsets.length * 10)
}

function open(start = 0) {
  const state = { freed: 0, givenBack: [] as Slice[] }
  const partition = {
    flowing: true,
    released: (rest) => rest && state.givenBack.push(rest),
    advance: () => offsets.sweep(),
  }
  const offsets = new PartitionOffsets(partition, (bytes) => (state.freed += bytes))
  offsets.restart(at(start))
  return { offsets, partition, state }
}

test('a record is delivered when it is handed out, and done only when it is marked', () => {
  const { offsets } = open(5)
  const lease = offsets.lease(sliceOf([5, 7, 8], 5, 10))
  lease.next()
  lease.next()
  expect([offsets.done, offsets.delivered]).toEqual([at(5), at(8)])
  lease.done(1)
  expect(offsets.done).toEqual(at(5))
  lease.done(0)
  expect(offsets.done).toEqual(at(8))
  lease.next()
  lease.done(2)
  // The marker after the last record is covered too.
  expect(offsets.done).toEqual(at(10))
})

test('a lease gives nothing while its partition does not flow, and gives back what it has not handed out', () => {
  const { offsets, partition, state } = open()
  const lease = offsets.lease(sliceOf(range(0, 4), 0, 4))
  lease.next()
  partition.flowing = false
  expect(lease.next()).toBeUndefined()
  lease.release()
  expect(state.givenBack.map(({ start, size }) => [start, size])).toEqual([[at(1), 3]])
  expect(offsets.delivered).toEqual(at(1))
})

test('a lease from before a seek moves nothing', () => {
  const { offsets } = open()
  const lease = offsets.lease(sliceOf(range(0, 4), 0, 4))
  lease.takeAll()
  const commit = offsets.commitOf(offsets.done)
  offsets.restart(at(2))
  lease.doneThrough(4)
  lease.release()
  expect([offsets.done, offsets.isNews(commit)]).toEqual([at(2), false])
})

test.each([
  ['marking a record that was not handed out', (_, lease) => lease.done(2)],
  ['marking through one', (_, lease) => lease.doneThrough(2)],
  ['a lease while the one before it has records left', (offsets) => offsets.lease(sliceOf([4], 4, 5))],
  ['a lease that leaves records out', (offsets, lease) => (lease.takeAll(), offsets.lease(sliceOf([5], 5, 6)))],
  ['a commit past a record that is not done', (offsets) => offsets.commitOf(at(1))],
  ['a second release', (_, lease) => (lease.release(), lease.release())],
])('%s breaks an invariant', (_, breach) => {
  const { offsets } = open()
  const lease = offsets.lease(sliceOf(range(0, 4), 0, 4))
  lease.next()
  expect(() => breach(offsets, lease)).toThrow(expect.objectContaining(coded('INTERNAL')))
})

test('an earlier owner’s done list passes a record only under the same leader epoch', () => {
  const { offsets } = open()
  offsets.restart(at(0), [{ from: 2n, to: 4n, leaderEpoch: 1 }])
  expect(offsets.doneEarlier(sliceOf(range(0, 6), 0, 6, 1))).toEqual({ done: false, count: 2 })
  expect(offsets.doneEarlier(sliceOf(range(2, 6), 2, 6, 1))).toEqual({ done: true, count: 2 })
  expect(offsets.doneEarlier(sliceOf(range(2, 6), 2, 6, 2))).toEqual({ done: false, count: 2 })
})

test('whatever readers do, a commit and its done list cover exactly the records that are done', () => {
  const step = fc.tuple(
    fc.constantFrom('lease', 'lease', 'done', 'done', 'done', 'done', 'rewind', 'edit'),
    fc.nat(),
    fc.nat(),
  )
  fc.assert(
    fc.property(fc.array(step, { maxLength: 150, size: 'max' }), (steps) => {
      const { offsets, state } = open()
      // Every fifth offset is a marker, and the leader changes every 40.
      const isRecord = (offset: number) => offset % 5 !== 4
      const done = new Set<number>()
      const jobs: { lease; index: number; offset: number; record }[] = []
      let [next, leased] = [0, 0]
      for (const [kind, a, b] of steps) {
        const job = jobs[a % jobs.length]
        if (kind === 'lease') {
          const end = Math.min(next + 1 + (a % 6), next - (next % 40) + 40)
          const numbers = range(next, end).filter(isRecord)
          const slice = sliceOf(numbers, next, end, Math.floor(next / 40))
          leased += slice.bytes
          next = end
          if (slice.size === 0) offsets.pass(slice)
          else {
            const lease = offsets.lease(slice)
            for (const [index, offset] of numbers.entries()) jobs.push({ lease, index, offset, record: lease.next() })
            lease.release()
          }
          offsets.sweep()
        } else if (kind === 'done' && job) {
          jobs.splice(jobs.indexOf(job), 1)
          if (!job.lease.isVoid(job.index)) done.add(job.offset)
          job.lease.done(job.index)
        } else if (kind === 'edit' && job) job.record.offset += 3n
        else if (kind === 'rewind' && next - Number(offsets.done.offset) > 1) {
          const target = Number(offsets.done.offset) + 1 + (b % (next - Number(offsets.done.offset) - 1))
          next = Number(offsets.rewindTo(BigInt(target)).offset)
          offsets.sweep()
          expect(range(target, next).filter(isRecord)).toEqual([])
          for (const offset of done) if (offset >= target) done.delete(offset)
        }
        const { position, done: list } = offsets.commitOf(offsets.done)
        const covered = range(0, next + 10).filter((offset) => {
          const listed = list.some(
            (each) => each.from <= offset && offset < each.to && each.leaderEpoch === Math.floor(offset / 40),
          )
          return isRecord(offset) && (offset < position.offset || listed)
        })
        expect(covered).toEqual([...done].sort((x, y) => x - y))
        expect(offsets.unfinished).toBe(range(0, next).filter(isRecord).length - done.size)
        expect(state.freed + offsets.openBytes).toBe(leased)
      }
    }),
    { seed: 11, numRuns: 100 },
  )
})
