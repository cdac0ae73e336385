/** How far `copy8` may read and write past the bytes that are wanted. */
const SLACK = 16

/** Enough for all but outsize batches. Pages that are never touched cost nothing. */
export const WORKSPACE_BYTES = 4 * 1024 * 1024

interface Area {
  bytes: Buffer
  view: DataView
}

function area(size: number): Area {
  const bytes = Buffer.allocUnsafeSlow(size + SLACK)
  return { bytes, view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length) }
}

const usualInput = area(WORKSPACE_BYTES)
const usualOutput = area(WORKSPACE_BYTES)

/**
 * Where snappy, LZ4 and zstd inflate. V8 compiles the addresses of long-lived buffers into the loops that use them,
 * and the memory stays in cache, which gains far more than the copies in and out cost. Nothing outside sees it.
 */
export const workspace = { input: usualInput, output: usualOutput }

/** Puts `compressed` at the start of the input, and gives a copy of as many output bytes as `run` says it wrote. */
export function inWorkspace(compressed: Buffer, maxOutputBytes: number, run: () => number): Buffer {
  const outsize = Math.max(compressed.length, maxOutputBytes) > WORKSPACE_BYTES
  if (outsize) Object.assign(workspace, { input: area(compressed.length), output: area(maxOutputBytes) })
  try {
    workspace.input.bytes.set(compressed)
    const output = workspace.output.bytes.subarray(0, run())
    return outsize ? output : Buffer.from(output)
  } finally {
    if (outsize) Object.assign(workspace, { input: usualInput, output: usualOutput })
  }
}

// An exported name is looked up on each use, but a local constant is compiled in.
const work = workspace

/** From here a call into the runtime beats a loop. */
const LONG_COPY = 256

/** Copies in order, so the ranges may overlap if they start at least 4 apart. */
const copy8 = (source: DataView, from: number, to: number): void => {
  const target = work.output.view
  target.setInt32(to, source.getInt32(from, true), true)
  target.setInt32(to + 4, source.getInt32(from + 4, true), true)
}

/** Copies input to output. Most runs are short, and copying too much is cheaper than a mispredicted branch. */
export function copyLiteral(from: number, to: number, length: number): void {
  const { view } = work.input
  copy8(view, from, to)
  if (length > LONG_COPY) work.input.bytes.copy(work.output.bytes, to, from, from + length)
  else for (let i = 8; i < length; i += 8) copy8(view, from + i, to + i)
}

/** Repeats the output that lies `distance` back. */
export function copyMatch(distance: number, to: number, length: number): void {
  if (distance < 4 || length > LONG_COPY) return repeat(to - distance, to, to + length)
  const { view } = work.output
  const from = to - distance
  copy8(view, from, to)
  copy8(view, from + 8, to + 8)
  for (let i = 16; i < length; i += 8) copy8(view, from + i, to + i)
}

function repeat(from: number, to: number, end: number): void {
  const { bytes } = work.output
  if (end - to <= LONG_COPY) while (to < end) bytes[to++] = bytes[from++]!
  // Each round doubles the stretch that is already periodic.
  else for (; to < end; to += to - from) bytes.copyWithin(to, from, Math.min(to, from + end - to))
}
