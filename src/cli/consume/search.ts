// The search of `--grep`. It looks in the bytes wherever it can, since decoding a value costs more than searching it.
import { setFlagsFromString } from 'node:v8'
import { messageOf } from '../../errors.ts'
import { usageError } from '../messages.ts'

export type Search = (value: Buffer) => boolean

const SPECIAL = /[\\^$.*+?()[\]{}|]/g
/** An escape, a class or a character of a regular expression, and its quantifier. */
const TOKEN = /(\\.|\[(?:\\.|[^\]\\])*\]|.)([*+?]\??|\{\d+,?\d*\}\??)?/gs
/** Escapes that are longer than two characters. */
const LONG_ESCAPE = /\\[uxckpP\d]/
const NEEDS_UNICODE = /\\[pPu]\{|[\u{10000}-\u{10ffff}]/u
/** How much of the data shows which bytes are rare in it. */
const SAMPLE_BYTES = 256 * 1024
/** Node finds a text of up to this length by its first byte, with `memchr`. */
const PROBE_BYTES = 7

export function searchFor(
  pattern: string,
  { literal = false, ignoreCase = false }: { literal?: boolean; ignoreCase?: boolean },
): Search {
  const isPlain = literal || pattern.search(SPECIAL) < 0
  if (isPlain && !ignoreCase) return plainSearch(pattern)
  const expression = compile(isPlain ? pattern.replace(SPECIAL, '\\$&') : pattern, ignoreCase ? 'mi' : 'm')
  const text = ignoreCase ? '' : requiredText(pattern)
  const mayMatch = text === '' ? () => true : plainSearch(text)
  return (value) => mayMatch(value) && expression.test(value.toString())
}

/** Looks first for the part of the text that begins with its rarest byte, as grep does. */
function plainSearch(text: string): Search {
  const bytes = Buffer.from(text)
  const counts = new Uint32Array(256)
  let sampled = 0
  let probe = bytes
  return (value) => {
    if (sampled >= SAMPLE_BYTES) return value.includes(probe) && value.includes(bytes)
    for (const byte of value.subarray(0, SAMPLE_BYTES)) counts[byte]!++
    sampled += value.length
    if (sampled >= SAMPLE_BYTES) {
      const rarest = bytes.indexOf(bytes.reduce((best, byte) => (counts[byte]! < counts[best]! ? byte : best)))
      probe = bytes.subarray(rarest, rarest + PROBE_BYTES)
    }
    return value.includes(bytes)
  }
}

/** The longest run of ASCII, outside any group, that every match must hold. Empty if there is none, or in doubt. */
export function requiredText(source: string): string {
  if (LONG_ESCAPE.test(source)) return ''
  let [longest, run, depth] = ['', '', 0]
  for (const [, atom = '', quantifier] of source.matchAll(TOKEN)) {
    if (atom === '|' && depth === 0) return ''
    if (atom === '(' || atom === ')') depth += atom === '(' ? 1 : -1
    const isText = depth === 0 && !quantifier && /^(?:(?![\\^$.()])[ -~]|\\[ -/:-@[-`{-~])$/.test(atom)
    run = isText ? run + atom.at(-1) : ''
    if (run.length > longest.length) longest = run
  }
  return longest
}

function compile(source: string, flags: string): RegExp {
  // Here these would match other text without a word.
  if (/\[:[a-z]+:\]|\\[<>]/.test(source)) {
    throw usageError('--grep takes a JavaScript regular expression. Write \\d for [[:digit:]], and \\b for \\< and \\>')
  }
  // A pattern that backtracks without end would block Ctrl-C too.
  setFlagsFromString('--enable-experimental-regexp-engine-on-excessive-backtracks')
  try {
    // Unicode mode is stricter about escapes, so it is used only where a pattern needs it.
    return new RegExp(source, NEEDS_UNICODE.test(source) ? `${flags}u` : flags)
  } catch (error) {
    throw usageError(`--grep: ${messageOf(error)}. To look for that very text, add --literal`)
  }
}
