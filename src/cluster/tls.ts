import { isIP } from 'node:net'
import type { ConnectionOptions } from 'node:tls'
import { isThenable } from '../async.ts'
import { invalidOption, messageOf } from '../errors.ts'

const PEM_OPTIONS = ['ca', 'cert', 'key', 'crl'] as const
const JKS_MAGIC = Buffer.of(0xfe, 0xed, 0xfe, 0xed)
/** Those of `tls.connect`, less the ones that say where to connect or how to read. */
const KNOWN_OPTIONS = new Set<string>([
  ...PEM_OPTIONS,
  ...`ALPNProtocols allowPartialTrustChain certificateCompression checkServerIdentity ciphers clientCertEngine dhparam
    ecdhCurve enableTrace family honorCipherOrder lookup maxVersion minDHSize minVersion passphrase pfx
    privateKeyEngine privateKeyIdentifier pskCallback rejectUnauthorized requestCert requestOCSP secureContext
    secureOptions secureProtocol servername session sessionIdContext sessionTimeout sigalgs ticketKeys`.split(/\s+/),
])

/** The contexts that hold nothing beyond the options that they were made from. */
const ownContexts = new WeakSet<object>()

/** `true`, or Node's TLS options. A function is called for each new connection, and so picks up renewed certificates. */
export type TlsOption = boolean | ConnectionOptions | (() => ConnectionOptions)

/** Checks the option, and gives the options for the connection to each host. */
export function tlsOptionsByHost(option: unknown): (host: string) => ConnectionOptions {
  if (typeof option !== 'function') return fixedOptions(option)
  const current = (): ((host: string) => ConnectionOptions) => fixedOptions(callForOptions(option as () => unknown))
  // A mistake shows at once. A later failure only fails one connection, as files are replaced one after the other.
  current()
  return (host) => current()(host)
}

/** The same options as plain data for another thread, or undefined if they hold a function or the user's own context. */
export function portableTls({ secureContext, ...options }: ConnectionOptions): ConnectionOptions | undefined {
  const plain = !Object.values(options).some((value) => typeof value === 'function')
  return plain && secureContext && ownContexts.has(secureContext) ? options : undefined
}

function callForOptions(provide: () => unknown): object {
  let options: unknown
  try {
    options = provide()
  } catch (error) {
    throw invalidOption('tls', `is a function that failed: ${messageOf(error)}`)
  }
  if (isThenable(options)) {
    options.then(undefined, () => {})
    throw invalidOption('tls', 'must not be an async function. Read the files with readFileSync')
  }
  if (typeof options === 'object' && options !== null) return options
  throw invalidOption('tls', "is a function, and must return an object of Node's TLS options")
}

function fixedOptions(option: unknown): (host: string) => ConnectionOptions {
  if (option !== true && (typeof option !== 'object' || option === null || Array.isArray(option))) {
    throw invalidOption('tls', "must be true, false or an object of Node's TLS options, or a function that returns one")
  }
  const given: ConnectionOptions = Object.fromEntries(Object.entries(option).filter(([, value]) => value !== undefined))
  for (const name of Object.keys(given)) {
    if (!KNOWN_OPTIONS.has(name)) {
      throw invalidOption(`tls.${name}`, 'is unknown. The usual ones are ca, cert, key, passphrase and pfx')
    }
  }
  for (const name of PEM_OPTIONS) {
    for (const item of [given[name]].flat()) {
      const problem = typeof item === 'string' || Buffer.isBuffer(item) ? pemProblem(name, item.toString()) : undefined
      if (problem) throw invalidOption(`tls.${name}`, problem)
    }
  }
  if (typeof given.pfx === 'string')
    throw invalidOption('tls.pfx', 'must be bytes. Pass readFileSync(name), with no encoding')
  if (Buffer.isBuffer(given.pfx) && given.pfx.subarray(0, JKS_MAGIC.length).equals(JKS_MAGIC)) {
    throw invalidOption('tls.pfx', 'is a Java JKS store. Convert it with keytool -importkeystore -deststoretype PKCS12')
  }
  if (typeof (given.rejectUnauthorized ?? true) !== 'boolean')
    throw invalidOption('tls.rejectUnauthorized', 'must be true or false, without quotes')
  const secureContext = given.secureContext ?? createContext(given)
  if (given.cert && !given.key && !given.privateKeyIdentifier && !given.pfx) {
    throw invalidOption(
      'tls.key',
      `is missing: "tls.cert" is a client certificate, and needs it. A broker's authority goes in "tls.ca"`,
    )
  }
  if (given.key && !given.cert && !given.pfx)
    throw invalidOption('tls.cert', 'is missing, and "tls.key" is of no use without it')
  return (host) => ({
    // Explicit, so that NODE_TLS_REJECT_UNAUTHORIZED does not turn verification off.
    rejectUnauthorized: true,
    // RFC 6066 allows neither an address nor a trailing dot.
    ...(isIP(host) ? {} : { servername: host.replace(/\.$/, '') }),
    ...given,
    secureContext,
  })
}

function pemProblem(name: string, text: string): string | undefined {
  if (text === '') return 'is empty. Is an environment variable unset?'
  if (!text.includes('-----BEGIN')) {
    return 'must be PEM text. If it is a file name, pass readFileSync(name); if it is base64 or DER, convert it'
  }
  if (/-----BEGIN [^\n-]*-----(?![ \t\r]*\n)/.test(text)) {
    return 'is PEM text that has lost its line breaks. If an environment variable holds them as \\n or as spaces, turn them back'
  }
  // Node passes over an authority that it cannot read, and the broker's certificate would get the blame.
  if (name !== 'ca' || firstCertificate(text)) return undefined
  return 'holds no certificate that can be read. Check that it is whole, that it is not a key, and that its lines are not indented'
}

function firstCertificate(text: string): object | undefined {
  try {
    return new (process.getBuiltinModule('node:crypto').X509Certificate)(text)
  } catch {
    return undefined
  }
}

function createContext(options: ConnectionOptions): ConnectionOptions['secureContext'] {
  try {
    const context = process.getBuiltinModule('node:tls').createSecureContext(options)
    ownContexts.add(context)
    return context
  } catch (error) {
    // Node's argument errors end with the value, which may be a passphrase.
    const reason = messageOf(error).replace(/\.? Received .*/, '')
    throw invalidOption('tls', `cannot be used: ${reason}. Check the key, its passphrase and the certificate`)
  }
}
