import { usageError } from './messages.ts'

export interface Property {
  key: string
  value: string
  /** The value with its backslashes, as librdkafka reads it. */
  literal: string
  line: number
}

const ESCAPES: Record<string, string> = { t: '\t', n: '\n', r: '\r', f: '\f' }

/** Reads the format of Java's `Properties`. Repeated keys are all kept, in order. */
export function parseProperties(text: string): Property[] {
  const properties: Property[] = []
  const lines = text.split(/\r\n|\r|\n/).map((line) => line.trim())
  for (let next = 0; next < lines.length; ) {
    const line = next + 1
    const parts = [lines[next++] as string]
    if (/^([#!]|$)/.test(parts[0] as string)) continue
    while (isContinued(parts.at(-1) as string)) parts.push((parts.pop() as string).slice(0, -1), lines[next++] ?? '')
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
  const [head, module] = /^([\w.$]+)\s+(?:required|requisite|sufficient|optional)/i.exec(text) ?? []
  const rest = text.slice(head?.length)
  const option = /\s*([\w.-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"'\u2018-\u201f]+))/gy
  const options = new Map<string, string>()
  let end = 0
  for (const [all, name = '', double, single, bare] of rest.matchAll(option)) {
    options.set(name, bare ?? (double ?? single ?? '').replace(/\\(.)/gs, (_, char: string) => ESCAPES[char] ?? char))
    end += all.length
  }
  if (module === undefined || !/^;?$/.test(rest.slice(end).trim())) {
    throw usageError(
      `${origin} must look like: LoginModule required username="..." password="..."; with straight quotes. ` +
        'A quote inside a value is written \\\\" and a line that goes on ends in \\',
    )
  }
  return { module, options }
}
