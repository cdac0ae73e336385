import { topicName } from '../../client/topics.ts'
import { quote } from '../../errors.ts'
import { selectTopics } from '../../processing/topics.ts'
import { usageError } from '../messages.ts'

const MAX_PARTITION = 2n ** 31n - 1n
const MAX_OFFSET = 2n ** 63n - 1n
const SHOWN_CHARS = 100

/** Digits, perhaps in groups of three, or with the `n` that Node prints after a bigint. */
export function wholeNumber(text: string): bigint | undefined {
  const [, digits] = /^(\d{1,20}|\d{1,3}(?:[,_]\d{3}){1,6})n?$/.exec(text.trim()) ?? []
  return digits === undefined ? undefined : BigInt(digits.replace(/[,_]/g, ''))
}

function parseWhole(flag: string, text: string, min: bigint, max: bigint, advice = ''): bigint {
  const number = wholeNumber(text)
  if (number !== undefined && number >= min && number <= max) return number
  const problem = number !== undefined && number > max ? 'is too large' : `is not a whole number of at least ${min}`
  throw usageError(`${flag} ${quote(text.slice(0, SHOWN_CHARS))} ${problem}${advice}`)
}

export function parseCount(flag: string, text: string): number {
  return Number(parseWhole(flag, text, 1n, MAX_OFFSET))
}

export function parseOffset(text: string, advice?: string): bigint {
  return parseWhole('--offset', text, 0n, MAX_OFFSET, advice)
}

export function parsePartition(text: string): number {
  return Number(parseWhole('--partition', text, 0n, MAX_PARTITION))
}

/** From a flag that may be repeated, and may hold commas. */
export function parsePartitions(texts: readonly string[]): number[] {
  return [...new Set(texts.flatMap((text) => text.split(',')).map(parsePartition))]
}

/** From a flag that may be repeated, and may hold commas. */
export function parseTopics(texts: readonly string[]): string[] {
  return selectTopics(texts).names
}

export function parseTopic(text: string, name = 'topic'): string {
  topicName(text.trim(), name)
  return text.trim()
}

/** `name=value`, or a name alone. */
export function parseHeader(text: string): { key: string; value: Buffer | undefined } {
  const at = text.indexOf('=')
  return at < 0 ? { key: text, value: undefined } : { key: text.slice(0, at), value: Buffer.from(text.slice(at + 1)) }
}
