import { isIPv6 } from 'node:net'
import { invalidOption, type OdradekError, printable, quote } from '../errors.ts'

export interface Address {
  host: string
  port: number
}

export interface BrokerList {
  addresses: Address[]
  /** What the entries' schemes ask for. */
  wantsTls: boolean
  wantsSasl: boolean
}

const DEFAULT_PORT = 9092
const EXAMPLE = "such as 'localhost:9092'"
const SCHEME = /^([a-z][\w+.-]*):\/\//i
const TLS_SCHEME = /ssl|tls|^https$|^kafkas$/
const HOST_AND_PORT = /^(?:\[([^\]]+)\]|([\p{L}\p{N}_.-]+))(?::([^:]*))?$/u
const UNSET = /^(undefined|null)$/

export function formatAddress({ host, port }: Address): string {
  return printable(host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`)
}

/** Reads a broker list as people type it. */
export function parseBrokers(brokers: unknown, option = 'brokers'): BrokerList {
  const parts: unknown[] = Array.isArray(brokers) ? brokers : [brokers]
  if (parts.some((part) => part === undefined || part === null)) {
    throw invalidOption(option, `is missing an address ${EXAMPLE}. Is an environment variable unset?`)
  }
  if (parts.some((part) => typeof part !== 'string')) {
    throw invalidOption(option, `must be a string or an array of strings, ${EXAMPLE}`)
  }
  const text = parts.join(',').trim()
  // Checked before splitting, and nothing is quoted: a password may hold any separator.
  if (text.includes('@')) throw invalidOption(option, 'must not hold credentials: give them in the option "sasl"')

  const list = /^\[\s*["']/.test(text) && text.endsWith(']') ? text.slice(1, -1) : text
  const entries = list.split(/[\s,;"']+/).filter(Boolean)
  if (entries.length === 0) throw invalidOption(option, `is empty: give at least one address, ${EXAMPLE}`)

  const schemes = entries.flatMap((entry) => SCHEME.exec(entry)?.[1]?.toLowerCase() ?? [])
  const wantsTls = schemes.some((scheme) => TLS_SCHEME.test(scheme))
  if (wantsTls && schemes.some((scheme) => scheme.includes('plaintext'))) {
    throw invalidOption(option, 'mixes TLS and plaintext addresses: list the addresses of one kind of listener')
  }
  const addresses = entries.map((entry) => parseEntry(entry, option))
  return {
    addresses: [...new Map(addresses.map((address) => [formatAddress(address), address])).values()],
    wantsTls,
    wantsSasl: schemes.some((scheme) => scheme.includes('sasl')),
  }
}

function parseEntry(entry: string, option: string): Address {
  const refuse = (problem: string): OdradekError => {
    // What follows one of these signs may be a key from a connection string.
    const shown = entry.slice(0, 300).replace(/([=?#]).*/, '$1...')
    return invalidOption(option, `has the entry ${quote(shown)}, ${problem}`)
  }
  const bare = entry.replace(SCHEME, '').replace(/\/$/, '')
  if (isIPv6(bare)) return { host: bare, port: DEFAULT_PORT }

  const [, literal, name, portText = String(DEFAULT_PORT)] = HOST_AND_PORT.exec(bare) ?? []
  const host = literal ?? name
  if (host === undefined || host.length > 255 || (literal !== undefined && !isIPv6(literal))) {
    throw refuse(`which is not host:port, ${EXAMPLE} or '[::1]:9092'`)
  }
  if (UNSET.test(host) || UNSET.test(portText)) throw refuse('which looks like an unset environment variable')
  if (/^\d+$/.test(host)) throw refuse(`which has no host: write host:port, ${EXAMPLE}`)
  const port = /^\d+$/.test(portText) ? Number(portText) : 0
  if (port < 1 || port > 65535) throw refuse('whose port is not a number from 1 to 65535')
  return { host, port }
}
