import { usageError } from '../messages.ts'

export interface Property {
  key: string
  value: string
  /** The value with its backslashes, as librdkafka reads it. */
  literal: string
  line: number
}

const ESCAPES: Record<string, string> = { t: '\t', n: '\n', r: '\r', f: '\f' }

/** Java's JAAS parser takes comments wherever it takes white space. */
const GAP = String.raw`(?:\s|/\*(?:[^*]|\*(?!/))*\*/|//[^\n]*(?=\n|$))`
const LOGIN_HEAD = new RegExp(String.raw`^${GAP}*([\w.$]+)${GAP}+(?:required|requisite|sufficient|optional)`, 'i')
const LOGIN_OPTION = new RegExp(
  String.raw`${GAP}*([\w.-]+)${GAP}*=${GAP}*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|((?:(?!/\*)[^\s;"'\u2018-\u201f])+))`,
  'gy',
)
const LOGIN_END = new RegExp(`^${GAP}*(?:;${GAP}*)?$`)

/**
 * Reads the format of Java's `Properties`. Repeated keys are all kept, in order.
 * The line of a key that `isLiteral` never goes on, since librdkafka has no such thing.
 */
export function parseProperties(text: string, isLiteral: (key: string) => boolean): Property[] {
  const properties: Property[] = []
  const lines = text.split(/\r\n|\r|\n/).map((line) => line.trim())
  for (let next = 0; next < lines.length; ) {
    const line = next + 1
    const parts = [lines[next++] as string]
    if (/^([#!]|$)/.test(parts[0] as string)) continue
    const mayGoOn = !isLiteral((parts[0] as string).split(/[\s=:]/, 1)[0] as string)
    while (mayGoOn && isContinued(parts.at(-1) as string)) {
      parts.push((parts.pop() as string).slice(0, -1), lines[next++] ?? '')
    }
    const [, key = '', literal = ''] = /^((?:[^\s=:\\]|\\.)*)\s*[=:]?(.*)$/s.exec(parts.join('')) ?? []
    properties.push({ key: unescaped(key), value: unescaped(literal).trim(), literal: literal.trim(), line })
  }
  return properties
}

function isContinued(line: string): boolean {
  let backslashes = 0
  while (line[line.length - 1 - backslashes] === '\\') backslashes++
  return backslashes % 2 === 1
}

function unescaped(text: string): string {
  return text.replace(/\\(?:u([\da-fA-F]{4})|(.))/gs, (_, hex: string | undefined, char: string) => {
    return hex ? String.fromCharCode(Number.parseInt(hex, 16)) : (ESCAPES[char] ?? char)
  })
}

/** Reads one JAAS login: a module, a flag, and `name="value"` options. No message repeats any of it. */
export function parseLogin(text: string, origin: string): { module: string; options: Map<string, string> } {
  const [head, module] = LOGIN_HEAD.exec(text) ?? []
  const rest = text.slice(head?.length)
  const options = new Map<string, string>()
  let end = 0
  for (const [all, name = '', double, single, bare] of rest.matchAll(LOGIN_OPTION)) {
    options.set(name, bare ?? (double ?? single ?? '').replace(/\\(.)/gs, (_, char: string) => ESCAPES[char] ?? char))
    end += all.length
  }
  if (module === undefined || !LOGIN_END.test(rest.slice(end))) {
    throw usageError(
      `${origin} must look like: LoginModule required username="..." password="..."; with straight quotes. ` +
        'A quote inside a value is written \\\\" and a line that goes on ends in \\',
    )
  }
  return { module, options }
}
