import type { Endpoint } from '../../cluster/transport.ts'
import type { InflatedRun } from '../../protocol/records/index.ts'

/** `id` names a socket or a job. */
export type ToThread = { id: number } & (
  | { type: 'connect'; endpoint: Endpoint; maxResponseBytes: number; checkCrc: boolean }
  | { type: 'write'; request: Uint8Array }
  | { type: 'close' }
  | { type: 'inflate'; run: Uint8Array; maxBytes: number }
)

/** A response that is being read. `firstByteMs` is counted from its request. */
export interface Arrival {
  size: number
  correlationId: number | undefined
  firstByteMs: number
  bytesRead: number
}

export type FromThread = { id: number } & (
  | { type: 'started' }
  | { type: 'reached'; stage: 'handshaking' | 'greeting' }
  | ({ type: 'arriving' } & Arrival)
  | ({ type: 'frame'; memory: ArrayBuffer; verified: boolean } & Arrival)
  | { type: 'lost'; cause: Pick<NodeJS.ErrnoException, 'message' | 'code' | 'syscall'> | undefined }
  | { type: 'inflated'; run: InflatedRun }
)
