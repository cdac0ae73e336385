import fc from 'fast-check'
import { expect, test } from 'vitest'
import { applicationMetadata, decodeCheckpoint, encodeCheckpoint, movedCheckpoint } from '../../src/group/checkpoint.ts'

const RUNS = { seed: 12, numRuns: 200 }
const topicId = '6f1c0e52-9d0b-4c55-8a11-0f6f3b1d2e77'

const listed = fc
  .record({
    offset: fc.bigInt(0n, 2n ** 60n),
    steps: fc.array(fc.tuple(fc.integer({ min: 1, max: 40 }), fc.integer({ min: 1, max: 40 }), fc.nat(30)), {
      minLength: 1,
      maxLength: 2000,
      size: 'max',
    }),
    scale: fc.constantFrom(1, 1, 1000),
  })
  .map(({ offset, steps, scale }) => {
    let [at, leaderEpoch] = [offset, 0]
    const ranges = steps.map(([gap, length, dice]) => {
      const from = at + BigInt(gap * scale)
      at = from + BigInt(length)
      return { from, to: at, leaderEpoch: dice === 0 ? ++leaderEpoch : leaderEpoch }
    })
    return { offset, ranges, text: encodeCheckpoint(offset, { partitions: 6, done: { topicId, ranges } }) }
  })

test('what version 1 stored still reads the same', () => {
  const stored = `odradek/1 offset=42 partitions=6 patterns=0a1b2c3d@1767225600000 done=${topicId},3r1.2.5.1,4b12.DQ crc=17560532`
  expect(decodeCheckpoint(42n, stored)).toEqual({
    partitions: 6,
    patterns: new Map([['0a1b2c3d', 1767225600000]]),
    done: {
      topicId,
      ranges: [
        { from: 43n, to: 45n, leaderEpoch: 3 },
        { from: 50n, to: 51n, leaderEpoch: 3 },
        { from: 54n, to: 55n, leaderEpoch: 4 },
        { from: 56n, to: 58n, leaderEpoch: 4 },
      ],
    },
  })
})

test('a checkpoint is ASCII within the limit, and lists a start of what was done and nothing else', () => {
  fc.assert(
    fc.property(listed, ({ offset, ranges, text }) => {
      expect(text).toMatch(/^[ -~]{1,4096}$/)
      const { partitions, done } = decodeCheckpoint(offset, text)
      expect(partitions).toBe(6)
      expect(done.ranges).toEqual(ranges.slice(0, done.ranges.length))
    }),
    { ...RUNS, numRuns: 40 },
  )
})

test('any choice among 10,000 records fits whole', () => {
  const ranges = Array.from({ length: 5000 }, (_, n) => ({
    from: BigInt(2 * n + 1),
    to: BigInt(2 * n + 2),
    leaderEpoch: 7,
  }))
  const text = encodeCheckpoint(0n, { done: { topicId, ranges } })
  expect(text.length).toBeLessThan(1800)
  expect(decodeCheckpoint(0n, text).done.ranges).toEqual(ranges)
})

test('one that is cut, altered or beside another offset is ignored', () => {
  fc.assert(
    fc.property(listed, fc.nat(), fc.nat(), fc.bigInt(-50n, 50n), ({ offset, text }, first, second, shift) => {
      const [at, to] = [first % text.length, second % text.length].sort((a, b) => a - b)
      expect(decodeCheckpoint(offset, text.slice(0, at))).toBeUndefined()
      expect(decodeCheckpoint(offset, text.slice(0, at) + text.slice(to + 1))).toBeUndefined()
      expect(
        decodeCheckpoint(offset, `${text.slice(0, at)}${text[at] === '7' ? 8 : 7}${text.slice(at + 1)}`),
      ).toBeUndefined()
      expect(decodeCheckpoint(offset + (shift || 1n), text)).toBeUndefined()
    }),
    { ...RUNS, numRuns: 60 },
  )
})

test('nothing is written where nothing is needed, and a moved commit keeps only the subscription', () => {
  expect(encodeCheckpoint(5n, { patterns: new Map(), done: { topicId, ranges: [] } })).toBeNull()
  const done = { topicId, ranges: [{ from: 7n, to: 9n, leaderEpoch: 0 }] }
  const moved = movedCheckpoint(encodeCheckpoint(5n, { partitions: 3, done }), 5n, 2n)
  expect(decodeCheckpoint(2n, moved)).toMatchObject({ partitions: 3, done: undefined })
  expect([moved, 'mine', null].map(applicationMetadata)).toEqual(['', 'mine', null])
})
