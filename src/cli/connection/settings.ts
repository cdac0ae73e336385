import { quote } from '../../errors.ts'
import type { COMMON_FLAGS, Flags } from '../arguments/flags.ts'
import { usageError } from '../messages.ts'
import { readNamedFile } from './files.ts'
import { type Property, parseLogin, parseProperties } from './properties.ts'

/** Each setting's environment variables (after `KAFKA_`) and its keys in Java's and librdkafka's files. */
const NAMES = {
  brokers: ['BROKERS BOOTSTRAP_SERVERS', 'bootstrap.servers metadata.broker.list'],
  group: ['', 'group.id'],
  clientId: ['', 'client.id'],
  isolation: ['', 'isolation.level'],
  protocol: ['SECURITY_PROTOCOL', 'security.protocol'],
  tls: ['TLS SSL', 'tls ssl tls.enabled ssl.enabled'],
  'tls-ca': ['TLS_CA', 'ssl.truststore.location ssl.truststore.certificates ssl.ca.location ssl.ca.pem'],
  'tls-cert': [
    'TLS_CERT',
    'ssl.keystore.location ssl.keystore.certificate.chain ssl.certificate.location ssl.certificate.pem',
  ],
  'tls-key': ['TLS_KEY', 'ssl.keystore.key ssl.key.location ssl.key.pem'],
  'tls-passphrase': ['TLS_PASSPHRASE', 'ssl.key.password'],
  storePassword: ['', 'ssl.keystore.password'],
  hostCheck: ['', 'ssl.endpoint.identification.algorithm'],
  verify: ['', 'enable.ssl.certificate.verification'],
  otherTls: ['', ''],
  mechanism: ['SASL_MECHANISM', 'sasl.mechanism sasl.mechanisms'],
  username: ['SASL_USERNAME', 'sasl.username'],
  password: ['SASL_PASSWORD', 'sasl.password'],
  token: ['SASL_TOKEN', ''],
  login: ['SASL_JAAS_CONFIG', 'sasl.jaas.config'],
} as const

export type Name = keyof typeof NAMES

export interface Setting {
  name: Name
  value: string
  /** The flag, variable or line, for messages. */
  origin: string
  source: 'flags' | 'file' | 'environment'
}

/** All that was set anywhere, strongest first. What is overridden stays, since it may ask for TLS. */
export class Settings {
  readonly all: readonly Setting[]

  constructor(all: readonly Setting[]) {
    this.all = all
  }

  get(name: Name): Setting | undefined {
    const setting = this.all.find((each) => each.name === name)
    if (setting?.value.includes('\ufffd')) throw usageError(`${setting.origin} is not UTF-8. Save it as UTF-8`)
    if (setting && /^(\$\{.*\}|\{\{.*\}\}|<[\w -]+>)$/.test(setting.value)) {
      throw usageError(`${setting.origin} holds a placeholder. Put the value there, or give it by a flag`)
    }
    return setting
  }
}

const names = Object.keys(NAMES) as Name[]
const namesByKey = new Map(names.flatMap((name) => words(NAMES[name][1]).map((key) => [key, name])))
const SECRETS: readonly Name[] = ['password', 'tls-passphrase', 'storePassword']
/** Java has no such keys, and to librdkafka a backslash is a character like any other. */
const LITERAL_KEYS = /^(sasl\.(username|password)|ssl\.(ca|certificate|key)\.location)$/
/** Both have these keys, so the others in the file say whose rules hold. */
const SHARED_KEYS = /^ssl\.(key|keystore)\.password$/
const JAVA_KEYS = /^(sasl\.jaas\.config|ssl\.truststore\..*|ssl\.keystore\.type)$/

export function gatherSettings(flags: Flags<typeof COMMON_FLAGS>, env: NodeJS.ProcessEnv): Settings {
  const fromFlags = Object.entries(flags)
    .filter(([name]) => Object.hasOwn(NAMES, name))
    .map(
      ([name, value]): Setting => ({ name: name as Name, value: String(value), origin: `--${name}`, source: 'flags' }),
    )
  const path = flags.config ?? env.KAFKA_CLIENT_CONFIG
  const fromFile = path ? readConfig(path, flags.config ? '--config' : 'KAFKA_CLIENT_CONFIG') : []
  return new Settings([...fromFlags, ...fromFile, ...readEnvironment(env)].flatMap(withCredentials))
}

