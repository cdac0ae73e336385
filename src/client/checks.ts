import { inspect } from 'node:util'
import { MAX_DELAY_MS } from '../async.ts'
import { invalidOption, printable, quote } from '../errors.ts'

export const MAX_INT32 = 0x7fffffff

/** Throws INVALID_OPTION, by name, unless the value will do. */
export type Check = (value: unknown, name: string) => void

/** Objects are not shown, as they may hold secrets. */
function shown(value: unknown): string {
  if (Array.isArray(value)) return value.length === 0 ? 'an empty array' : 'an array'
  if (typeof value === 'function') return 'a function'
  if (typeof value === 'object' && value !== null && !(value instanceof Date)) return 'an object'
  const text = printable(inspect(value, { maxStringLength: 80 }))
  return typeof value === 'string' ? `the string ${text}` : text
}

export function must(wanted: string, test: (value: unknown) => boolean): Check {
  return (value, name) => {
    if (!test(value)) throw invalidOption(name, `must be ${wanted}, not ${shown(value)}`)
  }
}

export function integer(min: number, max = Number.MAX_SAFE_INTEGER): Check {
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`
  return must(`a whole number ${range}`, (value) => {
    return typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max
  })
}

export function oneOf(...choices: string[]): Check {
  return must(choices.map((choice) => `'${choice}'`).join(' or '), (value) => choices.includes(value as string))
}

export function isDate(value: unknown): value is Date {
  return value instanceof Date && !Number.isNaN(value.getTime())
}

/** Kafka's strings carry a 16-bit length. */
export const text = must('a non-empty string of at most 32767 bytes', (value) => {
  return typeof value === 'string' && value.trim() !== '' && Buffer.byteLength(value) <= 0x7fff
})
export const boolean = must('true or false', (value) => typeof value === 'boolean')
export const callable = must('a function', (value) => typeof value === 'function')
export const milliseconds = integer(1, MAX_DELAY_MS)
export const waitMs = integer(0, MAX_DELAY_MS)
export const anObject = must(
  'an object',
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
)
export const checkedElsewhere: Check = () => {}

export function arrayOf(item: Check, minLength = 0): Check {
  const array = must(minLength > 0 ? 'a non-empty array' : 'an array', (value) => {
    return Array.isArray(value) && value.length >= minLength
  })
  return (value, name) => {
    array(value, name)
    ;(value as unknown[]).forEach((each, index) => item(each, `${name}[${index}]`))
  }
}

/** An object with these fields at least. Used for arguments, where a record may stand in for its partition. */
export function having(required: Record<string, Check>): Check {
  return (value, name) => {
    anObject(value, name)
    for (const [key, check] of Object.entries(required))
      check((value as Record<string, unknown>)[key], `${name}.${key}`)
  }
}

/** An object with no other fields. `undefined` means the default. `hints` has advice for names from other clients. */
export function fields(known: Record<string, Check>, hints: Record<string, string> = {}): Check {
  return (value, name) => {
    anObject(value, name || 'options')
    for (const [key, each] of Object.entries(value as object)) {
      const path = name ? `${name}.${key}` : key
      if (!Object.hasOwn(known, key)) throw invalidOption(path, `is unknown. ${advice(key, Object.keys(known), hints)}`)
      if (each !== undefined) known[key]?.(each, path)
    }
  }
}

function advice(key: string, known: string[], hints: Record<string, string>): string {
  const plain = (name: string): string => name.toLowerCase().replace(/[^a-z]|ms$|s$/g, '')
  const hint = Object.entries(hints).find(([name]) => plain(name) === plain(key))?.[1]
  const near = known.find((name) => plain(name) === plain(key))
  if (near) return `Did you mean ${quote(near)}?`
  return hint ?? `The options are ${known.join(', ')}`
}
