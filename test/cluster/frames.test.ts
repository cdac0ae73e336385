import fc from 'fast-check'
import { expect, test } from 'vitest'
import { FrameReader } from '../../src/cluster/frames.ts'
import { nextCorrelationId } from '../../src/cluster/wire.ts'

test('frames come out whole and in memory of their own, however the stream is cut', () => {
  const sizes = fc.array(fc.oneof(fc.integer({ min: 4, max: 40 }), fc.integer({ min: 4, max: 100_000 })))
  const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 70_000 })), { minLength: 1 })
  fc.assert(
    fc.property(sizes, cuts, fc.boolean(), (sizes, cuts, direct) => {
      const sent = sizes.map((size, index) => Buffer.alloc(size, `frame ${index} of ${size}.`))
      const stream = Buffer.concat(
        sent.flatMap((frame) => [Buffer.from(Uint32Array.of(frame.length).buffer).reverse(), frame]),
      )
      const frames: Buffer[] = []
      const reader = new FrameReader({ accept: () => true, frame: (frame) => frames.push(frame) })
      for (let at = 0, turn = 0; at < stream.length; turn++) {
        const piece = stream.subarray(at, at + (turn < 500 ? cuts[turn % cuts.length]! : 50_000))
        const count = direct ? piece.copy(reader.target()) : piece.length
        if (direct) reader.received(count)
        else reader.push(piece)
        at += count
      }
      expect(frames.map((frame) => frame.buffer.byteLength)).toEqual(sizes)
      expect(frames.every((frame, index) => frame.equals(sent[index]!))).toBe(true)
    }),
    { seed: 1, numRuns: 200 },
  )
})

test('the rest of a large frame is read in place', () => {
  const frames: Buffer[] = []
  const reader = new FrameReader({ accept: () => true, frame: (frame) => frames.push(frame) })
  reader.target().writeUInt32BE(1_000_000)
  reader.received(100)
  const rest = reader.target()
  expect(rest.length).toBe(1_000_000 - 96)
  reader.received(rest.length)
  expect(frames[0]?.buffer).toBe(rest.buffer)
})

test('the correlation id wraps to zero', () => {
  expect([0, 2 ** 31 - 2, 2 ** 31 - 1].map(nextCorrelationId)).toEqual([1, 2 ** 31 - 1, 0])
})
