import { type Check, callable, fields, integer, oneOf, text } from '../client/checks.ts'
import { invalidOption } from '../errors.ts'
import { commonChecks, concurrency, hints } from '../processing/options.ts'
import { refuseOwnLetters, selectTopics } from '../processing/topics.ts'
import { setGroupConfig } from './commands.ts'
import type { AnyShareOptions, ShareRunOptions } from './types.ts'

const checks: Record<keyof AnyShareOptions, Check> = {
  ...commonChecks,
  groupId: text,
  isolation: oneOf('read_committed', 'group'),
  deliveryLimit: integer(1, 0x7fff),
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
    fetch: SIZES_ITSELF,
    'max.poll.records': SIZES_ITSELF,
    'group.instance.id': 'Share groups have no static members',
    'partition.assignment.strategy': 'The broker assigns the partitions of a share group',
  })(options, '')
  text(groupId, 'groupId')
  refuseOwnLetters(selectTopics(options.topics ?? []).names, options.deadLetterTopic)
}

const checkRunFields = fields(
  { eachRecord: callable, concurrency },
  {
    eachMessage: 'Use "eachRecord"',
    eachBatch: 'Use "eachRecord": each record of a share group has its own outcome',
    ordering: 'Share groups keep no order. Use Consumer for that',
    retry: 'A record whose handler throws is released, and the broker delivers it again',
  },
)

export function checkShareRunOptions(options: ShareRunOptions<unknown, unknown>): void {
  checkRunFields(options, '')
  callable(options.eachRecord, 'eachRecord')
}
