import type { Cluster } from '../cluster/index.ts'
import type { OdradekError } from '../errors.ts'
import type { DecodeSettings } from '../protocol/records/index.ts'
import type { Budget } from './budget.ts'
import type { Cursor } from './cursor.ts'

export interface FetchSettings extends DecodeSettings {
  readCommitted: boolean
  rack: string | undefined
  minBytes: number
  maxWaitMs: number
  /** Undefined sizes fetches automatically. */
  maxPartitionBytes: number | undefined
  maxBufferedBytes: number
  /** The most that one fetch may ask for. */
  maxFetchBytes: number
}

export interface FetchObserver {
  fatal(error: unknown): void
  /** The budget has no room for another fetch. */
  exhausted(): void
  fetched?(reply: { nodeId: number; bytes: number; partitions: number; durationMs: number }): void
}

/** What the parts of the fetcher share. */
export interface FetchContext {
  readonly cluster: Cluster
  readonly settings: FetchSettings
  readonly observer: FetchObserver
  readonly budget: Budget
  /** The application is waiting, and nothing buffered is of use to it. */
  readonly hungry: boolean
  /** One broker's share of the budget. */
  readonly shareBytes: number
  /** The budget has refused a fetch. */
  noRoom(): void
  /** Looks again at where the cursor should fetch from and what it must check first. */
  route(cursor: Cursor): void
  /** Backs off, after a failure that may pass. */
  retryLater(cursor: Cursor, error: OdradekError): void
}
