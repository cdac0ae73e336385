import { type Deferred, deferred } from '../async.ts'
import { abandonedError } from '../client/lifecycle.ts'
import { asOdradekError, OdradekError, quote } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { overlappingRead, type Processing } from '../processing/processing.ts'
import { Throttle } from '../processing/throttle.ts'
import type { Acquisition } from './acquisition.ts'
import { setGroupConfig } from './commands.ts'
import type { GroupSettings } from './group-settings.ts'
import { type InFlightRecord, InFlightSet } from './in-flight.ts'
import { Prefetch } from './prefetch.ts'
import { RELEASE } from './range.ts'
import { Releases } from './releases.ts'
import type { AnyShareOptions } from './types.ts'

/** Waiting records are a surplus from this many times the prefetch. */
const SURPLUS = 10

/** The records that this member holds: those that wait their turn, and those in flight in the application. */
export class ShareBuffer {
  readonly prefetch = new Prefetch()
  readonly releases: Releases
  readonly #processing: Processing
  readonly #settings: GroupSettings
  readonly #groupId: string
  readonly #inFlight = new InFlightSet()
  /** For the rate limit and an outage of the handler, and for an outage of a deserializer. */
  readonly #throttles: [Throttle, Throttle]
  #taken = 0
  #queue: Acquisition[] = []
  #concurrency = 0
  #ended = false
  #isolation: 'unchecked' | 'checking' | 'fine'
  /** The next fetch is worth sending after this many more records. */
  #fetchAfter = 0
  #emptied: Deferred<void> | undefined
  #onRecords = (): void => {}
  #onRoom = (): void => {}

