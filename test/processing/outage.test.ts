import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { OdradekError } from '../../src/errors.ts'
import { Outage } from '../../src/processing/outage.ts'
import { Throttle } from '../../src/processing/throttle.ts'
import { range } from '../consumer/support.ts'

const error = new OdradekError('HANDLER_FAILED', 'down')
const at = (offset: number) => ({ topic: 'orders', partition: 0, offset: BigInt(offset) })
const create = () => new Outage({ began() {}, ended() {}, eased() {} })
const givenUp = (outage: Outage, offsets: number[]) => offsets.filter((n) => outage.mayGiveUp(at(n), error))

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

test('an outage costs five records, and then one every 30 s', () => {
  const outage = create()
  expect(givenUp(outage, range(0, 100))).toEqual(range(0, 5))
  vi.advanceTimersByTime(29_999)
  expect(givenUp(outage, [5, 6])).toEqual([])
  vi.advanceTimersByTime(1)
  expect(givenUp(outage, [5, 6])).toEqual([5])
})

test.each([
  [6, 200],
  [5, 5],
])('with one record in %i bad, %i of 200 are given up', (every, expected) => {
  const outage = create()
  const lost = range(0, 200).filter((n) => (outage.succeeded(every - 1), outage.mayGiveUp(at(n), error)))
  expect(lost).toHaveLength(expected)
})

test('one record counts once, however often it fails', () => {
  const outage = create()
  for (let n = 0; n < 100; n++) outage.failed(at(0), error)
  expect(outage.active).toBe(false)
})

test('once new records succeed, the held ones are given up, but not at once', () => {
  const outage = create()
  for (const n of range(0, 20)) outage.failed(at(n), error)
  outage.succeeded(60)
  expect([outage.active, outage.delayMs('new'), outage.delayMs('retry')]).toEqual([false, 0, 1000])
  expect(givenUp(outage, range(0, 20))).toEqual(range(0, 20))
})

test('after a recovery, held records that fail again make a new outage', () => {
  const outage = create()
  for (const n of range(0, 100)) outage.failed(at(n), error)
  outage.recovered(at(0))
  expect(outage.active).toBe(false)
  expect(givenUp(outage, range(1, 10))).toHaveLength(5)
  outage.recovered(at(50))
  expect(givenUp(outage, range(51, 100))).toEqual([])
})

test.each([
  [0, [5]],
  [5, []],
])('with every partition blocked, and %i records given up, %j may go early', (earlier, expected) => {
  const outage = create()
  givenUp(outage, range(0, earlier))
  for (const n of range(5, 11)) outage.failed(at(n), error)
  const blocking = () => range(5, 11).filter((n) => outage.mayGiveUp(at(n), error, true))
  expect(blocking()).toEqual([])
  vi.advanceTimersByTime(2000)
  expect([givenUp(outage, [5]), blocking()]).toEqual([[], expected])
})

test('calls slow to a few a second', () => {
  const outage = create()
  givenUp(outage, range(0, 6))
  const throttle = new Throttle(outage)
  let calls = 0
  for (let [ms, taken] = [0, 0]; ms < 20_000; ms += 10) {
    for (; throttle.admits(taken); taken++) calls++
    while (throttle.admitsRetry(outage)) calls++
    vi.advanceTimersByTime(10)
  }
  expect(calls / 20).toSatisfy((rate: number) => rate > 2 && rate < 6)
})

test.each([0.5, 1, 37, 1000, 100_000])('a limit of %d a second holds, and does not save up while idle', (limit) => {
  const throttle = new Throttle(undefined, limit)
  const seconds = limit < 100 ? 200 : 2
  let taken = 0
  const take = () => {
    while (throttle.admits(taken)) taken++
  }
  throttle.admits(0)
  vi.advanceTimersByTime(60_000)
  throttle.onOpen(take)
  take()
  vi.advanceTimersByTime(seconds * 1000)
  expect(Math.abs(taken / seconds / limit - 1)).toBeLessThan(0.02)
})
