import { OdradekError, quote } from '../errors.ts'
import type { Acquisition } from './acquisition.ts'
import { Appetite } from './appetite.ts'
import { setGroupConfig } from './commands.ts'
import type { ShareEngine } from './engine.ts'
import { RELEASE } from './range.ts'
import type { Ticket } from './ticket.ts'

/** The records that this member holds: those that wait their turn, and those in the application's hands. */
export class Inbox {
  readonly appetite = new Appetite()
  readonly inHand = new Set<Ticket>()
  handedOut = 0
  /** Nothing more will be handed out: whatever still arrives is released. */
  ended = false
  /** Tells the reader that `take` may have something. */
  wakeReader: () => void = () => {}
  readonly #engine: ShareEngine
  #queue: Acquisition[] = []
  #isolation: 'unchecked' | 'checking' | 'fine'
  /** The next fetch is worth sending after this many more records. */
  #fetchAfter = 0

  constructor(engine: ShareEngine) {
    this.#engine = engine
    this.#isolation = engine.options.isolation === 'group' ? 'fine' : 'unchecked'
  }

  get held(): number {
    return this.#queue.reduce((sum, { waiting }) => sum + waiting, this.inHand.size)
  }

  /** How many records to ask the brokers for. */
  room(now: number): number {
    const { held, appetite } = this
    appetite.observe(now, held > 0)
    const room = appetite.room(held)
    this.#fetchAfter = room > 0 ? 1 : Math.min(held - appetite.slots - appetite.ahead / 2, 1 + appetite.ahead)
    return room
  }

  add(acquisitions: Acquisition[], now: number): void {
    this.appetite.observe(now, true)
    for (const acquisition of acquisitions) this.#queue.push(acquisition)
    if (this.#engine.lifecycle.stopping) this.releaseWaiting(!this.ended)
    this.wakeReader()
  }

  end(): void {
    this.ended = true
    this.releaseWaiting(false)
    this.wakeReader()
  }

  take(): Ticket | undefined {
    const engine = this.#engine
    if (engine.lifecycle.error) return undefined
    const now = performance.now()
    for (let head = this.#queue[0]; head; head = this.#queue[0]) {
      // A blocked event loop may have kept the session from noticing.
      if (now < head.expiresAt && this.#advance(head)) {
        if (head.sawTransactional && this.#isolation !== 'fine') return this.#checkIsolation(head)
        const ticket = head.take(now)
        this.inHand.add(ticket)
        return ticket
      }
      if (engine.lifecycle.error) return undefined
      // In case a late renewal succeeds after all.
      for (const range of head.ranges) head.passOver(range, RELEASE)
      this.#queue.shift()
      engine.router.wake()
    }
    if (this.inHand.size === 0) this.appetite.observe(now, false)
    engine.lifecycle.changed()
    return undefined
  }

  /** The application has let go of a record, which has its outcome by now. */
  finish(ticket: Ticket): void {
    const { router, lifecycle } = this.#engine
    this.inHand.delete(ticket)
    this.appetite.finishedOne()
    if (--this.#fetchAfter <= 0) router.wake()
    if (lifecycle.stopping) lifecycle.changed()
  }

  /** Their locks are gone. */
  drop(acquisitions: readonly Acquisition[], reason: OdradekError): void {
    for (const acquisition of acquisitions) acquisition.lost = true
    this.#queue = this.#queue.filter(({ lost }) => !lost)
    for (const ticket of this.inHand) if (ticket.acquisition.lost && !ticket.settled) ticket.revoke(reason)
    this.#engine.lifecycle.changed()
  }

  /** A release uses up a delivery, so with `keepLast` the records that have no other one stay to be handled. */
  releaseWaiting(keepLast: boolean): void {
    const { settings, outcomes, lifecycle } = this.#engine
    for (const acquisition of this.#queue) {
      for (const range of acquisition.ranges) {
        if (range.taken < range.size && range.deliveryCount >= settings.deliveryLimit) {
          if (keepLast) continue
          const offset = range.firstOffset + BigInt(range.taken)
          outcomes.reportLastRelease({ ...acquisition.source, offset }, range.size - range.taken)
        }
        acquisition.passOver(range, RELEASE)
      }
    }
    this.#queue = this.#queue.filter(({ waiting }) => waiting > 0)
    lifecycle.changed()
  }

  #advance(acquisition: Acquisition): boolean {
    try {
      return acquisition.advance()
    } catch (error) {
      this.#engine.fail(error instanceof OdradekError ? badBatch(error) : error)
      return false
    }
  }

  #checkIsolation({ source: { topic, partition } }: Acquisition): undefined {
    if (this.#isolation === 'checking') return
    this.#isolation = 'checking'
    const { settings, options, fail } = this.#engine
    const check = (): void => {
      if (settings.isolation === 'read_committed') {
        this.#isolation = 'fine'
        return this.wakeReader()
      }
      const finding = settings.isolation
        ? 'reads uncommitted records'
        : 'may read uncommitted records (checking needs DESCRIBE_CONFIGS on the group)'
      const message =
        `Topic ${quote(topic)} holds transactions, and group ${quote(options.groupId)} ${finding}, so aborted ones ` +
        `could be delivered. Pass isolation: 'group' to take what the group is given, or run: ` +
        setGroupConfig(options.groupId, 'share.isolation.level=read_committed')
      fail(new OdradekError('SHARE_ISOLATION', message, { topic, partition }))
    }
    settings.refresh(0).then(check).catch(fail)
  }
}

/** The reader's advice is for consumers that can seek. */
function badBatch({ code, message, topic, partition, offset, cause }: OdradekError): OdradekError {
  const advice = "Its records are released. The broker gives them up once they reach the group's delivery limit."
  return new OdradekError(code, message.replace(/To give up its records.*/, advice), {
    topic,
    partition,
    offset,
    cause,
  })
}
