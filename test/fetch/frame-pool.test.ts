import { setImmediate } from 'node:timers/promises'
import { Consumer } from 'odradek'
import { describe, expect } from 'vitest'
import { FramePool } from '../../src/fetch/frame-pool.ts'
import { KiB, MiB, range, test } from './harness.ts'

const PARTITIONS = 3
const EACH = 3000
const valueAt = (partition: number, offset: number) => Buffer.alloc(2000 + (offset % 7), `${partition}:${offset} `)
const isRight = ({ partition, offset, value }) => value.equals(valueAt(partition, Number(offset)))

async function open(scope) {
  const cluster = await scope.cluster({ partitions: PARTITIONS })
  for (const partition of range(0, PARTITIONS)) {
    for (let first = 0; first < EACH; first += 20) {
      const records = range(first, first + 20).map((offset) => ({ partition, value: valueAt(partition, offset) }))
      cluster.produce('t', records)
    }
  }
  const { consumer } = scope.open(cluster, { until: 'end', maxBufferedBytes: 4 * MiB })
  return consumer as Consumer
}

/** Polls to the end, and gives the sockets turns to overwrite each poll's records before looking at them. */
async function readAll(consumer: Consumer, maxRecords: number, between?: (polls: number) => void) {
  const memories = new Set<ArrayBufferLike>()
  const places = new Set<string>()
  for (let polls = 0; !consumer.isClosed; polls++) {
    const records = await consumer.poll(100, { maxRecords })
    between?.(polls)
    for (let turn = 0; turn < 4; turn++) await setImmediate()
    expect(records.filter((record) => !isRight(record)).length).toBe(0)
    for (const { partition, offset, value } of records) {
      memories.add(value.buffer)
      places.add(`${partition} ${offset}`)
    }
  }
  expect(places.size).toBe(PARTITIONS * EACH)
  return [...memories].reduce((sum, { byteLength }) => sum + byteLength, 0)
}

describe('with a pool', () => {
  test.for([7, 100, 1000])(
    'memory is used again, but only once its records are done (%i a poll)',
    async (max, { scope }) => {
      const consumer = await open(scope)
      Consumer.engineOf(consumer).reuseResponses()
      expect(await readAll(consumer, max)).toBeLessThan(consumer.stats().fetchedBytes * 0.75)
    },
  )

  test('records in hand outlast a seek and a pause', async ({ scope }) => {
    const consumer = await open(scope)
    Consumer.engineOf(consumer).reuseResponses()
    await readAll(consumer, 300, (polls) => {
      const tp = { topic: 't', partition: polls % PARTITIONS }
      if (consumer.isClosed) return
      if (polls === 10 || polls === 20) consumer.seek({ ...tp, offset: 0n })
      if (polls % 7 === 3) consumer.pause([tp])
      else consumer.resume()
    })
  })

  test('a response is used again after all its parts are back, for one of a like size', () => {
    const pool = new FramePool()
    const first = pool.allocate(MiB)
    const parts = [first.subarray(0, 10), first.subarray(10)]
    for (const part of parts) pool.borrow(part)
    const reuses = (size: number) => pool.allocate(size).buffer === first.buffer
    pool.giveBack(parts[0])
    expect(reuses(MiB)).toBe(false)
    pool.giveBack(parts[1])
    expect([2 * MiB, 300 * KiB, MiB + 1, MiB].map(reuses)).toEqual([false, false, true, false])
  })
})

test("an application's records are never overwritten", async ({ scope }) => {
  const consumer = await open(scope)
  const kept = []
  for await (const { records } of consumer.batches()) kept.push(...records)
  expect(kept.filter(isRight).length).toBe(PARTITIONS * EACH)
})
