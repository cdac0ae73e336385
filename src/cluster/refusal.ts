import type { OdradekError } from '../errors.ts'
import { brokerError, OffsetCommit, type ResponseOf } from '../protocol/index.ts'

/** For telemetry: a commit is refused inside an answer that looks like any other. Gives its first error. */
export function refusalOf(api: { key: number }, body: unknown, broker: string): OdradekError | undefined {
  if (api.key !== OffsetCommit.key) return undefined
  const partitions = (body as ResponseOf<typeof OffsetCommit>).topics.flatMap((topic) => topic.partitions)
  const refused = partitions.find(({ errorCode }) => errorCode !== 0)
  return refused && brokerError(refused.errorCode, 'Committing', { broker })
}
