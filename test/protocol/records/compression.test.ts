import zlib from 'node:zlib'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { inflate } from '../../../src/protocol/records/compression/index.ts'
import { encodeBatch } from '../../../src/protocol/records/index.ts'
import { Region } from '../../../src/protocol/records/region.ts'
import {
  batchAround,
  CODEC_IDS,
  drain,
  entries,
  fixture,
  hasZstd,
  payload,
  range,
  uint32LE,
  uvarint,
} from './support.ts'

type Codec = keyof typeof CODEC_IDS
const MIB = 1024 * 1024
const seeded = { seed: 20_270_102, numRuns: 300 }
const failure = (code: string) => expect.objectContaining({ code })

function inflated(codec: Codec, compressed: Buffer, maxInflatedBytes?: number): Buffer {
  // Bytes on either side show up any read out of bounds.
  const source = new Region(Buffer.concat([Buffer.alloc(9, 0xee), compressed, Buffer.alloc(9, 0)]))
  const { region, start, end } = inflate(CODEC_IDS[codec], source, 9, 9 + compressed.length, {
    checkCrc: true,
    maxInflatedBytes,
  })
  return region.bytes.subarray(start, end)
}

function expectInflates(codec: Codec, compressed: Buffer, expected: Buffer) {
  expect(inflated(codec, compressed).equals(expected)).toBe(true)
  expect(inflated(codec, compressed, expected.length).equals(expected)).toBe(true)
  expect(() => inflated(codec, compressed, expected.length - 1)).toThrow(failure('BATCH_TOO_LARGE'))
}

interface Step {
  literal: Uint8Array
  distance: number
  length: number
}

/** Random literals and back references, with the output that they mean byte by byte. */
const programs = fc
  .array(
    fc.record({
      literal: fc.oneof(fc.uint8Array({ maxLength: 20 }), fc.uint8Array({ maxLength: 600, size: 'max' })),
      distance: fc.oneof(fc.integer({ min: 1, max: 20 }), fc.integer({ min: 1, max: 3000 })),
      length: fc.oneof(fc.integer({ min: 4, max: 24 }), fc.integer({ min: 4, max: 800 })),
    }),
    { minLength: 1, maxLength: 20 },
  )
  .map((steps: Step[]) => {
    steps[0] = { ...steps[0], literal: Uint8Array.of(1, ...steps[0].literal) }
    const output: number[] = []
    const fitted = steps.map((step) => {
      const distance = Math.min(step.distance, output.push(...step.literal))
      for (const _ of range(0, step.length)) output.push(output[output.length - distance])
      return { ...step, distance }
    })
    return { steps: fitted, output: Buffer.from(output) }
  })

function lz4Block(steps: Step[]): Buffer {
  const extension = (n: number) =>
    n < 15 ? [] : [Buffer.alloc(Math.floor((n - 15) / 255), 255), Buffer.of((n - 15) % 255)]
  const sequences = steps.flatMap(({ literal, distance, length }) => [
    Buffer.of((Math.min(literal.length, 15) << 4) | Math.min(length - 4, 15)),
    ...extension(literal.length),
    literal,
    Buffer.of(distance, distance >> 8),
    ...extension(length - 4),
  ])
  return Buffer.concat([...sequences, Buffer.of(0)])
}

function lz4Frame(blocks: Buffer[], { flags = 0x60, sizeCode = 4, stored = false } = {}): Buffer {
  const parts = blocks.flatMap((block) => [uint32LE(block.length | (stored ? 1 << 31 : 0)), block])
  return Buffer.concat([uint32LE(0x184d2204), Buffer.of(flags, sizeCode << 4, 0), ...parts, uint32LE(0)])
}

/** Uses each form of literal and copy in turn. */
function snappyBlock(steps: Step[], size: number): Buffer {
  const out = uvarint(size)
  for (const [turn, { literal, distance, length }] of steps.entries()) {
    const width = Math.max(turn % 5, literal.length > 256 ? 2 : literal.length > 60 ? 1 : 0)
    if (literal.length > 0) {
      out.push(
        (width === 0 ? literal.length - 1 : 59 + width) << 2,
        ...uint32LE(literal.length - 1).subarray(0, width),
        ...literal,
      )
    }
    for (let left = length; left > 0; left -= 64) {
      const run = Math.min(left, 64)
      if (run >= 4 && run < 12 && distance < 2048)
        out.push(1 | ((run - 4) << 2) | ((distance >> 8) << 5), distance & 255)
      else out.push((2 + (turn % 2)) | ((run - 1) << 2), ...uint32LE(distance).subarray(0, turn % 2 ? 4 : 2))
    }
  }
  return Buffer.from(out)
}

const snappyZeros = (copies: number) =>
  Buffer.concat([Buffer.from([...uvarint(1 + 64 * copies), 0, 0]), Buffer.alloc(3 * copies, Buffer.of(0xfe, 1, 0))])