  constructor(processing: Processing, settings: GroupSettings, { groupId, isolation }: AnyShareOptions) {
    const { lifecycle, failures } = processing
    this.#processing = processing
    this.#settings = settings
    this.#groupId = groupId
    this.releases = new Releases(processing, settings, () => this.#onRecords())
    this.#isolation = isolation === 'group' ? 'fine' : 'unchecked'
    this.#throttles = [failures.throttle, new Throttle(failures.outages.deserializer)]
    for (const throttle of this.#throttles) throttle.onOpen(() => this.#reopen())
    lifecycle.on('dispose', () => this.#throttles[1].close())
    lifecycle.on('stop', () => {
      this.releases.flush()
      if (lifecycle.error) return this.end()
      this.releaseWaiting()
      this.#reopen()
    })
    lifecycle.on('abandon', () => this.#abandon())
  }

  /** How many records the application handles at once. None until it reads. */
  get concurrency(): number {
    return this.#concurrency
  }

  /** Nothing more will be handed out: whatever still arrives is released. */
  get ended(): boolean {
    return this.#ended
  }

  get inFlight(): InFlightRecord[] {
    return this.#inFlight.toArray()
  }

  get held(): number {
    return this.#queue.reduce((sum, { waiting }) => sum + waiting, this.#inFlight.size + this.releases.retries)
  }

  /** There is one reader. `onRecords` tells it that `take` may have something, or that the buffer has ended. */
  attach(concurrency: number, onRecords: () => void): void {
    if (this.#concurrency > 0) throw overlappingRead(this.#processing.lifecycle)
    this.#concurrency = concurrency
    this.#onRecords = onRecords
  }

  onRoom(listener: () => void): void {
    this.#onRoom = listener
  }

  /** How many records to ask the brokers for. */
  room(now: number): number {
    const { held, prefetch } = this
    // Handlers that may not be called need no records, and other members can have them.
    const concurrency = Math.min(this.#concurrency, this.#throttled ? this.#inFlight.size + 1 : Infinity)
    prefetch.observe(now, held > 0)
    const room = prefetch.room(concurrency, held)
    this.#fetchAfter = room > 0 ? 1 : Math.min(held - concurrency - prefetch.ahead / 2, 1 + prefetch.ahead)
    return room
  }

  add(acquisitions: Acquisition[], now: number): void {
    this.prefetch.observe(now, true)
    for (const acquisition of acquisitions) this.#queue.push(acquisition)
    if (this.#ended || this.#processing.lifecycle.stopping) this.releaseWaiting()
    this.#onRecords()
  }

  take(): InFlightRecord | undefined {
    const { now } = this.#processing.pacer
    const taken = this.releases.takeRetry(now) ?? this.#takeWaiting(now)
    if (taken) {
      this.#inFlight.add(taken)
      return taken
    }
    // A stop may be waiting for records that will not be handled now.
    if (this.#processing.lifecycle.error && !this.#ended) this.end()
    if (this.#inFlight.size === 0) this.prefetch.observe(performance.now(), this.held > 0)
    this.#checkEmptied()
    return undefined
  }

  /** The application has let go of a record. Without an outcome by now, it is released. */
  finish(inFlight: InFlightRecord): void {
    this.releases.now(inFlight)
    this.#inFlight.delete(inFlight)
    this.prefetch.finishedOne()
    if (--this.#fetchAfter <= 0) this.#onRoom()
    this.#checkEmptied()
  }

  /** Until the buffer has ended, records that may have no other delivery stay to be handled. */
  releaseWaiting(): void {
    for (const acquisition of this.#queue) {
      this.#releaseSpare(acquisition)
      if (this.#ended) this.#releaseLast(acquisition)
    }
    this.#prune()
  }

  /** What was fetched before an outage or a lower rate limit would hold its partitions up for the whole group. */
  releaseSurplus(): void {
    if (!this.#throttled) return
    this.prefetch.observe(performance.now(), this.held > 0)
    if (this.held - this.#inFlight.size - this.releases.retries <= SURPLUS * (1 + this.prefetch.ahead)) return
    for (const { ranges } of this.#queue) {
      for (const range of ranges) if (this.#settings.canSpare(range)) range.passOver(RELEASE)
    }
    this.#prune()
    this.#onRoom()
  }

  /** Their locks are gone. Records that nobody else may be given are still handled here. */
  drop(acquisitions: readonly Acquisition[], reason: OdradekError): void {
    for (const acquisition of acquisitions) this.#releaseSpare(acquisition)
    const lost = new Set(acquisitions.flatMap(({ ranges }) => ranges).filter((each) => !this.#settings.mayBeLast(each)))
    for (const each of this.inFlight) if (lost.has(each.range) && !each.decided) each.abort(reason)
    this.#prune()
  }

  /** Resolves when no record is held. For the stop. */
  emptied(): Promise<void> {
    this.#emptied ??= deferred()
    this.#checkEmptied()
    return this.#emptied.promise
  }

  end(): void {
    this.#ended = true
    this.releaseWaiting()
    this.#onRecords()
  }

  /** What is left at a stop has no other delivery, and is not held back. */
  get #throttled(): boolean {
    return (this.#throttles[0].on || this.#throttles[1].on) && !this.#processing.lifecycle.stopping
  }

  /** Deferred, since an outage may end in the middle of another record's outcome. */
  #reopen(): void {
    queueMicrotask(this.#onRecords)
    this.#onRoom()
  }

  #takeWaiting(now: number): InFlightRecord | undefined {
    const { lifecycle } = this.#processing
    for (let head = this.#queue[0]; head && !lifecycle.error; head = this.#queue[0]) {
      // A blocked event loop may have kept the session from noticing.
      if (now >= head.expiresAt) this.#releaseSpare(head)
      try {
        if (head.advance()) {
          if (this.#mayBeAborted(head)) return this.#checkIsolation(head.source)
          if (this.#throttled && !this.#throttles.every((each) => each.admits(this.#taken))) return undefined
          this.#taken++
          return head.take(now)
        }
        this.#queue.shift()
        this.#onRoom()
      } catch (error) {
        lifecycle.fail(error)
        break
      }
    }
    return undefined
  }

  /** Releases the waiting records that are sure of another delivery. */
  #releaseSpare({ ranges }: Acquisition): void {
    for (const range of ranges) if (!this.#settings.mayBeLast(range)) range.passOver(RELEASE)
  }

  #releaseLast(acquisition: Acquisition): void {
    let obstacle: OdradekError | undefined
    try {
      while (this.#processing.failures.writesLetters && acquisition.advance()) {
        if (this.#mayBeAborted(acquisition)) throw this.#isolationError(acquisition.source)
        this.releases.now(acquisition.take(0))
      }
    } catch (error) {
      obstacle = asOdradekError(error)
    }
    for (const range of acquisition.ranges.filter(({ waiting }) => waiting > 0)) {
      const offset = range.firstOffset + BigInt(range.taken)
      this.releases.reportDropped({ ...acquisition.source, offset }, range.waiting, obstacle)
      range.passOver(RELEASE)
    }
  }

  #prune(): void {
    // At its end, `advance` lets go of the response.
    this.#queue = this.#queue.filter((acquisition) => acquisition.waiting > 0 || acquisition.advance())
    this.#checkEmptied()
  }

  #checkEmptied(): void {
    if (this.#emptied && this.held === 0) this.#emptied.resolve()
  }

  #abandon(): void {
    this.end()
    for (const each of this.inFlight) {
      this.releases.now(each)
      if (!each.aborted) each.abort(abandonedError())
    }
  }

  #mayBeAborted({ sawTransactional }: Acquisition): boolean {
    return sawTransactional && this.#isolation !== 'fine'
  }

  #checkIsolation(source: TopicPartition): undefined {
    if (this.#isolation === 'checking') return
    this.#isolation = 'checking'
    const check = (): void => {
      if (this.#settings.isolation !== 'read_committed') throw this.#isolationError(source)
      this.#isolation = 'fine'
    }
    const { fail } = this.#processing.lifecycle
    this.#settings.refresh(0).then(check).catch(fail).then(this.#onRecords).catch(fail)
  }

  #isolationError({ topic, partition }: TopicPartition): OdradekError {
    const finding = this.#settings.isolation
      ? 'reads uncommitted records'
      : 'may read uncommitted records (checking needs DESCRIBE_CONFIGS on the group)'
    const message =
      `Topic ${quote(topic)} holds transactions, and group ${quote(this.#groupId)} ${finding}, so aborted ones ` +
      `could be delivered. Pass isolation: 'group' to take what the group is given, or run: ` +
      setGroupConfig(this.#groupId, 'share.isolation.level=read_committed')
    return new OdradekError('SHARE_ISOLATION', message, { topic, partition })
  }
}
