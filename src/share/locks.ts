import type { Client } from '../client/client.ts'
import { OdradekError } from '../errors.ts'
import { groupBy, partitionKey } from '../partitions.ts'
import type { Acquisition, SharePartition } from './acquisition.ts'
import type { ShareBuffer } from './buffer.ts'
import type { GroupSettings } from './group-settings.ts'
import { ACCEPT, type AcknowledgementBatch, REJECT, RELEASE, RENEW } from './range.ts'

/** What one request says about one partition. */
export interface Report {
  source: SharePartition
  batches: AcknowledgementBatch[]
  acquisitions: Acquisition[]
}

/** By `idOf`. */
export type Reports = Map<string, Report>

const COUNTED = { [ACCEPT]: 'accepted', [RELEASE]: 'released', [REJECT]: 'rejected', [RENEW]: 'renewed' } as const

export function idOf({ topicId, partition }: Omit<SharePartition, 'topic'>): string {
  return `${topicId}:${partition}`
}

/** The acquisitions of one session that the broker has yet to hear the end of. */
export class Locks {
  readonly #client: Client
  readonly #settings: GroupSettings
  readonly #buffer: ShareBuffer
  readonly #counts = { accepted: 0, released: 0, rejected: 0, renewed: 0, lost: 0 }
  #held: Acquisition[] = []

  constructor(client: Client, settings: GroupSettings, buffer: ShareBuffer) {
    this.#client = client
    this.#settings = settings
    this.#buffer = buffer
  }

  get stats(): Record<'accepted' | 'released' | 'rejected' | 'renewed' | 'lost' | 'bufferedBytes', number> {
    return { ...this.#counts, bufferedBytes: this.bytes }
  }

  get isEmpty(): boolean {
    return this.#held.length === 0
  }

  get bytes(): number {
    return this.#held.reduce((sum, { bytes }) => sum + bytes, 0)
  }

  get outcomesDueAt(): number {
    let at = Infinity
    for (const { ranges } of this.#held) for (const { dueAt } of ranges) at = Math.min(at, dueAt)
    return at
  }

  get expiresAt(): number {
    return this.#held.reduce((at, { expiresAt }) => Math.min(at, expiresAt), Infinity)
  }

  add(acquisition: Acquisition): void {
    this.#held.push(acquisition)
  }

  /** Brokers acknowledge a whole range much faster than parts of it, so parts wait until they are due by `partsDueBy`. */
  takeOutcomes(partsDueBy: number): Reports {
    const reports = this.#report((acquisition, batches) => {
      for (const range of acquisition.ranges) {
        if (range.unsent > 0 && (range.open === 0 || range.dueAt <= partsDueBy)) range.takeOutcomes(batches)
      }
    })
    this.#held = this.#held.filter(({ unfinished }) => unfinished > 0)
    return reports
  }

  /** Only an offset without an outcome has a lock to renew. */
  get renewAt(): number {
    const open = this.#held.filter(({ ranges }) => ranges.some((range) => range.open > 0))
    return open.reduce((at, { renewAt }) => Math.min(at, renewAt), Infinity)
  }

  takeRenewals(): Reports {
    return this.#report((acquisition, batches) => {
      for (const range of acquisition.ranges) range.addRenewals(batches)
    })
  }

  confirmed({ batches }: Report): void {
    for (const batch of batches) {
      const name = COUNTED[batch.acknowledgeTypes[0] as keyof typeof COUNTED] as 'accepted' | undefined
      if (name) this.#counts[name] += sizeOf(batch)
    }
  }

  /** The broker did not store the outcomes in this report, and may next time. */
  resend({ acquisitions, batches }: Report): void {
    for (const acquisition of acquisitions) {
      for (const range of acquisition.ranges) for (const batch of batches) range.resend(batch)
      if (!this.#held.includes(acquisition)) this.#held.push(acquisition)
    }
  }

  /** The outcomes in this report may not have been stored. */
  unconfirmed({ source, batches }: Report, cause: OdradekError): void {
    const outcomes = batches.filter(({ acknowledgeTypes }) => acknowledgeTypes[0] !== RENEW)
    const count = outcomes.reduce((sum, batch) => sum + sizeOf(batch), 0)
    if (count > 0) this.#reportLoss(source, count, cause.message, cause)
  }

  /** Gives up the acquisitions that `test` picks. */
  lose(test: (acquisition: Acquisition) => boolean, why: string, cause?: OdradekError): void {
    const lost = this.#held.filter(test)
    if (lost.length === 0) return
    for (const acquisition of lost) this.#reportLastDeliveries(acquisition, why)
    const gone = new Set(lost)
    this.#held = this.#held.filter((acquisition) => !gone.has(acquisition))
    for (const group of groupBy(lost, ({ source }) => idOf(source)).values()) {
      const count = group.reduce((sum, { unfinished }) => sum + unfinished, 0)
      this.#buffer.drop(group, this.#reportLoss((group[0] as Acquisition).source, count, why, cause))
    }
  }

  #reportLastDeliveries({ source, ranges }: Acquisition, why: string): void {
    const last = ranges.filter((range) => range.open > 0 && this.#settings.mayBeLast(range))
    if (!last[0]) return
    const count = last.reduce((sum, { open }) => sum + open, 0)
    const { topic, partition } = source
    const offset = last[0].firstOffset
    const message =
      `${count} unfinished record(s) of ${partitionKey(source)}, at offset ${offset} or later, lost their locks on ` +
      `${this.#settings.limitKnown ? '' : 'what may be '}their last delivery. This member still handles them: ${why}`
    this.#client.reporter.warn(new OdradekError('DELIVERY_LIMIT_REACHED', message, { topic, partition, offset }))
  }

  #reportLoss(source: SharePartition, count: number, why: string, cause: OdradekError | undefined): OdradekError {
    const { topic, partition } = source
    const message = `${count} record(s) of ${partitionKey(source)} cannot be acknowledged, and may be delivered again: ${why}`
    const error = new OdradekError('ACKNOWLEDGE_FAILED', message, {
      topic,
      partition,
      cause,
      kafkaCode: cause?.kafkaCode,
    })
    this.#counts.lost += count
    // Once the cluster is closed, it passes on no warnings.
    const { cluster, reporter } = this.#client
    ;(cluster.signal.aborted ? reporter : cluster).warn(error)
    return error
  }

  #report(collect: (acquisition: Acquisition, batches: AcknowledgementBatch[]) => void): Reports {
    const reports: Reports = new Map()
    for (const acquisition of this.#held) {
      const { source } = acquisition
      const report = reports.get(idOf(source)) ?? { source, batches: [], acquisitions: [] }
      const before = report.batches.length
      collect(acquisition, report.batches)
      if (report.batches.length === before) continue
      report.acquisitions.push(acquisition)
      reports.set(idOf(source), report)
    }
    for (const { batches } of reports.values()) batches.sort((a, b) => Number(a.firstOffset - b.firstOffset))
    return reports
  }
}

function sizeOf({ firstOffset, lastOffset }: AcknowledgementBatch): number {
  return Number(lastOffset - firstOffset) + 1
}
