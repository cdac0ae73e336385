import { type ParseArgsConfig, parseArgs } from 'node:util'
import { quote } from '../../errors.ts'
import { usageError } from '../messages.ts'

type Options = NonNullable<ParseArgsConfig['options']>
export type Flags<T extends Options> = ReturnType<typeof parseArgs<{ options: T }>>['values']

export const COMMON_FLAGS = {
  brokers: { type: 'string', short: 'b', multiple: true },
  config: { type: 'string', short: 'F' },
  isolation: { type: 'string' },
  tls: { type: 'boolean' },
  'tls-ca': { type: 'string' },
  'tls-cert': { type: 'string' },
  'tls-key': { type: 'string' },
  'tls-passphrase': { type: 'string' },
  mechanism: { type: 'string' },
  username: { type: 'string' },
  password: { type: 'string' },
  token: { type: 'string' },
  help: { type: 'boolean', short: 'h' },
} as const satisfies Options

export const GROUP = { group: { type: 'string', short: 'g' } } as const
export const TOPIC = { topic: { type: 'string', short: 't' } } as const
export const TOPICS = { topic: { type: 'string', short: 't', multiple: true } } as const
export const PARTITION = { partition: { type: 'string', short: 'p' } } as const
export const PARTITIONS = { partition: { type: 'string', short: 'p', multiple: true } } as const
export const OFFSET = { offset: { type: 'string', short: 'o' } } as const
export const TIME_RANGE = { from: { type: 'string' }, until: { type: 'string' } } as const
export const JSON_OUTPUT = { json: { type: 'boolean' } } as const
export const QUIET = { quiet: { type: 'boolean', short: 'q' } } as const
export const EXECUTE = { execute: { type: 'boolean' } } as const

const SECRET_FLAGS = ['--password', '--token', '--tls-passphrase']

/** Flags that people bring from Kafka's scripts and from kcat. */
const OUR_NAMES = new Map([
  ['--bootstrap-server', '--brokers'],
  ['--broker', '--brokers'],
  ['--topics', '--topic'],
  ['--from-beginning', '--from earliest, which is the default'],
  ['--max-messages', '--count'],
  ['--consumer.config', '--config'],
  ['--command-config', '--config'],
  ['--ssl', '--tls'],
  ['-c', '--count'],
  ['-e', '--until end'],
  ['--dry-run', 'no flag: without --execute, nothing is changed'],
  ['--to-earliest', '--to earliest'],
  ['--to-latest', '--to latest'],
  ['--to-offset', '--to OFFSET'],
  ['--to-datetime', '--to TIME'],
  ['-J', '--format json'],
  ['--json', '--format json'],
])

/** One word that is no flag's value is taken as the flag `wordIs`, if that is given. */
export function parseFlags<T extends Options>(
  command: string,
  args: string[],
  options: T,
  wordIs?: keyof T & string,
): Flags<T> {
  const refuse = (problem: string): Error => usageError(`${problem}. See odradek ${command} --help`)
  // Node's own messages would repeat a stray word, which may be the second half of a password.
  const seen = new Set<string>()
  let last = command
  for (const token of parseArgs({ args, options: options as Options, strict: false, tokens: true }).tokens) {
    if (wordIs && token.kind === 'positional' && !seen.has(wordIs) && !SECRET_FLAGS.includes(last)) {
      if (token.value === '') throw refuse(`The ${wordIs} is empty. Is a variable unset?`)
      seen.add(wordIs)
      continue
    }
    if (token.kind !== 'option') throw refuse(`There is a stray argument after ${last}. Quote values that have spaces`)
    const option = Object.hasOwn(options, token.name) ? options[token.name] : undefined
    last = token.rawName
    if (!option) {
      throw refuse(`Unknown flag ${quote(last)}${OUR_NAMES.has(last) ? `. Use ${OUR_NAMES.get(last)}` : ''}`)
    }
    if (option.type === 'boolean' && token.value !== undefined) throw refuse(`${last} takes no value`)
    if (option.type === 'string' && !token.value) throw refuse(`${last} needs a value. Is a variable unset?`)
    if (!token.inlineValue && token.value?.startsWith('-')) {
      if (token.name === 'offset' && /^-\d+$/.test(token.value)) {
        throw refuse(`${last} cannot be negative. For a partition's last records, use consume --last N`)
      }
      throw refuse(`${last} needs a value. For one that begins with a dash, write --${token.name}=VALUE`)
    }
    if (seen.has(token.name) && option.type === 'string' && !option.multiple) throw refuse(`${last} is given twice`)
    seen.add(token.name)
  }
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true })
  return (wordIs && positionals.length > 0 ? { ...values, [wordIs]: positionals[0] } : values) as Flags<T>
}

/** `what` is, for example, "a topic with -t". */
export function required<T>(value: T | undefined, what: string, command: string): T {
  if (value === undefined) throw usageError(`Name ${what}. See odradek ${command} --help`)
  return value
}

/** The choice that `text` names, in either letter case and with `-` or `_`. The text may be a misplaced secret. */
export function choice<T extends string>(origin: string, text: string, choices: readonly T[]): T {
  const plain = (name: string): string => name.trim().toLowerCase().replaceAll('-', '_')
  const found = choices.find((each) => plain(each) === plain(text))
  if (found === undefined) throw usageError(`${origin} must be one of ${choices.join(', ')}, and nothing more`)
  return found
}
