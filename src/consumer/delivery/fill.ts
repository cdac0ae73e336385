import { type Check, fields, integer, waitMs } from '../../client/checks.ts'
import { invalidOption } from '../../errors.ts'
import { MAX_SLICE_RECORDS, SLICE_BYTES, SLICE_RECORDS } from '../partition/buffer.ts'
import type { Fill } from '../types.ts'

/** A `Fill` with every question answered. */
export interface FillPlan {
  /** Fewer are handed over only after `maxWaitMs`, or when no more can come. */
  readonly minRecords: number
  /** Records that are already fetched are gathered up to these two. */
  readonly wantRecords: number
  readonly wantBytes: number
  readonly maxRecords: number
  readonly maxWaitMs: number
}

const DEFAULT_WAIT_MS = 1000

export const NEXT_SLICE: FillPlan = {
  minRecords: 1,
  wantRecords: 1,
  wantBytes: 1,
  maxRecords: MAX_SLICE_RECORDS,
  maxWaitMs: 0,
}

export const fillChecks: Record<keyof Fill, Check> = {
  minRecords: integer(1),
  maxRecords: integer(1),
  maxWaitMs: waitMs,
}
export const checkFill = fields(fillChecks)

export function planFill({ minRecords, maxRecords, maxWaitMs }: Fill, maxBufferedBytes: number): FillPlan {
  if ((minRecords ?? 0) > (maxRecords ?? Infinity)) throw invalidOption('minRecords', 'must not exceed "maxRecords"')
  const max = maxRecords ?? Math.max(minRecords ?? 0, MAX_SLICE_RECORDS)
  // A time with no minimum means "as many as arrive in that time".
  const min = minRecords ?? (maxWaitMs ? max : 1)
  const sized = maxRecords !== undefined || min > 1
  return {
    minRecords: min,
    wantRecords: maxRecords ?? Math.max(min, SLICE_RECORDS / 2),
    wantBytes: Math.min(sized ? Infinity : SLICE_BYTES, maxBufferedBytes / 2),
    maxRecords: max,
    maxWaitMs: maxWaitMs ?? DEFAULT_WAIT_MS,
  }
}
