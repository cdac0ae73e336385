// Virtual time, seeded chance, and processes that can be frozen or killed, all inside this one.
import crypto from 'node:crypto'
import { type Channel, channel as channelNamed } from 'node:diagnostics_channel'
import { syncBuiltinESMExports } from 'node:module'
import zlib from 'node:zlib'
import type { Random } from '../chaos/random.ts'
import { Clock, type Due } from './clock.ts'

/** What `Date.now()` gives at the start. */
export const EPOCH = Date.UTC(2025, 0)
/** Far above what any history needs, so more can only be a loop that never waits. */
const MAX_STEPS = 1_000_000
/** Node settles all promises between two immediates, so a run of them saves turns of the event loop. */
const STEPS_PER_TURN = 128
const realImmediate = setImmediate
/** Once a channel has been collected, Node 20 may forget later subscribers to its name. */
const channels = new Set<Channel>()

/** A process. Every timer belongs to the one whose code set it. */
export class Host {
  state: 'running' | 'frozen' | 'dead' = 'running'
  readonly timers = new Set<Timer>()
  /** What fell due while it was frozen. */
  readonly overdue: (() => void)[] = []
}

class Timer {
  /** Its text says what has leaked. */
  readonly callback: () => void
  readonly #world: World
  readonly #host: Host
  readonly #ms: number
  readonly #repeats: boolean
  #due: Due | undefined

  constructor(world: World, callback: () => void, ms: number, repeats: boolean) {
    this.callback = callback
    this.#world = world
    this.#host = world.current
    this.#ms = ms
    this.#repeats = repeats
    this.refresh()
  }

  refresh(): this {
    this.clear()
    const due: Due = this.#world.post(this.#host, () => this.#due === due && this.#fire(), this.#ms)
    this.#due = due
    this.#host.timers.add(this)
    return this
  }

  clear(): void {
    if (this.#due) this.#due.run = undefined
    this.#due = undefined
    this.#host.timers.delete(this)
  }

  ref(): this {
    return this
  }

  unref(): this {
    return this
  }

  #fire(): void {
    if (this.#repeats) this.refresh()
    else this.clear()
    this.callback()
  }
}

export class World {
  /** Runs the brokers and the script. */
  readonly outside = new Host()
  /** Unhandled rejections, and exceptions that a timer threw. */
  readonly rejections: unknown[] = []
  /** One timer fires at a time, and all the promises that it settles run before the next. */
  current = this.outside
  readonly #clock = new Clock()
  readonly #undo: (() => void)[] = []

  constructor(random: Random) {
    const timer =
      (repeats: boolean) =>
      (callback: (...args: unknown[]) => void, ms = 1, ...args: unknown[]) => {
        const run = args.length > 0 ? () => callback(...args) : callback
        return new Timer(this, run, Math.max(1, Math.trunc(ms) || 1), repeats)
      }
    const clear = (given: unknown) => given instanceof Timer && given.clear()
    this.#replace(globalThis, {
      setTimeout: timer(false),
      setInterval: timer(true),
      setImmediate: (callback: (...args: unknown[]) => void, ...args: unknown[]) => {
        return new Timer(this, args.length > 0 ? () => callback(...args) : callback, 0, false)
      },
      ...{ clearTimeout: clear, clearInterval: clear, clearImmediate: clear },
    })
    this.#replace(Date, { now: () => EPOCH + this.now })
    this.#replace(performance, { now: () => this.now })
    this.#replace(Math, { random: random.next })
    // Member ids decide how partitions are dealt.
    const randomBytes = (size: number) => Buffer.from(Array.from({ length: size }, () => random.int(0, 255)))
    this.#replace(crypto, { randomBytes, randomUUID: () => randomBytes(16).toString('hex') })
    // Node's thread pool would answer in real time.
    const gunzip = (bytes: Buffer, options: zlib.ZlibOptions, done: (error: null, result: Buffer) => void) => {
      this.post(this.current, () => done(null, zlib.gunzipSync(bytes, options)), random.int(0, 3))
    }
    this.#replace(zlib, { gunzip })
    syncBuiltinESMExports()
    const onRejection = (reason: unknown) => this.rejections.push(reason)
    process.on('unhandledRejection', onRejection)
    this.#undo.push(syncBuiltinESMExports, () => process.off('unhandledRejection', onRejection))
  }

  get now(): number {
    return this.#clock.now
  }

  /** Runs `work` as `host`. Unlike a timer of its own, this cannot count as a leak. */
  post(host: Host, work: () => void, ms = 0): Due {
    return this.#clock.after(ms, () => {
      if (host.state === 'frozen') host.overdue.push(work)
      if (host.state !== 'running') return
      this.current = host
      work()
    })
  }

  sleep(ms: number, host = this.outside): Promise<void> {
    return new Promise((resolve) => this.post(host, resolve, ms))
  }

  /** False if time ran out first. */
  async until(holds: () => boolean, limitMs: number): Promise<boolean> {
    for (const deadline = this.now + limitMs; !holds(); await this.sleep(200)) if (this.now > deadline) return false
    return true
  }

  /** Hears what `host` alone publishes on a diagnostics channel. */
  listen(host: Host, channel: string, listener: (message: unknown) => void): void {
    const own = (message: unknown) => this.current === host && listener(message)
    const held = channelNamed(channel)
    channels.add(held)
    held.subscribe(own)
    this.#undo.push(() => held.unsubscribe(own))
  }

  thaw(host: Host): void {
    if (host.state !== 'frozen') return
    // Until it has caught up, what falls due queues behind, so that bytes keep their order.
    const catchUp = () => {
      const work = host.overdue.shift()
      if (host.state === 'dead') return
      if (!work) return void (host.state = 'running')
      this.current = host
      this.#clock.after(0, catchUp)
      work()
    }
    this.#clock.after(0, catchUp)
  }

  /** Fires timers until `script` settles, and then gives the real ones back. */
  async run<T>(script: () => Promise<T>): Promise<T> {
    let settled = false
    const result = script().finally(() => (settled = true))
    result.catch(() => {})
    const step = () => {
      try {
        if (!settled) this.#clock.next()
      } catch (error) {
        this.rejections.push(error)
      }
    }
    try {
      for (let steps = 0; !settled; steps += STEPS_PER_TURN) {
        if (steps > MAX_STEPS) throw new Error(`Something spins: ${MAX_STEPS} timers have fired by ${this.now} ms`)
        for (let index = 0; index < STEPS_PER_TURN; index++) realImmediate(step)
        await new Promise((resolve) => realImmediate(resolve))
      }
      return await result
    } finally {
      for (const undo of this.#undo) undo()
    }
  }

  #replace(target: object, fakes: object): void {
    const originals = Object.fromEntries(Object.keys(fakes).map((name) => [name, Reflect.get(target, name)]))
    Object.assign(target, fakes)
    this.#undo.push(() => Object.assign(target, originals))
  }
}