function words(list: string): string[] {
  return list.split(' ').filter(Boolean)
}

function readEnvironment(env: NodeJS.ProcessEnv): Setting[] {
  const variables = names.flatMap((name): [Name, string][] =>
    words(NAMES[name][0]).map((end) => [name, `KAFKA_${end}`]),
  )
  // Variables named after the file's keys, such as KAFKA_SSL_CA_LOCATION, count as those keys.
  for (const variable of Object.keys(env)) {
    if (/^KAFKA_(SSL|TLS)_/.test(variable)) variables.push([nameOf(keyOf(variable)) ?? 'otherTls', variable])
  }
  return variables.flatMap(([name, origin]) => {
    const value = SECRETS.includes(name) ? env[origin]?.replace(/[\r\n]+$/, '') : unquoted(env[origin]?.trim() ?? '')
    return value ? [{ name, value, origin, source: 'environment' as const }] : []
  })
}

function readConfig(path: string, namedBy: string): Setting[] {
  const text = new TextDecoder().decode(readNamedFile(path, namedBy))
  if (text.includes('\0')) throw usageError(`${quote(path)} is not UTF-8 text. Save it as UTF-8`)
  const keys = parseProperties(text, () => true).map(({ key }) => keyOf(key))
  const isLibrdkafka = keys.some((key) => LITERAL_KEYS.test(key)) && !keys.some((key) => JAVA_KEYS.test(key))
  const isLiteral = (key: string): boolean => LITERAL_KEYS.test(key) || (isLibrdkafka && SHARED_KEYS.test(key))
  const properties = parseProperties(text, (key) => isLiteral(keyOf(key)))
  const settings = properties.flatMap((property): Setting[] => {
    const key = keyOf(property.key)
    const name = nameOf(key)
    const given = isLiteral(key) ? property.literal : property.value
    if (name === undefined || (given === '' && name !== 'hostCheck')) return []
    const origin = `${namesByKey.has(key) ? key : 'a TLS setting'} (${quote(path)}, line ${property.line})`
    return [{ name, value: SECRETS.includes(name) ? given : unquoted(given), origin, source: 'file' }]
  })
  const stray = settings.some(({ name }) => name === 'protocol') ? undefined : properties.find(hintsAtProtocol)
  if (stray) {
    throw usageError(
      `Line ${stray.line} of ${quote(path)} seems to name a security protocol, but not as security.protocol=VALUE. ` +
        'Check the spelling, and any \\ at the end of the line',
    )
  }
  if (settings.length === 0) throw usageError(`${quote(path)} has no setting such as bootstrap.servers=host:9092`)
  // The last of a repeated key counts.
  return settings.reverse()
}

/** A misspelt key, or a line that the one above has swallowed, must not leave the connection unencrypted. */
function hintsAtProtocol({ key, value }: Property): boolean {
  return (
    /security.?protocol|sasl.ssl/i.test(`${key} ${value}`) || /^\W*(ssl|tls)\W*$/i.test(nameOf(keyOf(key)) ? '' : value)
  )
}

/** Spring, Connect and container images put a prefix on the same keys, or spell them with `_` or `-`. */
function keyOf(given: string): string {
  const key = given.toLowerCase().replace(/[_-]/g, '.')
  return key.replace(/^(spring\.)?(kafka\.)?(consumer\.)?(properties\.)?/, '').replace(/(trust|key)\.store/, '$1store')
}

function nameOf(key: string): Name | undefined {
  return namesByKey.get(key) ?? (/^(ssl|tls)\./.test(key) ? 'otherTls' : undefined)
}

function unquoted(value: string): string {
  return value.replace(/^(["'])(.*)\1$/s, '$2')
}

/** A JAAS login stands for its user name and password, and keeps its module's name. */
function withCredentials(setting: Setting): Setting[] {
  if (setting.name !== 'login') return [setting]
  const { module, options } = parseLogin(setting.value, setting.origin)
  if (options.get('tokenauth') === 'true') throw usageError(`${setting.origin}: delegation tokens are not supported`)
  const credentials = (['username', 'password'] as const).flatMap((name) => {
    const value = options.get(name)
    return value ? [{ ...setting, name, value }] : []
  })
  return [{ ...setting, value: module }, ...credentials]
}
