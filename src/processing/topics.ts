import { must } from '../client/checks.ts'
import { topicName } from '../client/topics.ts'
import { invalidOption } from '../errors.ts'
import type { Topics } from './types.ts'

export interface TopicSelection {
  names: string[]
  patterns: RegExp[]
}

export function refuseOwnLetters(names: readonly string[], deadLetterTopic: string | undefined): void {
  if (deadLetterTopic === undefined || !names.includes(deadLetterTopic)) return
  throw invalidOption('deadLetterTopic', 'is also read, so a record that keeps failing would be written without end')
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
