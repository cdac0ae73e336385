import type { GroupPartitionLag } from '../../admin/index.ts'
import { waitAtMost } from '../../async.ts'
import { OdradekError } from '../../errors.ts'
import { partitionKey } from '../../partitions.ts'
import type { Session } from '../connection/session.ts'
import { explain, tell } from '../messages.ts'
import { firstRecords } from '../reading/scan.ts'

/** A report does not wait longer than this for records. The rest are asked for again with the next. */
const WAIT_MS = 1500

/** The timestamps of a group's oldest unread records. Each is read once, however long the group stays at it. */
export class OldestUnread {
  readonly #session: Session
  #known = new Map<string, { offset: number; timestamp: number }>()
  #denied = false
  #warned = false

  constructor(session: Session) {
    this.#session = session
  }

  /** In the order of `rows`. Null where there is no such record, or it could not be read. */
  async timestamps(rows: readonly GroupPartitionLag[]): Promise<(number | null)[]> {
    const wanted = new Map(rows.filter(({ lag }) => lag > 0).map((row) => [partitionKey(row), row.end - row.lag]))
    const known = new Map([...this.#known].filter(([key, { offset }]) => wanted.get(key) === offset))
    this.#known = known
    const ranges = rows
      .filter((row) => row.lag > 0 && !known.has(partitionKey(row)))
      .map(({ topic, partition, end, lag }) => ({ topic, partition, offset: BigInt(end - lag), end: BigInt(end) }))
    const found = ({ timestamp, ...record }: { topic: string; partition: number; timestamp: number }): void => {
      known.set(partitionKey(record), { offset: wanted.get(partitionKey(record)) as number, timestamp })
    }
    if (!this.#denied) {
      const timeUp = new AbortController()
      const reading = firstRecords(this.#session, ranges, found, timeUp.signal).catch((error) => this.#failed(error))
      await waitAtMost(WAIT_MS, reading)
      timeUp.abort()
      await reading
    }
    return rows.map((row) => {
      const timestamp = known.get(partitionKey(row))?.timestamp ?? -1
      return timestamp < 0 ? null : timestamp
    })
  }

  /** The lag is worth showing without the ages. */
  #failed(error: unknown): void {
    if (!(error instanceof OdradekError)) throw error
    if (error.code === 'CLOSED') return
    this.#denied = error.code === 'AUTHORIZATION_FAILED'
    if (!this.#warned) tell(`warning: ages are left out. ${explain(error)}`)
    this.#warned = true
  }
}
