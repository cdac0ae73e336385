import { write } from 'node:fs'
import { isatty } from 'node:tty'
import { messageOf } from '../errors.ts'
import { deferred } from '../time.ts'

const STDOUT = 1
/** After an interruption, a reader has this long to take the rest of a write. */
const GRACE_MS = 500

type Written = (error?: NodeJS.ErrnoException | null) => void

/**
 * Standard output, where each write says whether all of it got out. A worker thread does the writing, since
 * `process.stdout` would stop feeding a pipe whenever the main thread decodes.
 */
export class Output {
  readonly isTerminal = isatty(STDOUT)
  /** For a terminal, and for a pipe that was made non-blocking, as `2>&1` does. Opening it makes a pipe so. */
  #stream = this.isTerminal ? openStream() : undefined
  #giveUp: (() => void) | undefined

  constructor(interrupted: AbortSignal) {
    interrupted.addEventListener('abort', () => setInterval(() => this.#giveUp?.(), GRACE_MS).unref())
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
    if (this.#stream) this.#stream.write(bytes, done)
    else {
      write(STDOUT, bytes, (error, count) => {
        if (error?.code === 'EAGAIN') this.#stream = openStream()
        else if (error || count === bytes.length) return done(error)
        this.#send(error ? bytes : bytes.subarray(count), done)
      })
    }
  }
}

function openStream(): NodeJS.WriteStream {
  // The write's callback gets the same error.
  return process.stdout.on('error', () => {})
}
