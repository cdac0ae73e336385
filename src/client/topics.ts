import type { Cluster } from '../cluster/index.ts'
import { invalidOption, type OdradekError, quote } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { brokerError } from '../protocol/index.ts'
import { type Check, text } from './checks.ts'

export const topicName: Check = (value, name) => {
  text(value, name)
  if (/^[\w.-]{1,249}$/.test(value as string) && value !== '.' && value !== '..') return
  const rule = "Names have up to 249 letters, digits, '.', '_' and '-'; a pattern must be a RegExp"
  throw invalidOption(name, `has ${quote((value as string).slice(0, 260))}, which is not a topic name. ${rule}`)
}

/** Why a topic cannot be read, if waiting will not cure it. */
export function topicRefusal({ metadata }: Cluster, topic: string): OdradekError | undefined {
  const errorCode = metadata.topic(topic)?.errorCode ?? 0
  if (errorCode === 0) return undefined
  const error = brokerError(errorCode, `Reading topic ${quote(topic)}`, { topic })
  return error.retriable ? undefined : error
}

export function partitionsOf({ metadata }: Cluster, topics: Iterable<string>): TopicPartition[] {
  return [...topics].flatMap((topic) =>
    (metadata.topic(topic)?.partitions ?? []).map(({ partition }) => ({ topic, partition })),
  )
}
