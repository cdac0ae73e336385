import { Region, type Span } from '../region.ts'

const SLAB_BYTES = 512 * 1024

/** How far the copies below may write past the bytes they were asked for. */
const SLACK = 16

let slab: Region | undefined
let used = 0

/**
 * Room for up to `maxBytes` of output. Small batches share a slab, which saves an allocation each. A slab is filled
 * once and then left to the garbage collector, so bytes that `claim` has passed are never written again.
 */
export function reserve(maxBytes: number): Span {
  const size = maxBytes + SLACK
  if (size > SLAB_BYTES / 2) return { region: new Region(Buffer.allocUnsafeSlow(size)), start: 0, end: maxBytes }
  if (slab === undefined || used + size > slab.bytes.length) {
    slab = new Region(Buffer.allocUnsafeSlow(SLAB_BYTES))
    used = 0
  }
  return { region: slab, start: used, end: used + maxBytes }
}

/** Keeps the reserved room up to `end`. */
export function claim(room: Span, end: number): Span {
  if (room.region === slab) used = end
  room.end = end
  return room
}

/** From here a call into the runtime beats a loop. */
const LONG_COPY = 256

/** Copies input to reserved room. The caller has checked the bounds. */
export function copyLiteral(source: Region, from: number, target: Region, to: number, length: number): void {
  target.bytes.set(source.slice(from, from + length), to)
}

/** Copies 16 bytes in order, so the ranges may overlap as long as they start at least 4 apart. */
export function copy16(source: DataView, from: number, target: DataView, to: number): void {
  target.setInt32(to, source.getInt32(from, true), true)
  target.setInt32(to + 4, source.getInt32(from + 4, true), true)
  target.setInt32(to + 8, source.getInt32(from + 8, true), true)
  target.setInt32(to + 12, source.getInt32(from + 12, true), true)
}

export function isShortLiteral(from: number, length: number, sourceBytes: number): boolean {
  return length < LONG_COPY && from + length + SLACK <= sourceBytes
}

/** Repeats earlier output, for the matches that `copy16` does not suit: very near or very long. */
export function repeat({ bytes }: Region, to: number, distance: number, length: number): void {
  const from = to - distance
  const end = to + length
  if (length < LONG_COPY) {
    for (; to < end; to++) bytes[to] = bytes[to - distance]!
    return
  }
  // Each round doubles the stretch that is already periodic.
  for (; to < end; to += to - from) bytes.copyWithin(to, from, Math.min(to, from + end - to))
}

export function isShortMatch(distance: number, length: number): boolean {
  return distance >= 4 && length < LONG_COPY
}
