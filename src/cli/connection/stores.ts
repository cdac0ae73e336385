import { type ConnectionOptions, createSecureContext } from 'node:tls'
import { shellWord } from '../../errors.ts'
import { usageError } from '../messages.ts'
import { certificatesIn, readNamedFile } from './files.ts'
import type { Setting, Settings } from './settings.ts'

const PEM_START = '-----BEGIN'
/** The first bytes of JKS and JCEKS files. */
const JAVA_STORES = ['feedfeed', 'cececece']
/** How PKCS #12 names encryption with 40-bit RC2, the default of older keytool and OpenSSL. */
const RC2 = Buffer.from('060a2a864886f70d010c0106', 'hex')

/** The certificates and the key that the settings name or hold. */
export function readStores(settings: Settings): ConnectionOptions {
  const [ca, cert, key] = [settings.get('tls-ca'), settings.get('tls-cert'), settings.get('tls-key')]
  const keyPassword = settings.get('tls-passphrase')?.value
  const storePassword = settings.get('storePassword')?.value
  // To librdkafka, "probe" means the usual public authorities.
  const trust = ca && ca.value !== 'probe' ? { ca: authorities(ca) } : {}
  if (!cert && key) throw usageError(`${key.origin} needs its certificate: give --tls-cert`)
  if (!cert) return trust

  const store = contentOf(cert)
  if (JAVA_STORES.includes(store.toString('hex', 0, 4))) {
    throw usageError(
      `${cert.origin} is a JKS store, which Node cannot read. Convert it, and name client.p12 instead: ` +
        `keytool -importkeystore -srckeystore ${shellPath(cert.value)} -destkeystore client.p12 -deststoretype PKCS12`,
    )
  }
  if (!store.includes(PEM_START)) {
    const options = { pfx: store, passphrase: storePassword ?? keyPassword }
    if (store.includes(RC2)) requireRc2(options, cert)
    return { ...trust, ...options }
  }
  const keyText = key ? contentOf(key) : store
  if (!keyText.includes('PRIVATE KEY-----')) {
    throw usageError(`${(key ?? cert).origin} has no private key in PEM. Name the key's file with --tls-key`)
  }
  return { ...trust, cert: store, key: keyText, passphrase: keyPassword ?? storePassword }
}

/** Node reads such a store only if it was started with OpenSSL's legacy provider. */
function requireRc2(options: ConnectionOptions, { origin, value }: Setting): void {
  try {
    createSecureContext(options)
  } catch {
    throw usageError(
      `${origin} is a PKCS #12 store that is encrypted with RC2, which Node does not read. Convert it, and name ` +
        `client.pem instead: openssl pkcs12 -legacy -in ${shellPath(value)} -out client.pem`,
    )
  }
}

function authorities(setting: Setting): Buffer {
  const files = certificatesIn(setting.value)
  if (files?.length === 0) throw usageError(`${setting.origin} names a folder that has no certificates in PEM`)
  if (files) return Buffer.from(files.map((path) => readNamedFile(path, setting.origin)).join('\n'))
  const content = contentOf(setting)
  if (content.includes(PEM_START)) return content
  const file = shellPath(setting.value)
  const command = /\.(der|cer|crt)$/i.test(setting.value)
    ? `openssl x509 -inform der -in ${file} -out ca.pem`
    : `keytool -list -rfc -keystore ${file} > ca.pem`
  throw usageError(
    `${setting.origin} is not PEM, and Node cannot take authorities from a JKS, PKCS #12 or DER file. ` +
      `Convert it, and name ca.pem instead: ${command}`,
  )
}

/** A setting is a file's name, or PEM text. Continued lines lose the line breaks that OpenSSL insists on. */
function contentOf({ value, origin }: Setting): Buffer {
  if (!value.includes(PEM_START)) return readNamedFile(value, origin)
  const text = value.replaceAll('\\n', '\n')
  if (text.includes('Proc-Type:')) return Buffer.from(text)
  const blocks = Array.from(text.matchAll(/(-----BEGIN [A-Z\d ]+-----)([^-]+)(-----END [A-Z\d ]+-----)/g))
  if (blocks.length === 0) throw usageError(`${origin} has PEM text without its end. End each line of it with \\`)
  const lines = blocks.flatMap(([, begin, body = '', end]) => [begin, ...(body.match(/\S{1,64}/g) ?? []), end])
  return Buffer.from(`${lines.join('\n')}\n`)
}

/** A leading `~/` stays outside the quotes, so that it still means the home folder. */
function shellPath(path: string): string {
  return path.startsWith('~/') ? `~/${shellWord(path.slice(2))}` : shellWord(path)
}
