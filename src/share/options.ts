import { type Check, callable, fields, integer, oneOf, text, waitMs } from '../client/checks.ts'
import { invalidOption } from '../errors.ts'
import { commonChecks, concurrency, hints } from '../processing/options.ts'
import { checkSelection, selectTopics } from '../processing/topics.ts'
import { setGroupConfig } from './commands.ts'
import type { AnyShareOptions, ShareRunOptions } from './types.ts'

const retry = fields(
  { when: callable, backoffMs: waitMs, maxBackoffMs: waitMs },
  { attempts: "A record gets as many as the group's share.delivery.count.limit, which is set on the broker" },
)

const checks: Record<keyof AnyShareOptions, Check> = {
  ...commonChecks,
  groupId: text,
  isolation: oneOf('read_committed', 'group'),
  deliveryLimit: integer(1, 0x7fff),
  retry,
}

const SIZES_ITSELF = 'A share consumer sizes its fetches from the speed of its handler'
const ACCEPTS = 'A share consumer accepts each record when it is done. Call release() or reject() for another outcome'

function startAdvice(groupId: string, from: unknown): string {
  const command = setGroupConfig(groupId, `share.auto.offset.reset=${from === 'latest' ? from : 'earliest'}`)
  return `Where a share group starts is set on the broker, before the group first reads: ${command}`
}

export function checkShareOptions(options: AnyShareOptions): void {
  const { groupId, from } = { ...options } as { groupId?: unknown; from?: unknown }
  const start = startAdvice(typeof groupId === 'string' ? groupId : 'GROUP', from)
  if (from !== undefined) throw invalidOption('from', `is not for share consumers. ${start}`)
  fields(checks, {
    ...hints,
    from: start,
    fromBeginning: start,
    'auto.offset.reset': start,
    autoCommit: ACCEPTS,
    'enable.auto.commit': ACCEPTS,
    'share.acknowledgement.mode': ACCEPTS,
    retryTopics: 'A share group delivers a failed record again by itself. Use "retry" to space the deliveries',
    fetch: SIZES_ITSELF,
    'max.poll.records': SIZES_ITSELF,
    'group.instance.id': 'Share groups have no static members',
    'partition.assignment.strategy': 'The broker assigns the partitions of a share group',
  })(options, '')
  text(groupId, 'groupId')
  checkSelection(selectTopics(options.topics ?? []), options)
}

const checkRunFields = fields(
  { eachRecord: callable, concurrency, retry },
  {
    eachMessage: 'Use "eachRecord"',
    eachBatch: 'Use "eachRecord": each record of a share group has its own outcome',
    ordering: 'Share groups keep no order. Use Consumer for that',
  },
)

export function checkShareRunOptions(options: ShareRunOptions<unknown, unknown>): void {
  checkRunFields(options, '')
  callable(options.eachRecord, 'eachRecord')
}
