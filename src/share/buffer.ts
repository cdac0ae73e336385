import { type Deferred, deferred } from '../async.ts'
import type { Client } from '../client/client.ts'
import { abandonedError } from '../client/lifecycle.ts'
import { OdradekError, quote } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { recordError } from '../processing/failures.ts'
import { overlappingRead } from '../processing/processing.ts'
import type { Acquisition } from './acquisition.ts'
import { setGroupConfig } from './commands.ts'
import type { GroupSettings } from './group-settings.ts'
import type { InFlightRecord } from './in-flight.ts'
import { Prefetch } from './prefetch.ts'
import { RELEASE } from './range.ts'
import type { AnyShareOptions } from './types.ts'

/** The records that this member holds: those that wait their turn, and those in flight in the application. */
export class ShareBuffer {
  readonly prefetch = new Prefetch()
  readonly #client: Client
  readonly #settings: GroupSettings
  readonly #groupId: string
  readonly #inFlight = new Set<InFlightRecord>()
  #queue: Acquisition[] = []
  #concurrency = 0
  #ended = false
  #isolation: 'unchecked' | 'checking' | 'fine'
  /** The next fetch is worth sending after this many more records. */
  #fetchAfter = 0
  #emptied: Deferred<void> | undefined
  #onRecords = (): void => {}
  #onRoom = (): void => {}

