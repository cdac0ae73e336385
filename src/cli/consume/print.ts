import type { Consumer } from '../../consumer/consumer.ts'
import { MAX_SLICE_RECORDS } from '../../consumer/partition/buffer.ts'
import type { Format } from '../reading/formats.ts'
import type { Select } from '../reading/scan.ts'
import type { Output } from '../terminal/output.ts'
import type { Progress } from '../terminal/progress.ts'
import { Page } from './page.ts'

/** The longest that a line waits for others to share its write. */
const GATHER_MS = 10

interface Job {
  consumer: Consumer
  output: Output
  /** Keeps every record if `commits` is set. */
  select: Select
  format: Format
  limit: number
  commits: boolean
  progress: Progress
}

/** False if the output took no more. A poll marks the one before it as done, so in a group it waits for the write. */
export async function print({ consumer, output, select, format, limit, commits, progress }: Job): Promise<boolean> {
  // One page is filled while the other is written.
  let [page, spare] = [new Page(format), new Page(format)]
  let writing = Promise.resolve(true)
  let dueAt = Infinity

  /** False if an earlier write has failed. */
  async function startWrite(): Promise<boolean> {
    if (!(await writing)) return false
    const { records } = page
    const bytes = page.take()
    ;[page, spare] = [spare, page]
    dueAt = Infinity
    if (output.isTerminal) progress.clear()
    writing = output.write(bytes)
    // No record may follow, and then nothing else would notice a failed write.
    if (!commits) writing.then((open) => open || consumer.stop()).catch(() => consumer.stop())
    progress.add(records, bytes.length)
    return true
  }

  try {
    for (let left = limit; !consumer.isClosed; ) {
      if (left === 0) consumer.stop()
      // Without a maximum, a poll gives at most a slice, whose bytes are still in the processor's cache.
      const fill = commits ? { maxRecords: Math.min(left, MAX_SLICE_RECORDS) || 1 } : {}
      const polled = await consumer.poll(Math.max(0, dueAt - performance.now()), fill)
      const selected = left > 0 ? select(polled) : []
      const records = selected.length > left ? selected.slice(0, left) : selected
      left -= records.length
      page.add(records)
      if (page.records === 0) continue
      const now = performance.now()
      dueAt = Math.min(dueAt, now + GATHER_MS)
      if (!commits && polled.length > 0 && !page.isFull(output.pieceBytes) && now < dueAt) continue
      if (!(await startWrite()) || (commits && !(await writing))) return false
    }
  } finally {
    // The records before a failure are printed too.
    if (page.records > 0 && (await startWrite())) await writing
  }
  return writing
}
