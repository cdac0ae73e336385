// What the flags of `consume` ask for.
import type { ConsumerRecord } from '../../protocol/records/index.ts'
import {
  COMMON_FLAGS,
  choice,
  type Flags,
  GROUP,
  OFFSET,
  PARTITIONS,
  QUIET,
  required,
  TIME_RANGE,
  TOPICS,
} from '../arguments/flags.ts'
import { parseRange } from '../arguments/times.ts'
import { parseCount, parseOffset, parsePartitions, parseTopics } from '../arguments/values.ts'
import { usageError } from '../messages.ts'
import { FORMAT_NAMES } from '../reading/formats.ts'
import { FILTER_FLAGS, parseFilter } from './filters.ts'

export const FLAGS = {
  ...COMMON_FLAGS,
  ...GROUP,
  ...TOPICS,
  ...PARTITIONS,
  ...OFFSET,
  ...TIME_RANGE,
  ...FILTER_FLAGS,
  ...QUIET,
  last: { type: 'string' },
  follow: { type: 'boolean' },
  count: { type: 'string', short: 'n' },
  format: { type: 'string', short: 'f' },
} as const

export interface Request extends ReturnType<typeof parseRange> {
  topics: string[]
  groupId: string | undefined
  partitions: number[] | undefined
  offset: bigint | undefined
  last: number | undefined
  filter: ((record: ConsumerRecord) => boolean) | undefined
  limit: number
  format: (typeof FORMAT_NAMES)[number]
}

const NOT_IN_A_GROUP = ['partition', 'offset', 'last', 'key', 'grep', 'header'] as const

export function parseRequest(flags: Flags<typeof FLAGS>): Request {
  const topics = parseTopics(required(flags.topic, 'a topic with -t', 'consume'))
  const selective = NOT_IN_A_GROUP.find((name) => flags[name] !== undefined)
  if (flags.group !== undefined && selective) {
    throw usageError(
      `--${selective} cannot be used with -g, since the group would commit records that were never printed. ` +
        "Leave -g out to look at records. To move a group's commits, use odradek skip or odradek reset",
    )
  }
  const [start, other] = (['from', 'offset', 'last'] as const).filter((name) => flags[name] !== undefined)
  if (other) throw usageError(`--${start} and --${other} both say where to start. Give one of them`)
  if (flags.follow && flags.until !== undefined) throw usageError('--follow and --until cannot be used together')
  const { from, until } = parseRange(flags)
  const { partition, offset, last, count } = flags
  return {
    topics,
    groupId: flags.group,
    partitions: partition && parsePartitions(partition),
    from,
    until: until ?? (last === undefined || flags.follow ? undefined : 'end'),
    offset: offset === undefined ? undefined : parseOffset(offset, '. For earliest, latest or a time, use --from'),
    last: last === undefined ? undefined : parseCount('--last', last),
    filter: parseFilter(flags),
    limit: count === undefined ? Infinity : parseCount('--count', count),
    format: choice('--format', flags.format ?? 'value', FORMAT_NAMES),
  }
}
