/** How far the copies below may read and write past the bytes that are wanted. */
const SLACK = 16

/** Enough for all but outsize batches. Pages that are never touched cost nothing. */
export const WORKSPACE_BYTES = 4 * 1024 * 1024

/** From here a call into the runtime beats a loop. */
const LONG_COPY = 256

function area(size: number): { bytes: Buffer; view: DataView } {
  const bytes = Buffer.allocUnsafeSlow(size + 2 * SLACK)
  return { bytes, view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length) }
}

const usual = area(2 * WORKSPACE_BYTES)
// An exported name is looked up on each use, but a local constant is compiled in.
const work = { bytes: usual.bytes, view: usual.view }

/**
 * Where snappy, LZ4 and zstd inflate. V8 compiles the address of a long-lived buffer into the loops that use it, and
 * the memory stays in cache, which gains far more than the copies in and out cost. The application never sees it.
 */
export const workspace = work

/** Puts `compressed` at position 0. `run` writes from `start` and says where it stopped; that output is returned. */
export function inWorkspace(compressed: Buffer, maxOutputBytes: number, run: (start: number) => number): Buffer {
  const outsize = compressed.length + maxOutputBytes > 2 * WORKSPACE_BYTES
  if (outsize) Object.assign(work, area(compressed.length + maxOutputBytes))
  try {
    work.bytes.set(compressed)
    const start = compressed.length + SLACK
    return work.bytes.subarray(start, run(start))
  } finally {
    if (outsize) Object.assign(work, usual)
  }
}

/** Takes output out of the workspace, where the next batch would overwrite it. */
export function lasting(output: Buffer): Buffer {
  return output.buffer === usual.bytes.buffer ? Buffer.from(output) : output
}

const copy8 = (from: number, to: number): void => {
  const { view } = work
  view.setInt32(to, view.getInt32(from, true), true)
  view.setInt32(to + 4, view.getInt32(from + 4, true), true)
}

// Most runs are short, and copying too much is cheaper than a mispredicted branch.

/** Copies input to output. */
export function copyLiteral(from: number, to: number, length: number): void {
  copy8(from, to)
  if (length > LONG_COPY) copySlowly(from, to, to + length)
  else for (let i = 8; i < length; i += 8) copy8(from + i, to + i)
}

/** Copies forwards as if byte by byte, so a run that overlaps its source repeats. */
export function copyRun(from: number, to: number, length: number): void {
  if (to - from < 4 || length > LONG_COPY) return copySlowly(from, to, to + length)
  copy8(from, to)
  copy8(from + 8, to + 8)
  for (let i = 16; i < length; i += 8) copy8(from + i, to + i)
}

function copySlowly(from: number, to: number, end: number): void {
  const { bytes } = work
  if (end - to <= LONG_COPY) while (to < end) bytes[to++] = bytes[from++]!
  // Each round doubles the stretch that is already periodic.
  else for (; to < end; to += to - from) bytes.copyWithin(to, from, Math.min(to, from + end - to))
}
