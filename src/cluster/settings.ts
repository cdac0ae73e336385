import type { Duplex } from 'node:stream'
import type { ConnectionOptions as TlsOptions } from 'node:tls'
import { invalidOption, type OdradekError } from '../errors.ts'
import { type AnyApi, apis } from '../protocol/index.ts'
import { type Address, parseBrokers } from './address.ts'
import { Logins } from './logins.ts'
import { createMechanism, type SaslOptions } from './sasl/index.ts'
import type { Mechanism } from './sasl/mechanism.ts'
import { type TlsOption, tlsOptionsByHost } from './tls.ts'

export const MAX_RESPONSE_BYTES = 256 * 1024 * 1024
export const CONNECT_TIMEOUT_MS = 10_000
const REQUEST_TIMEOUT_MS = 30_000

/** Makes a stream that takes writes at once. When `tls` is set, the factory must encrypt with those options. */
export type SocketFactory = (address: { host: string; port: number; tls: TlsOptions | undefined }) => Duplex

/** The highest version to use of each API, by Kafka's name for it, such as `{ JoinGroup: 5 }`. */
export type MaxVersions = Readonly<Record<string, number | undefined>>

export interface TransportOptions {
  /** The name that brokers log and apply quotas to. The default is `'odradek'`. */
  clientId?: string
  /** `true`, Node's TLS options, or a function that gives them for each connection. */
  tls?: TlsOption
  /** How to log in. */
  sasl?: SaslOptions
  /** The longest wait for the first contact. Later outages are retried without end. The default is 10,000. */
  connectTimeoutMs?: number
  /** The longest wait for one response. The default is 30,000. */
  requestTimeoutMs?: number
  /** A larger response is refused with `RESPONSE_TOO_LARGE`. The default is 256 MiB. */
  maxResponseBytes?: number
  /** Makes the connections, for a tunnel or proxy. */
  socketFactory?: SocketFactory
  /** For brokers that offer versions which they get wrong. */
  maxVersions?: MaxVersions
}

/** One request that was answered or has failed. */
export interface RequestInfo {
  broker: string
  /** -1 for a bootstrap address. */
  nodeId: number
  api: string
  apiKey: number
  version: number
  correlationId: number
  durationMs: number
  /** Of the response. */
  bytes: number
  error?: OdradekError
}

/** What all connections to a cluster share. Secrets live in closures, where `util.inspect` cannot see them. */
export class Settings {
  readonly clientId: string
  readonly connectTimeoutMs: number
  readonly requestTimeoutMs: number
  readonly maxResponseBytes: number
  readonly socketFactory: SocketFactory | undefined
  readonly sasl: Mechanism | undefined
  readonly logins = new Logins()
  tlsFor: ((host: string) => TlsOptions) | undefined
  readonly #tlsForbidden: boolean
  readonly #maxVersions: ReadonlyMap<string, number>

  constructor(options: TransportOptions) {
    this.clientId = options.clientId ?? 'odradek'
    this.connectTimeoutMs = options.connectTimeoutMs ?? CONNECT_TIMEOUT_MS
    this.requestTimeoutMs = options.requestTimeoutMs ?? REQUEST_TIMEOUT_MS
    this.maxResponseBytes = options.maxResponseBytes ?? MAX_RESPONSE_BYTES
    this.socketFactory = options.socketFactory
    this.sasl = options.sasl === undefined ? undefined : createMechanism(options.sasl)
    this.#maxVersions = checkMaxVersions(options.maxVersions)
    this.#tlsForbidden = options.tls === false
    if (options.tls !== undefined && options.tls !== false) this.tlsFor = tlsOptionsByHost(options.tls)
  }

  maxVersionOf({ name, maxVersion }: AnyApi): number {
    return Math.min(maxVersion, this.#maxVersions.get(name) ?? maxVersion)
  }

  /** Parses addresses and honours their schemes. Once one has asked for TLS, every later connection uses it. */
  adopt(brokers: unknown, option: string): Address[] {
    const { addresses, wantsTls, wantsSasl } = parseBrokers(brokers, option)
    if (wantsTls && this.#tlsForbidden) {
      throw invalidOption('tls', `is false, but the scheme in "${option}" asks for TLS. Remove one of the two`)
    }
    if (wantsSasl && !this.sasl) throw invalidOption('sasl', `is missing, but the scheme in "${option}" asks for SASL`)
    if (wantsTls) this.tlsFor ??= tlsOptionsByHost(true)
    return addresses
  }
}

function checkMaxVersions(option: unknown = {}): Map<string, number> {
  if (typeof option !== 'object' || option === null || Symbol.iterator in option) {
    throw invalidOption('maxVersions', 'must be an object such as { JoinGroup: 5 }')
  }
  const names = apis.map(({ name }) => name).join(', ')
  const entries = Object.entries(option).filter(([, version]) => version !== undefined)
  for (const [name, version] of entries) {
    const api = apis.find((each) => each.name === name)
    if (!api) throw invalidOption(`maxVersions.${name}`, `is unknown. The APIs are ${names}`)
    if (!Number.isInteger(version) || version < api.minVersion) {
      throw invalidOption(`maxVersions.${name}`, `must be a whole number of at least ${api.minVersion}`)
    }
  }
  return new Map(entries)
}
