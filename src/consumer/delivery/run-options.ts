import { boolean, callable, checkedElsewhere, fields, oneOf, text } from '../../client/checks.ts'
import { invalidOption } from '../../errors.ts'
import { concurrency } from '../../processing/options.ts'
import { retryCheck } from '../../processing/retries.ts'
import type { RunOptions } from '../types.ts'
import { fillChecks } from './fill.ts'

const checkFields = fields(
  {
    eachRecord: callable,
    eachBatch: callable,
    eachPoll: callable,
    concurrency,
    ordering: oneOf('partition', 'key', 'none'),
    retry: retryCheck,
    exactlyOnce: (value, name) =>
      (typeof value === 'object' ? fields({ transactionalIdPrefix: text }) : boolean)(value, name),
    serializers: fields({ key: callable, value: callable }),
    compression: checkedElsewhere,
    ...fillChecks,
  },
  {
    eachMessage: 'Use "eachRecord", or odradek/kafkajs',
    partitionsConsumedConcurrently: 'Use "concurrency"',
    maxRecordsPerSecond: 'Pass it to the constructor',
    retryTopics: 'Pass it to the constructor',
  },
)

export function checkRunOptions(options: RunOptions<unknown, unknown>): void {
  checkFields(options, '')
  const { eachRecord, ordering = 'partition' } = options
  const given = (['eachRecord', 'eachBatch', 'eachPoll'] as const).filter((name) => options[name])
  if (given.length !== 1) throw invalidOption('eachRecord', 'or "eachBatch" or "eachPoll" must be given, and only one')
  if (!eachRecord && ordering !== 'partition') throw invalidOption('ordering', `must be 'partition' with "${given[0]}"`)
  for (const name of ['minRecords', 'maxRecords', 'maxWaitMs'] as const) {
    if (eachRecord && options[name] !== undefined)
      throw invalidOption(name, 'sizes batches, so it needs "eachBatch" or "eachPoll"')
  }
}
