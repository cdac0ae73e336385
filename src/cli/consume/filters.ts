import type { ConsumerRecord } from '../../protocol/records/index.ts'
import type { Flags } from '../arguments/flags.ts'
import { parseHeader } from '../arguments/values.ts'
import { usageError } from '../messages.ts'
import { searchFor } from './search.ts'

export const FILTER_FLAGS = {
  key: { type: 'string', multiple: true },
  header: { type: 'string', multiple: true },
  grep: { type: 'string', multiple: true },
  literal: { type: 'boolean' },
  'ignore-case': { type: 'boolean', short: 'i' },
} as const

type Filter = (record: ConsumerRecord) => boolean

/** A record must have one of the keys, every header, and a value that one of the patterns matches. */
export function parseFilter(flags: Flags<typeof FILTER_FLAGS>): Filter | undefined {
  if (!flags.grep && (flags.literal || flags['ignore-case'])) {
    throw usageError(`${flags.literal ? '--literal' : '--ignore-case'} applies to --grep, which is not given`)
  }
  const filters = (flags.header ?? []).map(headerFilter)
  if (flags.key) filters.unshift(keyFilter(flags.key))
  if (flags.grep) filters.push(valueFilter(flags.grep, flags))
  return filters.length > 1 ? (record) => filters.every((filter) => filter(record)) : filters[0]
}

function keyFilter(texts: readonly string[]): Filter {
  const keys = texts.map((text) => Buffer.from(text))
  return ({ key }) => key !== null && keys.some((each) => each.length === key.length && each.equals(key))
}

function headerFilter(text: string): Filter {
  const wanted = parseHeader(text)
  return ({ headers }) =>
    headers.some(({ key, value }) => key === wanted.key && (!wanted.value || value?.equals(wanted.value)))
}

function valueFilter(patterns: readonly string[], flags: Flags<typeof FILTER_FLAGS>): Filter {
  const searches = patterns.map((pattern) =>
    searchFor(pattern, { literal: flags.literal, ignoreCase: flags['ignore-case'] }),
  )
  return ({ value }) => value !== null && searches.some((search) => search(value))
}