const lz4Zeros = (blocks: number) =>
  lz4Frame(Array(blocks).fill(lz4Block([{ literal: Buffer.of(0), distance: 1, length: 4 * MIB - 1 }])), { sizeCode: 7 })
const skippableFrame = Buffer.concat([uint32LE(0x184d2a53), uint32LE(3), Buffer.from('abc')])

describe('LZ4', () => {
  test.each(['linked', 'checksums', '4mb-blocks'])('reads the lz4 tool’s frames: %s', (name) => {
    expectInflates('lz4', fixture(`lz4-${name}`), payload())
  })

  test('reads any sequences', () => {
    fc.assert(
      fc.property(programs, ({ steps, output }) => expectInflates('lz4', lz4Frame([lz4Block(steps)]), output)),
      seeded,
    )
  })

  test('reads stored blocks, skippable frames and several frames', () => {
    const stored = lz4Frame([Buffer.from('one'), payload().subarray(0, 999)], { stored: true })
    const expected = Buffer.concat([Buffer.from('one'), payload().subarray(0, 999), payload()])
    expectInflates('lz4', Buffer.concat([stored, skippableFrame, fixture('lz4-linked')]), expected)
  })

  test('lets a block refer to the one before only if they are linked', () => {
    const blocks = [Buffer.of(0x10, 7), lz4Block([{ literal: Buffer.of(), distance: 1, length: 4 }])]
    expectInflates('lz4', lz4Frame(blocks, { flags: 0x40 }), Buffer.alloc(5, 7))
    expect(() => inflated('lz4', lz4Frame(blocks))).toThrow(failure('CORRUPT_BATCH'))
    expect(() => inflated('lz4', lz4Frame(blocks.slice(1), { flags: 0x40 }))).toThrow(failure('CORRUPT_BATCH'))
  })
})

describe('snappy', () => {
  const xerial = entries(fixture('v2-snappy'))[0].subarray(61)
  const plain = entries(fixture('v2-none'))[0].subarray(61)

  test('reads a raw block, either byte order of the xerial versions, and joined streams', () => {
    expectInflates('snappy', xerial, plain)
    expectInflates('snappy', xerial.subarray(20), plain)
    expectInflates(
      'snappy',
      Buffer.concat([xerial.subarray(0, 8), uint32LE(1), uint32LE(1), xerial.subarray(16)]),
      plain,
    )
    expectInflates('snappy', Buffer.concat([xerial, xerial]), Buffer.concat([plain, plain]))
  })

  test('reads any elements', () => {
    fc.assert(
      fc.property(programs, ({ steps, output }) => expectInflates('snappy', snappyBlock(steps, output.length), output)),
      seeded,
    )
  })

  test.each([
    ['a copy from before the start', [5, 0, 7, 1, 2]],
    ['a copy from distance 0', [5, 0, 7, 1, 0]],
    ['a copy from 4 GB back', [5, 0, 7, 15, 255, 255, 255, 255]],
    ['a copy from 2 GB back', [5, 0, 7, 15, 255, 255, 255, 127]],
    ['a literal of 4 GB', [1, 252, 255, 255, 255, 255, 0, 7]],
    ['less than it states', [6, 0, 7, 1, 1]],
    ['more than it states', [4, 0, 7, 1, 1]],
    ['a size that its bytes cannot reach', [...uvarint(200 * MIB), 0, 7]],
  ])('refuses %s', (_, bytes) => {
    expect(() => inflated('snappy', Buffer.from(bytes))).toThrow(failure('CORRUPT_BATCH'))
  })
})

test('gzip reads several members', () => {
  expectInflates(
    'gzip',
    Buffer.concat([zlib.gzipSync(payload()), zlib.gzipSync('end')]),
    Buffer.concat([payload(), Buffer.from('end')]),
  )
})

describe.runIf(hasZstd)('zstd', () => {
  test('reads the zstd tool’s frames, alone and joined', () => {
    const [sized, unsized] = [fixture('zstd-sized'), fixture('zstd-unsized')]
    expectInflates('zstd', sized, payload())
    expectInflates('zstd', unsized, payload())
    expectInflates('zstd', Buffer.concat([unsized, skippableFrame, sized]), Buffer.concat([payload(), payload()]))
  })

  test.each([4 * MIB - 1, 4 * MIB, 9 * MIB])('reads %d bytes', (size) => {
    const bytes = Buffer.alloc(size, payload())
    expectInflates('zstd', zlib.zstdCompressSync(bytes), bytes)
  })

  test('reads the next frame well after a bad one', () => {
    const bad = fixture('zstd-sized')
    bad[bad.length - 1] ^= 1
    expect(() => inflated('zstd', bad)).toThrow(failure('CORRUPT_BATCH'))
    expectInflates('zstd', fixture('zstd-sized'), payload())
  })
})

