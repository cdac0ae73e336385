import type { Transform } from 'node:stream'
import zlib from 'node:zlib'
import { BadBatch, corrupt, inflatesPast } from '../bad-batch.ts'
import type { Region } from '../region.ts'
import { lasting, WORKSPACE_BYTES, workspace } from './workspace.ts'

type Stretch = [bytes: Buffer, from: number, length: number]

/** The synchronous side of a `node:zlib` stream. It is not documented, so `engineIsSound` tries it before use. */
interface Engine extends Transform {
  _handle: { writeSync(flush: number, ...inputThenOutput: [...Stretch, ...Stretch]): void }
  /** After a write: the output room and the input that are left. */
  _writeState: Uint32Array
}

interface NodeZstd {
  zstdCompressSync(bytes: Buffer): Buffer
  zstdDecompressSync(bytes: Buffer, options: { maxOutputLength: number }): Buffer
  createZstdDecompress(): Engine
}

/** Undefined before Node 22.15. */
export const nodeZstd = 'createZstdDecompress' in zlib ? (zlib as unknown as NodeZstd) : undefined

const MAGIC = 0xfd2fb528
const SKIPPABLE_MAGIC = 0x184d2a50
const MAX_BLOCK_BYTES = 128 * 1024
const RLE_BLOCK = 1
const COMPRESSED_BLOCK = 2

interface Frame {
  end: number
  skippable: boolean
  /** The least it inflates to. Streaming writers such as Java's state no size. */
  minBytes: number
}

/** Some Node versions stop after one frame, and take a cut frame for a whole one, so frames are delimited here. */
function walkFrame({ view, bytes }: Region, at: number, limit: number): Frame {
  const need = (end: number): number => {
    if (end > limit) throw corrupt('its zstd data is cut short')
    return end
  }
  need(at + 8)
  const magic = view.getUint32(at, true)
  if (magic >>> 4 === SKIPPABLE_MAGIC >>> 4) {
    return { end: need(at + 8 + view.getUint32(at + 4, true)), skippable: true, minBytes: 0 }
  }
  if (magic !== MAGIC) throw corrupt('its zstd data has no frame header')
  const flags = view.getUint8(at + 4)
  const singleSegment = (flags >> 5) & 1
  const sizeBytes = flags >> 6 === 0 ? singleSegment : 1 << (flags >> 6)
  const dictionaryBytes = (1 << (flags & 3)) >> 1
  at = need(at + 6 - singleSegment + dictionaryBytes + sizeBytes)
  let stated = 0
  for (let i = 1; i <= sizeBytes; i++) stated = stated * 256 + bytes[at - i]!
  if (sizeBytes === 2) stated += 256

  let minBytes = 0
  let maxBytes = 0
  for (let last = 0; last === 0; ) {
    const header = bytes.readUIntLE(need(at + 3) - 3, 3)
    const type = (header >> 1) & 3
    const size = header >> 3
    last = header & 1
    minBytes += type === COMPRESSED_BLOCK ? 0 : size
    maxBytes += type === COMPRESSED_BLOCK ? MAX_BLOCK_BYTES : size
    at += 3 + (type === RLE_BLOCK ? 1 : size)
  }
  const end = need(at + (flags & 4))
  if (stated > maxBytes) throw corrupt('its zstd frame states an impossible size')
  return { end, skippable: false, minBytes: Math.max(stated, minBytes) }
}

/**
 * Kept from frame to frame. `zstdDecompressSync` sets up a context and a window of megabytes on each call, which
 * costs half as much again on a full batch and many times as much on a small one. It holds no event loop open.
 */
let idleEngine: Engine | undefined

/** Hands the output over in pieces, which are valid only during the call. */
function inflateFrame(zstd: NodeZstd, bytes: Buffer, at: number, end: number, take: (piece: Buffer) => void): void {
  // Errors are read from `errored`, before the stream gets to emit them.
  const engine = idleEngine ?? zstd.createZstdDecompress().on('error', () => {})
  idleEngine = undefined
  const output = workspace.bytes.subarray(0, WORKSPACE_BYTES)
  try {
    for (let room = 0; room === 0; ) {
      engine._handle.writeSync(0, bytes, at, end - at, output, 0, output.length)
      if (engine.errored) throw engine.errored
      room = engine._writeState[0]!
      at = end - engine._writeState[1]!
      take(output.subarray(0, output.length - room))
    }
    if (at !== end) throw corrupt('its zstd frame ends early')
    idleEngine = engine
  } finally {
    if (idleEngine !== engine) engine.destroy()
  }
}

/** Frames and what they hold. The last has a wrong checksum. */
const SAMPLES = [
  { frame: '28b52ffd2003190000616263', text: 'abc' },
  { frame: '28b52ffd20052b00007a', text: 'zzzzz' },
  { frame: '28b52ffd240319000061626300000000', text: undefined },
]

/** Whether this Node's engine behaves as `inflateFrame` expects: whole output, from frame to frame, and errors seen. */
function engineIsSound(zstd: NodeZstd): boolean {
  return SAMPLES.every(({ frame, text }) => {
    // Past the start of its buffer, as in a fetch response.
    const input = Buffer.from(`00${frame}`, 'hex')
    let output: string | undefined
    try {
      inflateFrame(zstd, input, 1, input.length, (piece) => {
        if (piece.length === WORKSPACE_BYTES) throw new RangeError('The engine did not say how much it wrote')
        output = piece.toString()
      })
    } catch {
      return text === undefined
    }
    return output === text
  })
}

/** A binding that is called with the wrong arguments aborts the process, so it is not even tried on other majors. */
const TESTED_NODE_MAJORS = [24, 26]
let useEngine: boolean | undefined

export function inflateZstd(source: Region, start: number, end: number, maxBytes: number): Buffer {
  if (nodeZstd === undefined) {
    throw new BadBatch(
      'UNSUPPORTED_CODEC',
      'is compressed with zstd, which this Node.js lacks: use Node.js 22.15 or later, or pass a decoder as codecs.zstd',
    )
  }
  useEngine ??= TESTED_NODE_MAJORS.includes(Number.parseInt(process.versions.node)) && engineIsSound(nodeZstd)
  const pieces: Buffer[] = []
  let total = 0
  for (let at = start; at < end; ) {
    const frame = walkFrame(source, at, end)
    if (total + frame.minBytes > maxBytes) throw inflatesPast(maxBytes)
    const take = (piece: Buffer): void => {
      total += piece.length
      if (total > maxBytes) throw inflatesPast(maxBytes)
      const isLast = frame.end === end && piece.length < WORKSPACE_BYTES
      if (piece.length > 0) pieces.push(isLast ? piece : lasting(piece))
    }
    if (!frame.skippable) {
      if (useEngine) inflateFrame(nodeZstd, source.bytes, at, frame.end, take)
      else take(nodeZstd.zstdDecompressSync(source.slice(at, frame.end), { maxOutputLength: maxBytes }))
    }
    at = frame.end
  }
  return pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces)
}
