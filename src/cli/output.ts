import { messageOf } from '../errors.ts'
import { deferred } from '../time.ts'

/** After an interruption, a reader has this long to take the rest of a write. */
const GRACE_MS = 500

/** Standard output, where each write says whether all of it got out. */
export class Output {
  readonly isTerminal = process.stdout.isTTY === true
  #giveUp: (() => void) | undefined

  constructor(interrupted: AbortSignal) {
    // The write's callback gets the same error.
    process.stdout.on('error', () => {})
    interrupted.addEventListener('abort', () => setInterval(() => this.#giveUp?.(), GRACE_MS).unref())
  }

  /** For text after which nothing follows. */
  async show(text: string): Promise<void> {
    await this.write(text)
  }

  /** False if the reader has gone, or does not read after an interruption. One write at a time. */
  write(data: Uint8Array | string): Promise<boolean> {
    const { promise, resolve, reject } = deferred<boolean>()
    this.#giveUp = () => resolve(false)
    process.stdout.write(data, (error?: NodeJS.ErrnoException | null) => {
      if (!error) resolve(true)
      else if (error.code === 'EPIPE' || error.code === 'ECONNRESET') resolve(false)
      else reject(new Error(`Cannot write the output: ${messageOf(error)}`, { cause: error }))
    })
    return promise
  }
}
