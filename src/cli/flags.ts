import { type ParseArgsConfig, parseArgs } from 'node:util'
import { quote } from '../errors.ts'
import { usageError } from './messages.ts'

type Options = NonNullable<ParseArgsConfig['options']>
export type Flags<T extends Options> = ReturnType<typeof parseArgs<{ options: T }>>['values']

export const COMMON_FLAGS = {
  brokers: { type: 'string', short: 'b', multiple: true },
  group: { type: 'string', short: 'g' },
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
  ['-o', '--from'],
  ['-J', '--format json'],
  ['--json', '--format json'],
])

export function parseFlags<T extends Options>(command: string, args: string[], options: T): Flags<T> {
  const refuse = (problem: string): Error => usageError(`${problem}. See odradek ${command} --help`)
  // Node's own messages would repeat a stray word, which may be the second half of a password.
  const seen = new Set<string>()
  let last = command
  for (const token of parseArgs({ args, options: options as Options, strict: false, tokens: true }).tokens) {
    if (token.kind !== 'option') throw refuse(`There is a stray argument after ${last}. Quote values that have spaces`)
    const option = Object.hasOwn(options, token.name) ? options[token.name] : undefined
    last = token.rawName
    if (!option) {
      throw refuse(`Unknown flag ${quote(last)}${OUR_NAMES.has(last) ? `. Use ${OUR_NAMES.get(last)}` : ''}`)
    }
    if (option.type === 'boolean' && token.value !== undefined) throw refuse(`${last} takes no value`)
    if (option.type === 'string' && !token.value) throw refuse(`${last} needs a value. Is a variable unset?`)
    if (!token.inlineValue && token.value?.startsWith('-')) {
      throw refuse(`${last} needs a value. For one that begins with a dash, write --${token.name}=VALUE`)
    }
    if (seen.has(token.name) && option.type === 'string' && !option.multiple) throw refuse(`${last} is given twice`)
    seen.add(token.name)
  }
  return parseArgs({ args, options }).values as Flags<T>
}

/** The choice that `text` names, in either letter case and with `-` or `_`. The text may be a misplaced secret. */
export function choice<T extends string>(origin: string, text: string, choices: readonly T[]): T {
  const plain = (name: string): string => name.trim().toLowerCase().replaceAll('-', '_')
  const found = choices.find((each) => plain(each) === plain(text))
  if (found === undefined) throw usageError(`${origin} must be one of ${choices.join(', ')}, and nothing more`)
  return found
}
