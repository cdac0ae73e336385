// Virtual time, seeded chance, and processes that can be frozen or killed, all inside this one.
import crypto from 'node:crypto'
import { syncBuiltinESMExports } from 'node:module'
import FakeTimers from '@sinonjs/fake-timers'
import type { Random } from '../chaos/random.ts'

/** Far above what any history needs, so more can only be a loop that never waits. */
const MAX_STEPS = 1_000_000
const realImmediate = setImmediate
const TIMERS = [
  ['setTimeout', 'clearTimeout'],
  ['setInterval', 'clearInterval'],
  ['setImmediate', 'clearImmediate'],
] as const

/** A process. Every timer belongs to the one whose code set it. */
export class Host {
  state: 'running' | 'frozen' | 'dead' = 'running'
  /** With their callbacks, whose text says what has leaked. */
  readonly timers = new Map<unknown, () => void>()
  /** What fell due while it was frozen. */
  readonly overdue: (() => void)[] = []
}

export class World {
  /** Runs the brokers and the script. */
  readonly outside = new Host()
  readonly rejections: unknown[] = []
  readonly #clock: FakeTimers.Clock
  readonly #restore: () => void
  /** One timer fires at a time, and all the promises that it settles run before the next. */
  #current = this.outside

  constructor(random: Random) {
    const originals = { randomBytes: crypto.randomBytes, randomUUID: crypto.randomUUID }
    const originalRandom = Math.random
    const onRejection = (reason: unknown) => this.rejections.push(reason)
    // Member ids decide how partitions are dealt.
    const randomBytes = (size: number) => Buffer.from(Array.from({ length: size }, () => random.int(0, 255)))
    Object.assign(crypto, { randomBytes, randomUUID: () => randomBytes(16).toString('hex') })
    syncBuiltinESMExports()
    Math.random = random.next
    process.on('unhandledRejection', onRejection)
    this.#clock = FakeTimers.install({ now: Date.UTC(2025, 0), toFake: [...TIMERS.flat(), 'Date', 'performance'] })
    const fakes = Object.fromEntries(TIMERS.flat().map((name) => [name, globalThis[name]]))
    for (const [set, clear] of TIMERS) this.#attribute(set, clear)
    this.#restore = () => {
      Object.assign(globalThis, fakes)
      this.#clock.uninstall()
      process.off('unhandledRejection', onRejection)
      Math.random = originalRandom
      Object.assign(crypto, originals)
      syncBuiltinESMExports()
    }
  }

  get now(): number {
    return this.#clock.now - Date.UTC(2025, 0)
  }

  /** Runs `work` as `host`. Unlike a timer of its own, this cannot count as a leak. */
  post(host: Host, work: () => void, ms = 0): void {
    this.#clock.setTimeout(() => this.#enter(host, work), ms)
  }

  sleep(ms: number, host = this.outside): Promise<void> {
    return new Promise((resolve) => this.post(host, resolve, ms))
  }

  /** False if time ran out first. */
  async until(holds: () => boolean, limitMs: number): Promise<boolean> {
    for (const deadline = this.now + limitMs; !holds(); await this.sleep(100)) if (this.now > deadline) return false
    return true
  }

  thaw(host: Host): void {
    if (host.state !== 'frozen') return
    // Until it has caught up, what falls due queues behind, so that bytes keep their order.
    const catchUp = () => {
      const work = host.overdue.shift()
      if (host.state === 'dead') return
      if (!work) return void (host.state = 'running')
      this.#current = host
      work()
      this.#clock.setImmediate(catchUp)
    }
    this.#clock.setImmediate(catchUp)
  }

  /** Fires timers until `script` settles, and then gives the real ones back. */
  async run<T>(script: () => Promise<T>): Promise<T> {
    let settled = false
    const result = script().finally(() => (settled = true))
    result.catch(() => {})
    try {
      for (let step = 0; ; step++) {
        await new Promise((resolve) => realImmediate(resolve))
        if (settled) return await result
        if (step > MAX_STEPS) throw new Error(`Something spins: ${MAX_STEPS} timers have fired by ${this.now} ms`)
        this.#clock.next()
      }
    } finally {
      this.#restore()
    }
  }

  #enter(host: Host, work: () => void): void {
    if (host.state === 'frozen') host.overdue.push(work)
    if (host.state !== 'running') return
    this.#current = host
    work()
  }

  #attribute(set: (typeof TIMERS)[number][0], clear: (typeof TIMERS)[number][1]): void {
    const setFake = globalThis[set] as (work: () => void, ms?: number) => object
    const clearFake = globalThis[clear] as (timer: unknown) => void
    const owners = new WeakMap<object, Host>()
    Object.assign(globalThis, {
      [set]: (callback: () => void, ms?: number) => {
        const host = this.#current
        const fire = () => {
          if (set === 'setInterval' ? host.timers.has(timer) : host.timers.delete(timer)) callback()
        }
        const timer = setFake(() => this.#enter(host, fire), set === 'setImmediate' ? undefined : Math.max(1, ms ?? 1))
        host.timers.set(timer, callback)
        owners.set(timer, host)
        return timer
      },
      [clear]: (timer: object | undefined) => {
        if (!timer) return
        owners.get(timer)?.timers.delete(timer)
        clearFake(timer)
      },
    })
  }
}
