import { OdradekError } from '../errors.ts'
import { partitionKey } from '../partitions.ts'
import type { Engine } from './engine.ts'
import type { Health } from './types.ts'

/** A leader change takes less, so failing that lasts this long is worth a word. */
const TROUBLE_MS = 5000

/** Notices a stuck handler or a stalled partition, and tells a stuck consumer from an idle one. */
export class Watchdog {
  readonly #engine: Engine
  readonly #maxProcessingMs: number
  readonly #tickMs: number
  #timer: NodeJS.Timeout | undefined
  #stuck = false

  constructor(engine: Engine, maxProcessingMs: number) {
    this.#engine = engine
    this.#maxProcessingMs = maxProcessingMs
    this.#tickMs = Math.min(1000, Math.ceil(maxProcessingMs / 10))
  }

  start(): void {
    this.#timer = setInterval(() => this.#tick(), this.#tickMs)
  }

  close(): void {
    clearInterval(this.#timer)
  }

  health(): Health {
    const { lifecycle, ownership, member, intake } = this.#engine
    const { subscription, connected, hasTopics } = intake
    const down = (reason: string): Health => ({ live: false, ready: false, reason })
    const unready = (reason: string): Health => ({ live: true, ready: false, reason })
    if (lifecycle.error) return down(`${lifecycle.error.code}: ${lifecycle.error.message}`)
    if (lifecycle.isClosed) return down('closed')
    if (this.#stuck) return down(`stuck: a handler or hook has run for over ${this.#maxProcessingMs} ms`)
    if (lifecycle.stopping) return unready('stopping')
    if (!connected) return unready(this.#timer ? 'connecting' : 'not connected yet')
    if (!hasTopics) return unready('no topics: set "topics" or call subscribe()')
    if (member && member.info.state !== 'stable' && ownership.size === 0) return unready(`group: ${member.info.state}`)
    if (!ownership.assigned) return unready('waiting for an assignment')
    if (subscription.missing.length > 0) return unready(`waiting for topic ${subscription.missing[0]}`)
    const now = performance.now()
    for (const { cursor, phase } of ownership.partitions) {
      const { failing, position, paused } = cursor
      if (paused || phase === 'leaving') continue
      if (failing && now - failing.since > TROUBLE_MS) {
        return unready(`cannot fetch ${partitionKey(cursor)}: ${failing.error.message}`)
      }
      if (!position) return unready(`finding the position in ${partitionKey(cursor)}`)
    }
    return { live: true, ready: true, reason: this.#engine.feed.held.size > 0 ? 'working' : 'idle' }
  }

  #tick(): void {
    const { feed, ownership, member, lifecycle, reporter, cluster } = this.#engine
    const now = performance.now()
    // Readers stamp their work with this clock, so it is never more than a tick behind.
    feed.pacer.now = now
    feed.pacer.countdown = 0
    let since = Math.min(feed.heldSince(), ownership.hookSince)
    for (const { backlog } of ownership.partitions) since = Math.min(since, backlog.convertingSince)
    const stuck = now - since > this.#maxProcessingMs + this.#tickMs
    if (stuck && !this.#stuck) {
      const outcome = member ? 'Its partitions go to other members until it returns. ' : ''
      const message = `A handler, hook, deserializer or loop body has run for over ${this.#maxProcessingMs} ms. ${outcome}`
      reporter.warn(
        new OdradekError(
          'MAX_PROCESSING_EXCEEDED',
          `${message}Raise "maxProcessingMs", or take fewer records at a time`,
        ),
      )
      member?.suspend()
    } else if (this.#stuck && !stuck) member?.resume()
    this.#stuck = stuck
    if (stuck && lifecycle.stopping && !lifecycle.abandoned) lifecycle.abandon()

    for (const { cursor } of ownership.partitions) {
      const { failing } = cursor
      if (!failing || now - failing.since < TROUBLE_MS || cursor.paused) continue
      cluster.warn(failing.error)
    }
  }
}