test.runIf(!hasZstd)('without zstd in Node, the error names both cures', () => {
  const { error } = drain(fixture('v2-zstd'))
  expect(error).toMatchObject({
    code: 'UNSUPPORTED_CODEC',
    offset: 0n,
    message: expect.stringMatching(/22\.15.*codecs\.zstd/),
  })
})

describe.each([
  ['gzip', zlib.gzipSync(payload())],
  ['snappy', entries(fixture('v2-snappy'))[0].subarray(61 + 20)],
  ['lz4', fixture('lz4-checksums')],
  ...(hasZstd ? [['zstd', fixture('zstd-unsized')]] : []),
] as [Codec, Buffer][])('damaged %s', (codec, compressed) => {
  test('is refused when cut at any byte', () => {
    for (const length of range(1, compressed.length)) {
      expect(() => inflated(codec, compressed.subarray(0, length)), `${length}`).toThrow(/corrupt/)
    }
  })

  test('never shows what was inflated before it', () => {
    const outcome = (bytes: Buffer, before: number) => {
      inflated(
        'lz4',
        lz4Frame([lz4Block([{ literal: Buffer.alloc(4000, before), distance: 1, length: 300_000 }])], { sizeCode: 7 }),
      )
      try {
        return inflated(codec, bytes).toString('latin1')
      } catch (error) {
        expect(error).toHaveProperty('code', expect.stringMatching(/^(CORRUPT_BATCH|BATCH_TOO_LARGE)$/))
        return undefined
      }
    }
    fc.assert(
      fc.property(fc.nat(compressed.length - 1), fc.nat(255), (at, byte) => {
        const bytes = Buffer.from(compressed).fill(byte, at, at + 1)
        expect(outcome(bytes, 0x11) === outcome(bytes, 0xff)).toBe(true)
      }),
      seeded,
    )
  })
})

describe('the limit on inflated size', () => {
  test('lets outsize batches through', () => {
    expectInflates('lz4', lz4Zeros(3), Buffer.alloc(12 * MIB))
    expectInflates('snappy', snappyZeros(200_000), Buffer.alloc(12_800_001))
    expectInflates('lz4', fixture('lz4-linked'), payload())
  })

  const rleBlocks = Buffer.alloc(4 * 4096, Buffer.of(2, 0, 0x10, 0))
  test.each([
    ['gzip', () => Buffer.concat([zlib.gzipSync('a'), Buffer.alloc(MIB), uint32LE(512 * MIB)])],
    ['snappy', () => snappyZeros(4 * MIB)],
    ['lz4', () => lz4Zeros(200)],
    ...(hasZstd
      ? [['zstd', () => Buffer.concat([uint32LE(0xfd2fb528), Buffer.of(0, 0x58), rleBlocks, Buffer.of(1, 0, 0)])]]
      : []),
  ] as [Codec, () => Buffer][])('refuses a %s bomb without inflating it', (codec, bomb) => {
    const batch = batchAround(bomb(), { codec: CODEC_IDS[codec] })
    const before = process.memoryUsage().arrayBuffers
    expect(drain(batch).error).toMatchObject({ code: 'BATCH_TOO_LARGE', topic: 'orders', partition: 3, offset: 0n })
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(MIB)
  })
})

describe('codecs', () => {
  const batchOf = (text: string, baseOffset: bigint) =>
    batchAround(encodeBatch({ records: [{ value: Buffer.from(text) }] }).subarray(61), {
      codec: CODEC_IDS.zstd,
      baseOffset,
    })
  const log = Buffer.concat([batchOf('one', 0n), batchOf('two', 1n)])

  test('a decoder of the user’s is used, and may reuse its memory', () => {
    const memory = new Uint8Array(100)
    const zstd = (bytes: Buffer) => memory.subarray(0, bytes.copy(memory))
    expect(drain(log, {}, { codecs: { zstd } }).records.map(({ value }) => String(value))).toEqual(['one', 'two'])
  })

  test.each([
    ['throws', () => JSON.parse('{'), 'CORRUPT_BATCH'],
    ['is asynchronous', async () => new Uint8Array(), 'UNSUPPORTED_CODEC'],
    ['gives too much', () => new Uint8Array(101), 'BATCH_TOO_LARGE'],
  ])('one that %s gives a coded error', (_, zstd, code) => {
    expect(drain(log, {}, { codecs: { zstd }, maxInflatedBytes: 100 }).error).toMatchObject({ code, offset: 0n })
  })

  test('an unknown compression type is named', () => {
    expect(drain(batchAround([1], { codec: 6 })).error).toMatchObject({
      code: 'UNSUPPORTED_CODEC',
      message: expect.stringContaining('type 6'),
    })
  })
})
