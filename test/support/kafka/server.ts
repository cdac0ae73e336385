import type { ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { type JavaOptions, spawnJava } from './jvm.ts'
import { waitFor } from './wait.ts'

const LOG_TAIL_CHARS = 200_000
const START_TIMEOUT_MS = 120_000
const STOP_TIMEOUT_MS = 20_000

export class PortTakenError extends Error {}

/** A broker or ZooKeeper process that can be ended, paused and started again. */
export class JavaServer {
  /** The end of its log. */
  log = ''
  readonly #launch: () => Promise<ChildProcess>
  readonly #readyLine: RegExp
  #child: Promise<ChildProcess> | undefined
  #process: ChildProcess | undefined

  constructor(mainClass: string, configFile: string, readyLine: RegExp, options: JavaOptions) {
    this.#launch = () => spawnJava(mainClass, [configFile], { ...options, logLevel: 'info' })
    this.#readyLine = readyLine
  }

  get pid(): number | undefined {
    return this.#process?.pid
  }

  /** Resolves when it serves. Does nothing if it runs already. */
  async start(): Promise<void> {
    if (this.#child) return
    this.#child = this.#launch()
    const child = await this.#child
    let ready = false
    let closed = false
    this.#process = child
    this.log = ''
    child.once('close', () => {
      closed = true
      this.#child = this.#process = undefined
    })
    for (const output of [child.stdout, child.stderr]) {
      output?.on('data', (chunk) => {
        this.log += chunk
        ready ||= this.#readyLine.test(this.log)
        if (this.log.length > 2 * LOG_TAIL_CHARS) this.log = this.log.slice(-LOG_TAIL_CHARS)
      })
    }
    const what = () => `the server to start. Its log ends:\n${this.log.slice(-4000)}`
    const portTaken = () => this.log.includes('Address already in use')
    await waitFor(() => ready || closed || portTaken(), what, START_TIMEOUT_MS)
    if (!ready) throw new (portTaken() ? PortTakenError : Error)(`Gave up waiting for ${what()}`)
  }

  /** SIGKILL: a crash. */
  kill(): Promise<void> {
    return this.#end('SIGKILL')
  }

  /** SIGTERM: an orderly shutdown. A node without a quorum never finishes one, and is killed in the end. */
  async stop(): Promise<void> {
    const timer = setTimeout(() => this.#process?.kill('SIGKILL'), STOP_TIMEOUT_MS)
    this.thaw()
    await this.#end('SIGTERM').finally(() => clearTimeout(timer))
  }

  /** SIGSTOP: connections stay open and nothing answers. */
  freeze(): void {
    this.#process?.kill('SIGSTOP')
  }

  thaw(): void {
    this.#process?.kill('SIGCONT')
  }

  async #end(signal: NodeJS.Signals): Promise<void> {
    const child = await this.#child
    if (!child) return
    child.kill(signal)
    await once(child, 'close')
  }
}
