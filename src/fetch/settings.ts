import type { OdradekError } from '../errors.ts'
import type { DecodeSettings } from '../protocol/records/index.ts'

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
  /** The most fetch threads to use. Undefined follows the number of CPUs. */
  threads?: number
}

export interface FetchObserver {
  fatal(error: unknown): void
  warning?(error: OdradekError): void
  /** Threads have begun or ceased to read the sockets. */
  threaded?(threaded: boolean): void
  /** The budget has no room for another fetch. */
  exhausted(): void
  fetched?(reply: { nodeId: number; bytes: number; partitions: number; durationMs: number }): void
}
