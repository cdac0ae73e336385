import { Worker } from 'node:worker_threads'
import { deferred } from '../../async.ts'
import type { Endpoint, Transport, TransportListener } from '../../cluster/transport.ts'
import type { InflatedRun } from '../../protocol/records/index.ts'
import type { FromThread, ToThread } from './messages.ts'
import { WORKER_SOURCE } from './source.ts'

/** Told if the thread dies. */
export type ThreadUser = (cause: unknown) => void

/** Those that are running, for all consumers of this process. */
const running: Thread[] = []
const ending = new Set<Promise<unknown>>()

/** Resolves when the threads that nobody uses any longer have exited. */
export function threadsEnded(): Promise<unknown> {
  return Promise.all(ending)
}

export function threadsAreAllowed(): boolean {
  const { permission } = process as { permission?: { has(scope: string): boolean } }
  return WORKER_SOURCE !== undefined && (permission?.has('worker') ?? true)
}

/** The main thread's side of one worker. It ends when it has no user and no socket. */
export class Thread {
  readonly #started = deferred()
  readonly #worker: Worker
  readonly #users = new Set<ThreadUser>()
  readonly #sockets = new Map<number, (message: FromThread) => void>()
  /** Answered in order. A map's discarded tables would keep every result alive until a full collection. */
  readonly #jobs: ((run: InflatedRun | undefined) => void)[] = []
  #lastId = 0

  /** The process's thread of that number, which is started if need be. */
  static use(index: number, user: ThreadUser): Thread {
    const thread = (running[index] ??= new Thread())
    thread.#users.add(user)
    return thread
  }

  private constructor() {
    // No flags and no environment, so that the application's loaders and agents are not started in it.
    const isolated = { execArgv: [], env: {}, stdout: true, stderr: true }
    this.#worker = new Worker(WORKER_SOURCE as string, {
      ...isolated,
      eval: true,
      name: 'odradek-fetch',
      resourceLimits: { maxYoungGenerationSizeMb: 4 },
    })
    this.#worker.on('message', (message: FromThread) => this.#receive(message))
    this.#worker.on('messageerror', (error) => this.#end(error))
    this.#worker.on('error', (error) => this.#end(error))
    this.#worker.on('exit', (code) => this.#end(new Error(`It ended with code ${code}`)))
  }

  /** Never settles if it dies first. */
  get started(): Promise<void> {
    return this.#started.promise
  }

  get sockets(): number {
    return this.#sockets.size
  }

  get jobs(): number {
    return this.#jobs.length
  }

  release(user: ThreadUser): void {
    this.#users.delete(user)
    this.#endIfUnused()
  }

  dial(endpoint: Endpoint, listener: TransportListener, maxResponseBytes: number, checkCrc: boolean): Transport {
    const id = ++this.#lastId
    this.#post({ id, type: 'connect', endpoint, maxResponseBytes, checkCrc })
    const transport = {
      bytesRead: 0,
      // A copy of its own, since a view would be cloned with all the memory behind it.
      write: (parts: readonly Uint8Array[]) =>
        this.#post({ id, type: 'write', request: new Uint8Array(Buffer.concat(parts)) }),
      close: (): void => {
        this.#sockets.delete(id)
        this.#post({ id, type: 'close' })
        this.#endIfUnused()
      },
    }
    this.#sockets.set(id, (message) => {
      if (message.type === 'reached') listener.reached(message.stage)
      else if (message.type === 'lost') listener.lost(message.cause && Object.assign(new Error(), message.cause))
      else if (message.type === 'arriving' || message.type === 'frame') {
        transport.bytesRead = message.bytesRead
        const accepted = listener.accept(message.size, message.correlationId, message.firstByteMs)
        if (accepted && message.type === 'frame') listener.frame(Buffer.from(message.memory), message.verified)
      }
    })
    return transport
  }

  inflate(bytes: Buffer, maxBytes: number): Promise<InflatedRun | undefined> {
    const id = ++this.#lastId
    const run = Buffer.allocUnsafeSlow(bytes.length)
    run.set(bytes)
    this.#worker.postMessage({ id, type: 'inflate', run, maxBytes } satisfies ToThread, [run.buffer as ArrayBuffer])
    return new Promise((resolve) => this.#jobs.push(resolve))
  }

  #post(message: ToThread): void {
    this.#worker.postMessage(message)
  }

  #receive(message: FromThread): void {
    if (message.type === 'started') this.#started.resolve()
    else if (message.type === 'inflated') this.#jobs.shift()?.(message.run)
    else this.#sockets.get(message.id)?.(message)
  }

  #endIfUnused(): void {
    if (this.#users.size === 0 && this.#sockets.size === 0) this.#end(undefined)
  }

  #end(cause: unknown): void {
    const index = running.indexOf(this)
    if (index < 0) return
    // oxlint-disable-next-line typescript/no-array-delete -- the others keep their numbers
    delete running[index]
    const exit: Promise<unknown> = this.#worker.terminate().then(() => ending.delete(exit))
    ending.add(exit)
    for (const user of this.#users) user(cause)
    for (const [id, receive] of this.#sockets) receive({ id, type: 'lost', cause: { message: 'Its thread has ended' } })
    for (const resolve of this.#jobs.splice(0)) resolve(undefined)
  }
}