  constructor(client: Client, settings: GroupSettings, { groupId, isolation }: AnyShareOptions) {
    const { lifecycle } = client
    this.#client = client
    this.#settings = settings
    this.#groupId = groupId
    this.#isolation = isolation === 'group' ? 'fine' : 'unchecked'
    lifecycle.on('stop', () => (lifecycle.error ? this.end() : this.releaseWaiting(true)))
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

  get inFlight(): ReadonlySet<InFlightRecord> {
    return this.#inFlight
  }

  get held(): number {
    return this.#queue.reduce((sum, { waiting }) => sum + waiting, this.#inFlight.size)
  }

  /** There is one reader. `onRecords` tells it that `take` may have something, or that the buffer has ended. */
  attach(concurrency: number, onRecords: () => void): void {
    if (this.#concurrency > 0) throw overlappingRead(this.#client.lifecycle)
    this.#concurrency = concurrency
    this.#onRecords = onRecords
  }

  onRoom(listener: () => void): void {
    this.#onRoom = listener
  }

  /** How many records to ask the brokers for. */
  room(now: number): number {
    const { held, prefetch, concurrency } = this
    prefetch.observe(now, held > 0)
    const room = prefetch.room(concurrency, held)
    this.#fetchAfter = room > 0 ? 1 : Math.min(held - concurrency - prefetch.ahead / 2, 1 + prefetch.ahead)
    return room
  }

  add(acquisitions: Acquisition[], now: number): void {
    this.prefetch.observe(now, true)
    for (const acquisition of acquisitions) this.#queue.push(acquisition)
    if (this.#ended || this.#client.lifecycle.stopping) this.releaseWaiting(!this.#ended)
    this.#onRecords()
  }

  take(): InFlightRecord | undefined {
    const { lifecycle } = this.#client
    const now = performance.now()
    for (let head = this.#queue[0]; head && !lifecycle.error; head = this.#queue[0]) {
      // A blocked event loop may have kept the session from noticing.
      if (now < head.expiresAt && this.#advance(head)) {
        if (head.sawTransactional && this.#isolation !== 'fine') return this.#checkIsolation(head.source)
        const taken = head.take(now)
        this.#inFlight.add(taken)
        return taken
      }
      if (lifecycle.error) break
      // In case a late renewal succeeds after all.
      for (const range of head.ranges) range.passOver(RELEASE)
      this.#queue.shift()
      this.#onRoom()
    }
    // A stop may be waiting for records that will not be handled now.
    if (lifecycle.error && !this.#ended) this.end()
    if (this.#inFlight.size === 0) this.prefetch.observe(now, false)
    this.#checkEmptied()
    return undefined
  }

  /** The application has let go of a record. Without an outcome by now, it is released. */
  finish(inFlight: InFlightRecord): void {
    this.release(inFlight)
    this.#inFlight.delete(inFlight)
    this.prefetch.finishedOne()
    if (--this.#fetchAfter <= 0) this.#onRoom()
    this.#checkEmptied()
  }

  release(inFlight: InFlightRecord): void {
    if (inFlight.acknowledged) return
    if (this.#settings.isLast(inFlight.range)) this.#reportLastRelease(inFlight.raw, 1)
    inFlight.acknowledge(RELEASE)
  }

  /** A release uses up a delivery, so with `keepLast` the records that have no other one stay to be handled. */
  releaseWaiting(keepLast: boolean): void {
    for (const { source, ranges } of this.#queue) {
      for (const range of ranges) {
        if (range.waiting > 0 && this.#settings.isLast(range)) {
          if (keepLast) continue
          this.#reportLastRelease({ ...source, offset: range.firstOffset + BigInt(range.taken) }, range.waiting)
        }
        range.passOver(RELEASE)
      }
    }
    this.#queue = this.#queue.filter(({ waiting }) => waiting > 0)
    this.#checkEmptied()
  }

  /** Their locks are gone. */
  drop(acquisitions: readonly Acquisition[], reason: OdradekError): void {
    const lost = new Set(acquisitions.flatMap(({ ranges }) => ranges))
    this.#queue = this.#queue.filter(({ ranges }) => !ranges.some((range) => lost.has(range)))
    for (const each of this.#inFlight) if (lost.has(each.range) && !each.acknowledged) each.abort(reason)
    this.#checkEmptied()
  }

  /** Resolves when no record is held. For the stop. */
  emptied(): Promise<void> {
    this.#emptied ??= deferred()
    this.#checkEmptied()
    return this.#emptied.promise
  }

  end(): void {
    this.#ended = true
    this.releaseWaiting(false)
    this.#onRecords()
  }

  #checkEmptied(): void {
    if (this.#emptied && this.held === 0) this.#emptied.resolve()
  }

  #abandon(): void {
    this.end()
    for (const each of this.#inFlight) {
      this.release(each)
      if (!each.aborted) each.abort(abandonedError())
    }
  }

  #advance(acquisition: Acquisition): boolean {
    try {
      return acquisition.advance()
    } catch (error) {
      this.#client.lifecycle.fail(error)
      return false
    }
  }

  #reportLastRelease(first: TopicPartition & { offset: bigint }, count: number): void {
    const others = count > 1 ? `, with the ${count - 1} after it` : ''
    const problem = `was released on its last delivery${others}. The group will not be given it again`
    this.#client.reporter.warn(recordError('DELIVERY_LIMIT_REACHED', first, problem))
  }

  #checkIsolation({ topic, partition }: TopicPartition): undefined {
    if (this.#isolation === 'checking') return
    this.#isolation = 'checking'
    const check = (): void => {
      const { isolation } = this.#settings
      if (isolation === 'read_committed') return void (this.#isolation = 'fine')
      const finding = isolation
        ? 'reads uncommitted records'
        : 'may read uncommitted records (checking needs DESCRIBE_CONFIGS on the group)'
      const message =
        `Topic ${quote(topic)} holds transactions, and group ${quote(this.#groupId)} ${finding}, so aborted ones ` +
        `could be delivered. Pass isolation: 'group' to take what the group is given, or run: ` +
        setGroupConfig(this.#groupId, 'share.isolation.level=read_committed')
      throw new OdradekError('SHARE_ISOLATION', message, { topic, partition })
    }
    const { fail } = this.#client.lifecycle
    this.#settings.refresh(0).then(check).catch(fail).then(this.#onRecords).catch(fail)
  }
}
