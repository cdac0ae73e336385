import type { Header } from '../protocol/records/index.ts'

/** The last value of that name: null if it was sent as null, and undefined if there is none. */
export function header(record: { headers: readonly Header[] }, name: string): Buffer | null | undefined {
  return record.headers.findLast(({ key }) => key === name)?.value
}
