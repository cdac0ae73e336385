import { type ChildProcess, fork } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { getPriority, setPriority } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'rolldown'
import { tieToParent } from '../support/kafka/index.ts'
import type { Plan } from './applications/index.ts'
import type { Violation } from './checker.ts'
import type { Event } from './history.ts'
import type { Brief, Order } from './member.ts'

const pathOf = (relative: string) => fileURLToPath(new URL(relative, import.meta.url))

/** Members run the built package, from one plain script: hundreds start in a run, and compiling would cost each a second. */
export async function buildMember(folder: string): Promise<void> {
  const resolveId = (id: string) => {
    const entry = /\/src\/((?:kafkajs\/)?index)\.ts$/.exec(id)?.[1]
    return entry ? { id: pathOf(`../../dist/${entry}.js`), external: 'absolute' as const } : null
  }
  const plugins = [{ name: 'built', resolveId }]
  await build({ input: pathOf('member.ts'), platform: 'node', plugins, output: { file: join(folder, 'member.mjs') } })
}

/** A consumer process, seen from outside. */
export class MemberProcess {
  readonly name: string
  running = true
  readonly exited: Promise<void>
  readonly #file: string
  readonly #child: ChildProcess
  #killedAt: number | undefined
  #stderr = ''

  constructor(name: string, seed: number, plan: Plan, folder: string, threads: boolean) {
    this.name = name
    this.#file = join(folder, name)
    const brief: Brief = { member: name, seed, file: this.#file, plan }
    this.#child = tieToParent(
      fork(join(folder, 'member.mjs'), [JSON.stringify(brief)], {
        execArgv: [],
        env: { ...process.env, ...(threads && { ODRADEK_FORCE_THREADS: '1' }) },
        stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      }),
    )
    // Among dozens of members, a broker would otherwise take a minute to restart, and leave no time for other faults.
    if (this.#child.pid) setPriority(this.#child.pid, Math.min(19, getPriority() + 8))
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
