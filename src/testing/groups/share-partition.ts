import { groupBy } from '../../partitions.ts'
import { KafkaCode } from '../../protocol/index.ts'
import type { Config } from '../configs.ts'
import type { Entry } from '../log/entry.ts'
import type { PartitionLog } from '../log/partition-log.ts'

export const Acknowledge = { GAP: 0, ACCEPT: 1, RELEASE: 2, REJECT: 3, RENEW: 4 } as const

/** Where one record stands in a share group. */
export interface ShareRecordState {
  offset: bigint
  /** Kafka's names. `archived` is rejected, out of deliveries, aborted, deleted, or not a record at all. */
  state: 'available' | 'acquired' | 'acknowledged' | 'archived'
  deliveryCount: number
  /** Who holds its lock. */
  memberId: string | null
}

export interface AcknowledgementBatch {
  firstOffset: bigint
  lastOffset: bigint
  /** One for all the offsets, or one for each. */
  acknowledgeTypes: number[]
}

export interface Allowance {
  records: number
  /** Otherwise whole batches are acquired, even past `records`. */
  exact: boolean
  bytes: number
  /** The first batch may exceed `bytes`. */
  wholeFirst: boolean
}

export interface Acquired {
  records: Buffer
  acquiredRecords: { firstOffset: bigint; lastOffset: bigint; deliveryCount: number }[]
  count: number
}

interface Lock {
  memberId: string
  records: Set<Tracked>
  timer: NodeJS.Timeout
}

interface Tracked extends Omit<ShareRecordState, 'memberId'> {
  lock?: Lock
  /** The records that were first acquired with it. */
  batch: Tracked[]
}

const isAvailable = ({ state }: Tracked): boolean => state === 'available'
const isFinal = ({ state }: Tracked): boolean => state === 'acknowledged' || state === 'archived'

function startOf(log: PartitionLog, reset: string): bigint {
  if (reset === 'earliest') return log.startOffset
  if (reset === 'latest') return log.endOffset
  const units: Record<string, number> = { D: 86_400_000, H: 3_600_000, M: 60_000, S: 1000 }
  const ms = [...reset.matchAll(/([\d.]+)([DHMS])/g)].reduce(
    (sum, [, count, unit]) => sum + Number(count) * units[unit!]!,
    0,
  )
  return log.findByTime(BigInt(Date.now() - Math.round(ms)))?.offset ?? log.endOffset
}

/** A share group's progress in one partition: the state of every record that it has been offered (KIP-932). */
export class SharePartition {
  readonly #log: PartitionLog
  readonly #config: Config
  readonly #changed: () => void
  /** In order of offset: those before the start offset, and those from it on. */
  readonly #finished: Tracked[] = []
  readonly #inFlight: Tracked[] = []
  /** The first offset that has never been acquired. */
  #next: bigint
  #leaderEpoch: number

  constructor(log: PartitionLog, config: Config, changed: () => void) {
    this.#log = log
    this.#config = config
    this.#changed = changed
    this.#next = startOf(log, config.get('share.auto.offset.reset'))
    this.#leaderEpoch = log.leaderEpoch
  }

  describe(): { startOffset: bigint; records: ShareRecordState[] } {
    this.#followLog()
    const records = [...this.#finished, ...this.#inFlight].map(({ offset, state, deliveryCount, lock }) => {
      return { offset, state, deliveryCount, memberId: lock?.memberId ?? null }
    })
    return { startOffset: this.#startOffset, records }
  }

  acquire(memberId: string, allowance: Allowance): Acquired {
    this.#followLog()
    const from = this.#inFlight.find(isAvailable)?.offset ?? this.#next
    const entries = this.#read(from, allowance)
    const last = entries.at(-1)?.lastOffset ?? -1n
    const taken: Tracked[] = []
    const waiting = this.#inFlight.filter((record) => isAvailable(record) && record.offset <= last)
    if (this.#take(waiting, taken, allowance)) {
      this.#take(this.#track(entries, allowance.records - taken.length), taken, allowance)
    }
    for (const record of taken) record.deliveryCount++
    this.#lock(memberId, taken)
    this.#advance()
    const needed = entries.filter(({ baseOffset }) => baseOffset <= (taken.at(-1)?.offset ?? -1n))
    const records = Buffer.concat(needed.map(({ bytes }) => bytes))
    return { records, acquiredRecords: rangesOf(taken), count: taken.length }
  }

