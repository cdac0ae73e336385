import { invalidOption } from '../../errors.ts'
import type { Fetcher } from '../../fetch/index.ts'
import type { Processing } from '../../processing/processing.ts'
import { CORE_DEFAULTS } from '../../producer/core/index.ts'
import { modeOf } from '../../producer/options.ts'
import type { SendTracing } from '../../producer/tracing.ts'
import type { Assignment } from '../assignment/assignment.ts'
import type { Commits } from '../commits.ts'
import type { ReadyQueue } from '../delivery/ready-queue.ts'
import type { Group } from '../group.ts'
import type { ConsumerEvents, RunOptions } from '../types.ts'
import { AtLeastOnce } from './at-least-once.ts'
import { ExactlyOnce } from './exactly-once.ts'
import type { StagingSetup } from './staging.ts'
import type { Writer } from './writer.ts'

export interface OutputParts {
  processing: Processing<ConsumerEvents>
  fetcher: Fetcher
  queue: ReadyQueue
  assignment: Assignment
  group: Group | undefined
  commits: Commits | undefined
  sendTracing: SendTracing
}

/** What serves a handler's `send`. */
export interface Outputs extends StagingSetup {
  readonly writer: Writer
}

export function createOutputs(parts: OutputParts, options: RunOptions<unknown, unknown>, maxAttempts: number): Outputs {
  const { fetcher, group, commits, sendTracing: tracing } = parts
  const { exactlyOnce, compression } = options
  const serializers = options.serializers as StagingSetup['serializers']
  const setup = {
    ...parts,
    mode: modeOf({ compression }, CORE_DEFAULTS),
    maxBytes: fetcher.budget.maxBytes,
    maxAttempts,
  }
  if (!exactlyOnce) return { serializers, tracing, writer: new AtLeastOnce(setup) }
  if (!group || !commits?.auto)
    throw invalidOption('exactlyOnce', 'commits by itself, so it needs "groupId" and "autoCommit"')
  const prefix = (exactlyOnce === true ? undefined : exactlyOnce.transactionalIdPrefix) ?? `${group.id}-`
  const transactionalId = prefix + process.getBuiltinModule('node:crypto').randomUUID()
  return { serializers, tracing, writer: new ExactlyOnce({ ...setup, group, commits, transactionalId }) }
}
