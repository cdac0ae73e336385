import { write } from 'node:fs'
import { isatty } from 'node:tty'
import { deferred } from '../../async.ts'
import { messageOf } from '../../errors.ts'

const STDOUT = 1
/** After an interruption, a reader that takes no piece for this long is given up. */
const STALLED_MS = 500
/** And so is one that is still reading after this long. */
const GRACE_MS = 5000
/** A write shows no progress until it ends, so it is sized to end this soon. */
const PIECE_MS = 50
const MIN_PIECE_BYTES = 16 * 1024
const MAX_PIECE_BYTES = 4 * 2 ** 20

type Written = (error?: NodeJS.ErrnoException | null) => void

/**
 * Standard output, where each write says whether all of it got out. A worker thread does the writing, since
 * `process.stdout` would stop feeding a pipe whenever the main thread decodes.
 */
export class Output {
  readonly isTerminal = isatty(STDOUT)
  /** As much as the reader has lately taken in a moment. */
  pieceBytes = MIN_PIECE_BYTES
  /** For a terminal, and for a pipe that was made non-blocking, as `2>&1` does. Opening it makes a pipe so. */
  #stream = this.isTerminal ? openStream() : undefined
  #pieceStartedAt = 0
  #giveUp: (() => void) | undefined

  constructor(interrupted: AbortSignal) {
    interrupted.addEventListener('abort', () => {
      const interruptedAt = performance.now()
      setInterval(() => {
        const now = performance.now()
        if (now - this.#pieceStartedAt >= STALLED_MS || now - interruptedAt >= GRACE_MS) this.#giveUp?.()
      }, STALLED_MS).unref()
    })
  }

  /** For text after which nothing follows. */
  async show(text: string): Promise<void> {
    await this.write(text)
  }

  /** False if the reader has gone, or does not read after an interruption. One write at a time. */
  write(data: Buffer | string): Promise<boolean> {
    const { promise, resolve, reject } = deferred<boolean>()
    this.#giveUp = () => resolve(false)
    this.#send(typeof data === 'string' ? Buffer.from(data) : data, (error) => {
      if (!error) resolve(true)
      else if (error.code === 'EPIPE' || error.code === 'ECONNRESET') resolve(false)
      else reject(new Error(`Cannot write the output: ${messageOf(error)}`, { cause: error }))
    })
    return promise
  }

  #send(bytes: Buffer, done: Written): void {
    const piece = bytes.subarray(0, this.pieceBytes)
    this.#pieceStartedAt = performance.now()
    const sent = (error: Parameters<Written>[0], count = piece.length): void => {
      if (error) return done(error)
      this.#resize(count)
      if (count === bytes.length) done()
      else this.#send(bytes.subarray(count), done)
    }
    if (this.#stream) this.#stream.write(piece, (error) => sent(error))
    else {
      write(STDOUT, piece, (error, count) => {
        if (error?.code !== 'EAGAIN') return sent(error, count)
        this.#stream = openStream()
        this.#send(bytes, done)
      })
    }
  }

  #resize(sentBytes: number): void {
    const ms = performance.now() - this.#pieceStartedAt
    // A pipe takes its first bytes at once however slow its reader is, so a quick write only allows twice its size.
    const bytes = ms > PIECE_MS ? (sentBytes * PIECE_MS) / ms : Math.max(this.pieceBytes, 2 * sentBytes)
    this.pieceBytes = Math.min(MAX_PIECE_BYTES, Math.max(MIN_PIECE_BYTES, Math.floor(bytes)))
  }
}

function openStream(): NodeJS.WriteStream {
  // The write's callback gets the same error.
  return process.stdout.on('error', () => {})
}
