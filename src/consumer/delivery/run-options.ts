import { callable, fields, integer, oneOf, waitMs } from '../../client/checks.ts'
import { invalidOption } from '../../errors.ts'
import { concurrency } from '../../processing/options.ts'
import type { Retry } from '../../processing/types.ts'
import type { RunOptions } from '../types.ts'
import { fillChecks } from './fill.ts'

const retry = fields({ attempts: integer(1), backoffMs: waitMs, maxBackoffMs: waitMs }, { retries: 'Use "attempts"' })

const checkFields = fields(
  {
    eachRecord: callable,
    eachBatch: callable,
    concurrency,
    ordering: oneOf('partition', 'key', 'none'),
    retry,
    ...fillChecks,
  },
  { eachMessage: 'Use "eachRecord", or odradek/kafkajs', partitionsConsumedConcurrently: 'Use "concurrency"' },
)

export function checkRunOptions(options: RunOptions<unknown, unknown>): void {
  checkFields(options, '')
  const { eachRecord, eachBatch, ordering = 'partition' } = options
  if (!eachRecord === !eachBatch) throw invalidOption('eachRecord', 'or "eachBatch" must be given, and not both')
  if (eachBatch && ordering !== 'partition') throw invalidOption('ordering', `must be 'partition' with "eachBatch"`)
  for (const name of ['minRecords', 'maxRecords', 'maxWaitMs'] as const) {
    if (eachRecord && options[name] !== undefined) throw invalidOption(name, 'sizes batches, so it needs "eachBatch"')
  }
}

export function retryPlan({
  attempts = 3,
  backoffMs = 100,
  maxBackoffMs = Math.max(5000, backoffMs),
}: Retry = {}): Required<Retry> {
  return { attempts, backoffMs, maxBackoffMs }
}
