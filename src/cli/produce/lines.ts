import { fstatSync, open as openFile, read } from 'node:fs'
import { Socket } from 'node:net'
import { addAbortSignal } from 'node:stream'
import { promisify } from 'node:util'
import { abortable, closedError } from '../../async.ts'
import { Region } from '../../protocol/records/index.ts'
import { expandHome, unreadable } from '../connection/files.ts'

const STDIN = 0
const NEWLINE = 10
const RETURN = 13
const CHUNK_BYTES = 2 ** 20
const SHORT_LINE_BYTES = 256
const MAX_LINE_MIB = 256
const UTF8_MARK = 'efbbbf'
const UTF16_MARKS = ['fffe', 'feff']

/** A line that cannot be written. Whoever knows its number adds that. */
export class BadLine extends Error {}

/** A file, or standard input, in blocks of whole lines. A block is valid until the next is asked for. */
export async function* readBlocks(file: string | undefined, signal: AbortSignal): AsyncGenerator<Buffer> {
  /** The pieces of a line that has not ended yet. */
  let open: Buffer[] = []
  let openBytes = 0
  for await (const chunk of chunksOf(file, signal)) {
    const [firstEnd, lastEnd] = [chunk.indexOf(NEWLINE) + 1, chunk.lastIndexOf(NEWLINE) + 1]
    if (firstEnd > 0) {
      yield Buffer.concat([...open, chunk.subarray(0, firstEnd)])
      ;[open, openBytes] = [[], 0]
      yield chunk.subarray(firstEnd, lastEnd)
    }
    open.push(Buffer.from(chunk.subarray(lastEnd)))
    openBytes += chunk.length - lastEnd
    if (openBytes > MAX_LINE_MIB * 2 ** 20) throw new BadLine(`it is longer than ${MAX_LINE_MIB} MiB`)
  }
  yield Buffer.concat(open)
}

/** Cuts a block into lines. */
export class Lines {
  readonly #region: Region
  /** A string is searched with less of a cost for each call, which pays for the copy if lines are short. */
  readonly #text: string | undefined

  constructor(block: Buffer) {
    this.#region = new Region(block)
    this.#text = block.subarray(0, SHORT_LINE_BYTES).includes(NEWLINE) ? block.toString('latin1') : undefined
  }

  /** Where the line that begins at `start` ends, without its newline. */
  endOf(start: number): number {
    const { bytes } = this.#region
    const end = this.#text === undefined ? bytes.indexOf(NEWLINE, start) : this.#text.indexOf('\n', start)
    return end < 0 ? bytes.length : end
  }

  /** Without the carriage return of CRLF. */
  at(start: number, end: number): Buffer {
    return this.#region.slice(start, end > start && this.#region.bytes[end - 1] === RETURN ? end - 1 : end)
  }
}

/** A chunk may be overwritten once the next is asked for. */
async function* chunksOf(file = '-', signal: AbortSignal): AsyncGenerator<Buffer> {
  const path = file === '-' ? undefined : expandHome(file)
  try {
    const fd = path === undefined ? STDIN : await abortable(promisify(openFile)(path, 'r'), signal)
    const stats = fstatSync(fd)
    if (path === undefined && !stats.isFile() && !stats.isDirectory()) yield* addAbortSignal(signal, process.stdin)
    // A read from a pipe waits for its writer, and as a file's read it would keep the process from ending.
    else if (stats.isFIFO()) yield* addAbortSignal(signal, new Socket({ fd, writable: false }))
    else yield* fileChunks(fd, signal)
  } catch (error) {
    throw signal.aborted ? closedError() : unreadable(file, 'the command line', error)
  }
}

/** Reads into one buffer while the other is in use. A stream would take fresh memory for each chunk, which is slower. */
async function* fileChunks(fd: number, signal: AbortSignal): AsyncGenerator<Buffer> {
  const fill = (buffer: Buffer): Promise<{ buffer: Buffer; bytesRead: number }> => {
    const filling = promisify(read)(fd, buffer, 0, buffer.length, null)
    // Nobody waits for it if the chunk before has a bad line.
    filling.catch(() => {})
    return filling
  }
  let spare: Buffer = Buffer.allocUnsafe(CHUNK_BYTES)
  for (let filling = fill(Buffer.allocUnsafe(CHUNK_BYTES)); ; ) {
    const { buffer, bytesRead } = await abortable(filling, signal)
    if (bytesRead === 0) return
    filling = fill(spare)
    spare = buffer
    yield buffer.subarray(0, bytesRead)
  }
}

/** For the first line. */
export function withoutMark(line: Buffer): Buffer {
  if (UTF16_MARKS.includes(line.toString('hex', 0, 2))) throw new BadLine('the input is UTF-16. Save it as UTF-8')
  return line.toString('hex', 0, 3) === UTF8_MARK ? line.subarray(3) : line
}
