// Standard output under virtual time, with a reader of a chosen speed.
import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { Output } from '../../src/cli/terminal/output.ts'

const reader = vi.hoisted(() => ({ bytesPerMs: 0, pieces: [] as Buffer[] }))

vi.mock('node:tty', () => ({ isatty: () => false }))
vi.mock('node:fs', () => ({
  write(_descriptor, bytes, done) {
    reader.pieces.push(bytes)
    if (reader.bytesPerMs > 0) setTimeout(() => done(null, bytes.length), bytes.length / reader.bytesPerMs)
  },
}))

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

const BYTES = Buffer.alloc(2_000_000, 'seven b')

async function interruptedWrite(bytesPerMs: number) {
  Object.assign(reader, { bytesPerMs, pieces: [] })
  const interruption = new AbortController()
  const startedAt = performance.now()
  const ended = new Output(interruption.signal)
    .write(BYTES)
    .then((whole) => ({ whole, ms: performance.now() - startedAt }))
  interruption.abort()
  await vi.advanceTimersByTimeAsync(60_000)
  return ended
}

test('after Ctrl-C, a slow reader still gets the whole write', async () => {
  expect(await interruptedWrite(500)).toMatchObject({ whole: true })
  expect(Buffer.concat(reader.pieces).equals(BYTES)).toBe(true)
})

test.each([
  [0, 500],
  [50, 5000],
])('after Ctrl-C, a reader of %i bytes a millisecond is given up in %i ms', async (bytesPerMs, ms) => {
  expect(await interruptedWrite(bytesPerMs)).toEqual({ whole: false, ms })
})

test('a fast reader soon gets large pieces', async () => {
  await interruptedWrite(1e6)
  expect(reader.pieces.length).toBeLessThan(10)
})
