import { OdradekError } from '../../errors.ts'
import type { Extent, Session } from '../connection/session.ts'
import { named } from '../terminal/words.ts'

/** The end counts as within: it is where the next record will be. So does the stretch of an open transaction. */
export async function requireOffsetWithin(session: Session, extent: Extent, offset: bigint): Promise<void> {
  const { topic, partition, start } = extent
  if (offset >= start && offset <= extent.end) return
  const [last] = await session.admin.listOffsets([extent], 'latest', { isolation: 'read_uncommitted' })
  const end = last?.offset ?? extent.end
  if (offset >= start && offset <= end) return
  const problem = offset < start ? 'has been deleted' : 'is past the end'
  const message = `Offset ${offset} of ${named(extent)} ${problem}: the partition begins at ${start} and ends at ${end}`
  throw new OdradekError('OFFSET_OUT_OF_RANGE', message, { topic, partition, offset })
}