  /** Takes all of the batches or none of them. Returns the error code. */
  acknowledge(memberId: string, batches: readonly AcknowledgementBatch[]): number {
    this.#followLog()
    const outcomes = new Map<Tracked, number>()
    for (const { firstOffset, lastOffset, acknowledgeTypes: types } of batches) {
      if (lastOffset < this.#startOffset) continue
      if (this.#inFlight.length === 0) return KafkaCode.INVALID_RECORD_STATE
      if (lastOffset >= this.#next) return KafkaCode.INVALID_REQUEST
      for (const record of this.#inFlight.filter(({ offset }) => offset >= firstOffset && offset <= lastOffset)) {
        if (record.offset < this.#log.startOffset && !record.lock) continue
        const type = types[types.length === 1 ? 0 : Number(record.offset - firstOffset)]!
        const refused = type === Acknowledge.RENEW && this.#config.get('share.renew.acknowledge.enable') === 'false'
        if (refused || record.lock?.memberId !== memberId) return KafkaCode.INVALID_RECORD_STATE
        outcomes.set(record, type)
      }
    }
    for (const [record, type] of outcomes) {
      if (type === Acknowledge.RELEASE) this.#release(record)
      else this.#unlock(record, type === Acknowledge.ACCEPT ? 'acknowledged' : 'archived')
    }
    this.#lock(
      memberId,
      [...outcomes.keys()].filter((record) => outcomes.get(record) === Acknowledge.RENEW),
    )
    this.#changed()
    return KafkaCode.NONE
  }

  /** Ends the locks of one member, or all of them. */
  release(memberId?: string): void {
    this.#releaseAll(this.#inFlight.filter(({ lock }) => memberId === undefined || lock?.memberId === memberId))
  }

  close(): void {
    for (const { lock } of this.#inFlight) clearTimeout(lock?.timer)
  }

  get #startOffset(): bigint {
    return this.#inFlight[0]?.offset ?? this.#next
  }

  get #readCommitted(): boolean {
    return this.#config.get('share.isolation.level') === 'read_committed'
  }

  /** The batches from `offset` on that fit the byte limit, and that one fetch could need. */
  #read(offset: bigint, { bytes, wholeFirst, records }: Allowance): Entry[] {
    const entries: Entry[] = []
    let size = 0
    let unseen = 0
    for (const entry of this.#log.entries(offset, this.#log.visibleEnd(this.#readCommitted))) {
      size += entry.bytes.length
      if (unseen >= records || (size > bytes && !(wholeFirst && entries.length === 0))) break
      if (entry.baseOffset >= this.#next && !this.#isHidden(entry))
        unseen += Number(entry.lastOffset - entry.baseOffset) + 1
      entries.push(entry)
    }
    return entries
  }

  #isHidden(entry: Entry): boolean {
    return this.#readCommitted && !entry.ending && this.#log.producers.isAborted(entry)
  }

  /** Puts whole new batches in flight until they hold `count` available records, and returns those. */
  #track(entries: readonly Entry[], count: number): Tracked[] {
    const maxInFlight = this.#config.number('share.partition.max.record.locks')
    const batch: Tracked[] = []
    for (const entry of entries) {
      if (batch.length >= count || this.#inFlight.length >= maxInFlight) break
      const state = this.#isHidden(entry) ? 'archived' : 'available'
      if (this.#next < entry.baseOffset) this.#next = entry.baseOffset
      while (this.#next <= entry.lastOffset) {
        const record: Tracked = { offset: this.#next++, state, deliveryCount: 0, batch }
        this.#inFlight.push(record)
        if (isAvailable(record)) batch.push(record)
      }
    }
    return batch
  }

  /**
   * Adds to `taken`, and says whether the fetch may take more. Like Kafka, it hands out records that keep coming back
   * in ever smaller numbers, and alone the last time, so that one bad record does not use up the deliveries of others.
   */
  #take(records: readonly Tracked[], taken: Tracked[], allowance: Allowance): boolean {
    const limit = this.#config.number('share.delivery.count.limit')
    const throttledFrom = Math.max(2, Math.ceil(limit / 2))
    for (const [batch, group] of groupBy(records, ({ batch }) => batch)) {
      const throttled = group.find(({ deliveryCount }) => deliveryCount >= throttledFrom)
      if (taken.length >= allowance.records || (throttled && taken.length > 0)) return false
      let room = allowance.exact ? allowance.records : Infinity
      for (const record of group) {
        const isLastDelivery = limit > 2 && record.deliveryCount === limit - 1
        if (isLastDelivery && taken.length > 0) return false
        if (record === throttled) room = Math.min(room, batch.length >> (record.deliveryCount - throttledFrom + 1))
        taken.push(record)
        if (isLastDelivery || taken.length >= room) return false
      }
      if (throttled) return false
    }
    return true
  }

  #lock(memberId: string, records: Tracked[]): void {
    if (records.length === 0) return
    const timer = setTimeout(
      () => this.#releaseAll([...lock.records]),
      this.#config.number('share.record.lock.duration.ms'),
    )
    const lock: Lock = { memberId, records: new Set(records), timer }
    for (const record of records) Object.assign(record, { state: 'acquired', lock })
  }

  #unlock(record: Tracked, state: Tracked['state']): void {
    const { lock } = record
    lock?.records.delete(record)
    if (lock?.records.size === 0) clearTimeout(lock.timer)
    record.lock = undefined
    record.state = state
  }

  #release(record: Tracked): void {
    const spent = record.deliveryCount >= this.#config.number('share.delivery.count.limit')
    this.#unlock(record, spent ? 'archived' : 'available')
  }

  #releaseAll(records: Tracked[]): void {
    this.#followLog()
    for (const record of records) if (record.lock) this.#release(record)
    this.#changed()
  }

  /** Catches up with what has happened to the log, and moves the start offset. */
  #followLog(): void {
    const { leaderEpoch, startOffset } = this.#log
    for (const record of this.#inFlight) {
      // Acquisitions are only in the leader's memory, so a new leader knows neither the lock nor that delivery.
      if (record.lock && leaderEpoch !== this.#leaderEpoch) {
        this.#unlock(record, 'available')
        record.deliveryCount--
      }
      if (isAvailable(record) && record.offset < startOffset) record.state = 'archived'
    }
    this.#leaderEpoch = leaderEpoch
    if (this.#next < startOffset) this.#next = startOffset
    this.#advance()
  }

  #advance(): void {
    const first = this.#inFlight.findIndex((record) => !isFinal(record))
    for (const record of this.#inFlight.splice(0, first < 0 ? Infinity : first)) this.#finished.push(record)
  }
}

function rangesOf(records: readonly Tracked[]): Acquired['acquiredRecords'] {
  const ranges: Acquired['acquiredRecords'] = []
  for (const { offset, deliveryCount } of records) {
    const last = ranges.at(-1)
    if (last?.lastOffset === offset - 1n && last.deliveryCount === deliveryCount) last.lastOffset = offset
    else ranges.push({ firstOffset: offset, lastOffset: offset, deliveryCount })
  }
  return ranges
}
