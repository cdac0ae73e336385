import type { ConnectionOptions } from 'node:tls'
import type { IsolationOptions } from '../../admin/index.ts'
import { parseBrokers } from '../../cluster/address.ts'
import type { ClusterOptions, SaslOptions } from '../../cluster/index.ts'
import { choice } from '../arguments/flags.ts'
import { usageError } from '../messages.ts'
import { type Name, type Setting, Settings } from './settings.ts'
import { readStores } from './stores.ts'

const PROTOCOLS = ['PLAINTEXT', 'SSL', 'SASL_PLAINTEXT', 'SASL_SSL'] as const
const MECHANISMS = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER'] as const
const YES = ['true', 'yes', 'on', '1']
const NO = ['false', 'no', 'off', '0']
const STORES: readonly Name[] = ['tls-ca', 'tls-cert', 'tls-key']
/** Templates keep these beside a plaintext protocol, so they count only where no protocol is named. */
const TLS_DETAILS: readonly Name[] = ['tls-passphrase', 'storePassword', 'hostCheck', 'verify', 'otherTls']
const SASL_NAMES: readonly Name[] = ['mechanism', 'username', 'password', 'token', 'login']

export function connectionOptions(settings: Settings): ClusterOptions & IsolationOptions {
  const brokers = settings.get('brokers')
  if (!brokers) throw usageError('Name the brokers with -b, KAFKA_BROKERS, or bootstrap.servers in a --config file')
  const isolation = settings.get('isolation')
  return {
    brokers: brokers.value,
    clientId: settings.get('clientId')?.value,
    isolation: isolation && choice(isolation.origin, isolation.value, ['read_committed', 'read_uncommitted']),
    tls: wantsTls(settings) ? tlsOptions(settings) : undefined,
    sasl: saslOptions(settings),
  }
}

function protocolOf({ origin, value }: Setting): (typeof PROTOCOLS)[number] {
  return choice(origin, value, PROTOCOLS)
}

function isOn({ origin, value }: Setting): boolean {
  return YES.includes(choice(origin, value, [...YES, ...NO]))
}

/** True if the setting asks for TLS, false if it asks for none. */
function stanceOf(setting: Setting): boolean | undefined {
  if (setting.name === 'protocol') return protocolOf(setting).endsWith('SSL')
  if (setting.name === 'tls') return isOn(setting)
  if (setting.name === 'brokers')
    return (setting.value.includes('://') && parseBrokers(setting.value).wantsTls) || undefined
  return STORES.includes(setting.name) || undefined
}

/** One request for TLS is enough, wherever it stands: nothing overrides it. */
function wantsTls({ all }: Settings): boolean {
  const stances = all.map((setting) => ({ ...setting, tls: stanceOf(setting) }))
  for (const source of new Set(all.map((setting) => setting.source))) {
    const own = stances.filter((each) => each.source === source && each.tls !== undefined)
    const request = own.find(({ tls }) => tls)
    const switches = own.filter(({ name }) => name === 'protocol' || name === 'tls')
    const refusal = switches[0]?.tls === false ? switches[0] : undefined
    if (request && refusal) {
      throw usageError(`${request.origin} asks for TLS, but ${refusal.origin} turns it off. Remove one of them`)
    }
  }
  return stances.some(({ name, source, tls }) => {
    return tls ?? (TLS_DETAILS.includes(name) && !stances.some((each) => each.source === source && each.tls === false))
  })
}

function tlsOptions(settings: Settings): ConnectionOptions {
  const options = readStores(settings)
  const verify = settings.get('verify')
  if (verify && !isOn(verify)) options.rejectUnauthorized = false
  if (/^(none)?$/i.test(settings.get('hostCheck')?.value ?? 'https')) options.checkServerIdentity = () => undefined
  return options
}

function saslOptions(given: Settings): SaslOptions | undefined {
  const protocol = given.get('protocol')
  const required = protocol && protocolOf(protocol).startsWith('SASL')
  // As in Java, a protocol without SASL leaves the credentials beside it unsent.
  const unused = protocol && !required ? [protocol.source, 'environment'] : []
  const settings = new Settings(given.all.filter(({ source }) => !unused.includes(source)))
  const reason = required ? protocol : settings.all.find(({ name }) => SASL_NAMES.includes(name))
  if (!reason) return undefined

  const need = (name: Name): string => {
    const value = settings.get(name)?.value
    if (value !== undefined) return value
    const variable = `KAFKA_SASL_${name.toUpperCase()}`
    throw usageError(`${reason.origin} asks for SASL, but the ${name} is missing. Give --${name} or ${variable}`)
  }
  const named = settings.get('mechanism')
  const iam = [named, settings.get('login')].find((setting) =>
    /aws.msk.iam|\.IAMLoginModule$/i.test(setting?.value ?? ''),
  )
  if (iam) return { mechanism: 'OAUTHBEARER', token: settings.get('token')?.value ?? refuseIam(iam) }
  const mechanism = named ? choice(named.origin, named.value, MECHANISMS) : impliedMechanism(settings, reason)
  if (mechanism === 'OAUTHBEARER') return { mechanism, token: need('token') }
  return { mechanism, username: need('username'), password: need('password') }
}

function refuseIam({ origin }: Setting): never {
  throw usageError(
    `${origin} asks for Amazon MSK's IAM login, whose module runs only in Java. The same listener takes a token: ` +
      'make one with generateAuthToken from aws-msk-iam-sasl-signer-js, and put it in KAFKA_SASL_TOKEN',
  )
}

/** PLAIN is never a guess, since it hands the password over. */
function impliedMechanism(settings: Settings, reason: Setting): 'PLAIN' | 'OAUTHBEARER' {
  if (settings.get('login')?.value.endsWith('.PlainLoginModule')) return 'PLAIN'
  if (settings.get('token')) return 'OAUTHBEARER'
  throw usageError(
    `${reason.origin} asks for SASL, but the mechanism is missing. Set --mechanism or sasl.mechanism to one of ${MECHANISMS.join(', ')}`,
  )
}
