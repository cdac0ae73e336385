import { must } from '../client/checks.ts'
import { topicName } from '../client/topics.ts'
import { invalidOption, quote } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import type { RetryTopic, TopicDeserializers, Topics } from './types.ts'

const MAX_LISTED_CHARS = 500

export interface TopicSelection {
  names: string[]
  patterns: RegExp[]
}

export function refuseOwnLetters(names: readonly string[], deadLetterTopic: string | undefined): void {
  if (deadLetterTopic === undefined || !names.includes(deadLetterTopic)) return
  throw invalidOption('deadLetterTopic', 'is also read, so a record that keeps failing would be written without end')
}

export interface TopicOptions {
  deadLetterTopic?: string
  retryTopics?: readonly RetryTopic[]
  deserializers?: { key?: unknown; topics?: TopicDeserializers }
}

/** Refuses topics to read that do not go with the other options. */
export function checkSelection({ names, patterns }: TopicSelection, options: TopicOptions): void {
  const read = new Set(names)
  for (const { topic } of options.retryTopics ?? []) {
    if (read.has(topic))
      throw invalidOption('retryTopics', `has ${quote(topic)}, which is already read. List it there alone, and once`)
    read.add(topic)
  }
  refuseOwnLetters([...read], options.deadLetterTopic)
  const byTopic = options.deserializers?.topics
  if (byTopic === undefined) return
  // The type of a record promises one of the topics that are listed.
  const unmarked = options.retryTopics?.find(({ topic }) => byTopic[topic] !== 'original')?.topic
  if (unmarked !== undefined) {
    throw invalidOption('deserializers.topics', `needs ${quote(unmarked)}: 'original', since that is a retry topic`)
  }
  const unlisted = names.find((name) => !Object.hasOwn(byTopic, name) || byTopic[name] === 'original')
  if (unlisted !== undefined) {
    throw invalidOption(
      'deserializers.topics',
      `has no deserializers for ${quote(unlisted)}. An empty entry, {}, takes "key" and "value"`,
    )
  }
  if (patterns.length > 0) {
    throw invalidOption(
      'deserializers.topics',
      'cannot be used with a pattern. Use one deserializer, which is told the topic',
    )
  }
}

/** No topic name holds a comma or a space, so a list typed as one string is taken apart. */
export function selectTopics(topics: Topics, name = 'topics'): TopicSelection {
  const names = new Set<string>()
  const patterns: RegExp[] = []
  for (const entry of Array.isArray(topics) ? (topics as unknown[]) : [topics]) {
    // With these flags, `test` would remember where it stopped.
    if (entry instanceof RegExp) patterns.push(new RegExp(entry.source, entry.flags.replace(/[gy]/g, '')))
    else {
      must('topic names or RegExps', (value) => typeof value === 'string' && /[^\s,]/.test(value))(entry, name)
      for (const part of (entry as string).split(',')) if (part.trim() !== '') names.add(part.trim())
    }
  }
  for (const each of names) topicName(each, name)
  return { names: [...names], patterns }
}

/** The log line for a new assignment, and its fields. */
export function assignmentLine(added: number, all: readonly TopicPartition[]): [string, Record<string, unknown>] {
  const assignment = new Map<string, number[]>()
  for (const { topic, partition } of all)
    if (!assignment.get(topic)?.push(partition)) assignment.set(topic, [partition])
  const listed = Array.from(assignment, ([topic, partitions]) => `${topic} [${partitions.join(', ')}]`).join(', ')
  const shown = listed.length > MAX_LISTED_CHARS ? `${listed.slice(0, MAX_LISTED_CHARS)}...` : listed
  const line = `assigned ${added} partitions, and now has ${all.length}${shown && `: ${shown}`}`
  return [line, { added, assignment: Object.fromEntries(assignment) }]
}
