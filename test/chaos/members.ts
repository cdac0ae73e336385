import { type ChildProcess, fork } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { tieToParent } from '../support/kafka/index.ts'
import type { Plan } from './application.ts'
import type { Violation } from './checker.ts'
import type { Event } from './history.ts'
import type { Brief, Order } from './member.ts'

/** A consumer process, seen from outside. */
export class MemberProcess {
  readonly name: string
  running = true
  readonly exited: Promise<void>
  readonly #file: string
  readonly #child: ChildProcess
  #killedAt: number | undefined
  #stderr = ''

  constructor(name: string, seed: number, plan: Plan, folder: string) {
    this.name = name
    this.#file = join(folder, name)
    const brief: Brief = { member: name, seed, file: this.#file, plan }
    const script = fileURLToPath(new URL('member.ts', import.meta.url))
    this.#child = tieToParent(
      fork(script, [JSON.stringify(brief)], {
        execArgv: ['--import', 'tsx'],
        stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      }),
    )
    this.#child.stderr?.setEncoding('utf8').on('data', (text) => (this.#stderr += text))
    this.exited = new Promise((resolve) => {
      this.#child.once('close', (_code, signal) => {
        this.running = false
        if (signal === 'SIGKILL') this.#killedAt = Date.now()
        resolve()
      })
    })
  }

  /** A process that is just ending takes no more orders. */
  order(order: Order): void {
    this.#child.send(order, () => {})
  }

  signal(signal: 'SIGKILL' | 'SIGSTOP' | 'SIGCONT'): void {
    this.#child.kill(signal)
  }

  events(): Event[] {
    const lines = existsSync(this.#file) ? readFileSync(this.#file, 'utf8').split('\n').slice(0, -1) : []
    const events: Event[] = lines.map((line) => JSON.parse(line))
    if (this.#killedAt !== undefined) events.push({ at: this.#killedAt, member: this.name, type: 'killed' })
    return events
  }

  violations(): Violation[] {
    if (!this.#child.exitCode) return []
    return [
      { rule: 'fatal', message: `${this.name} exited with ${this.#child.exitCode}: ${this.#stderr.slice(-2000)}` },
    ]
  }
}
