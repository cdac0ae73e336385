import { randomBytes } from 'node:crypto'
import oracle from 'crc-32/crc32c.js'
import { expect, test } from 'vitest'
import { crc32c } from '../../src/protocol/records/index.ts'
import { range } from './support.ts'

test('gives the standard check value', () => {
  expect(crc32c(Buffer.from('123456789'))).toBe(0xe3069283)
  expect(crc32c(new Uint8Array())).toBe(0)
})

test('agrees with crc-32 at every alignment, on both sides of each change of method', () => {
  const bytes = randomBytes(1_100_000)
  const chunkEdges = [1, 2, 3].flatMap((chunks) => range(-17, 18).map((by) => 1672 + chunks * 16_384 + by))
  for (const length of [...range(0, 3500), ...chunkEdges, 1_000_003]) {
    const start = length % 11
    expect(crc32c(bytes, start, start + length), `${length} bytes`).toBe(
      oracle.buf(bytes.subarray(start, start + length)) >>> 0,
    )
  }
})

test.each([0x00, 0xff])('agrees with crc-32 on a long run of %i', (byte) => {
  const bytes = Buffer.alloc(50_000, byte)
  expect(crc32c(bytes)).toBe(oracle.buf(bytes) >>> 0)
})
