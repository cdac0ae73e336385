import { execFileSync } from 'node:child_process'
import { symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createSecureContext } from 'node:tls'
import { describe, expect, test } from 'vitest'
import { connectionOptions } from '../../src/cli/connection/options.ts'
import { gatherSettings } from '../../src/cli/connection/settings.ts'
import { makeCertificates } from '../cluster/helpers.ts'
import { scratchFiles } from './support.ts'

const save = scratchFiles()
const inFolder = scratchFiles()
const { ca, client } = makeCertificates()
const BROKERS = 'bootstrap.servers=localhost:9093'
const PLAIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required'
const SAMPLE = `${BROKERS}
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=${PLAIN} username="ada" password="hunter2";
`
const MSK = `${BROKERS}
security.protocol=SASL_SSL
sasl.mechanism=AWS_MSK_IAM
sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsProfileName="ops";
`

function read(file: string | Buffer | undefined, flags = {}, env = {}) {
  return connectionOptions(gatherSettings({ ...flags, config: file === undefined ? undefined : save(file) }, env))
}

describe('a properties file', () => {
  test.each(
    Object.entries({
      'as it is': SAMPLE,
      CRLF: SAMPLE.replaceAll('\n', '\r\n'),
      'a byte order mark': `\ufeff${SAMPLE}`,
      comments: `# a comment does not go on \\\n${SAMPLE}! security.protocol=PLAINTEXT\n\n  # sasl.mechanism=GSSAPI`,
      'Latin-1 in a comment': Buffer.from(`# Zürich\n${SAMPLE}`, 'latin1'),
      'continued lines': SAMPLE.replace(/ (username|password)/g, ' \\\r\n    $1'),
      'a space after the backslash': SAMPLE.replace(' password', ' \\ \n password'),
      'spaces and colons': SAMPLE.replace(/^([\w.]+)=(.*)/gm, '  $1 : $2  '),
      'what Properties.store writes': SAMPLE.replace(':9093', '\\:9093')
        .replaceAll('="', '\\="')
        .replace('ada', '\\u0061da'),
      'comments in the login': SAMPLE.replace('config=', 'config=/* prod */ ')
        .replace(' password', ' /* password="old"; */ password')
        .replace('";', '"; // the "new" one'),
      'single quotes': SAMPLE.replaceAll('"', "'"),
      'no quotes or semicolon': SAMPLE.replace(/[";]/g, ''),
      'quoted values': SAMPLE.replace(/^([\w.]+)=(.*)/gm, "$1='$2'"),
      'lower case': SAMPLE.replace('SASL_SSL', 'sasl_ssl').replace('=PLAIN', '=plain'),
      'no mechanism': SAMPLE.replace('sasl.mechanism=PLAIN', ''),
      'Spring prefixes': SAMPLE.replace(/^(?=.)/gm, 'spring.kafka.properties.'),
      'a repeated key': `bootstrap.servers=old:1\n${SAMPLE}`,
      'keys of other tools': `${SAMPLE}acks=all\nschema.registry.url=https://localhost\nbasic.auth.user.info={{ KEY }}`,
      "librdkafka's keys":
        'metadata.broker.list=localhost:9093\nsecurity.protocol=sasl_ssl\nsasl.mechanisms=PLAIN\nsasl.username=ada\nsasl.password=hunter2',
    }),
  )('is read with %s', (_, file) => {
    const sasl = { mechanism: 'PLAIN', username: 'ada', password: 'hunter2' }
    expect(read(file)).toEqual({ brokers: 'localhost:9093', tls: {}, sasl })
  })

  test('keeps every character of a password', () => {
    const login = SAMPLE.replace('hunter2', String.raw`a\\"b\\\\c; #d=é'`)
    expect(read(login).sasl).toMatchObject({ password: String.raw`a"b\c; #d=é'` })
    const literal = String.raw`"a\tb#c"`
    expect(read(`${SAMPLE}sasl.password=${literal}`).sasl).toMatchObject({ password: literal })
  })

  test("a backslash at the end of librdkafka's passwords is part of them", () => {
    const keys = `ssl.certificate.location=${save(client.cert)}\nssl.key.password=a\\t\\\nssl.key.location=${save(client.key)}`
    const file = `sasl.password=hunter2\\\nsasl.username=ada\nsasl.mechanisms=PLAIN\n${keys}\n${BROKERS}`
    expect(read(file)).toMatchObject({
      sasl: { username: 'ada', password: 'hunter2\\' },
      tls: { passphrase: 'a\\t\\' },
    })
  })

  test('takes authorities from a folder, by their hashed names if it has any', () => {
    const folder = dirname(inFolder(ca.cert, 'ca.crt'))
    const trusted = () => String((read(`${BROKERS}\nssl.ca.location=${folder}`).tls as { ca: Buffer }).ca)
    expect(trusted()).toBe(ca.cert)
    symlinkSync(save(client.cert), join(folder, '5ed36f99.0'))
    symlinkSync('removed.pem', join(folder, '00000000.0'))
    expect(trusted()).toBe(client.cert)
  })

  test("takes a token in place of MSK's IAM login", () => {
    expect(read(MSK, {}, { KAFKA_SASL_TOKEN: 't' }).sasl).toEqual({ mechanism: 'OAUTHBEARER', token: 't' })
  })

  test('gives the command that converts a store in RC2', () => {
    const [store, pem] = [save(''), save(client.key + client.cert)]
    execFileSync('openssl', ['pkcs12', '-export', '-legacy', '-in', pem, '-passout', 'pass:hunter2', '-out', store])
    const file = `${BROKERS}\nssl.keystore.location=${store}\nssl.keystore.password=hunter2`
    expect(() => read(file)).toThrow(/RC2.*openssl pkcs12 -legacy -in/)
  })

  test('takes PEM from files, and from continued lines', () => {
    const inline = (pem: string) => pem.trim().replaceAll('\n', ' \\\n  ')
    for (const stores of [
      `ssl.truststore.certificates=${inline(ca.cert)}\nssl.keystore.certificate.chain=${inline(client.cert)}\nssl.keystore.key=${inline(client.key)}`,
      `ssl.truststore.type=PEM\nssl.truststore.location=${save(ca.cert)}\nssl.keystore.location=${save(client.key + client.cert)}`,
      `ssl.ca.location=${save(ca.cert)}\nssl.certificate.location=${save(client.cert)}\nssl.key.location=${save(client.key)}`,
    ]) {
      const tls = read(`${BROKERS}\n${stores}`).tls as Record<string, Buffer>
      expect(String(tls.ca)).toBe(ca.cert)
      expect(String(tls.cert)).toContain(client.cert)
      expect(String(tls.key)).toContain(client.key)
      createSecureContext(tls)
    }
  })

  test('sends no credentials under a protocol without SASL', () => {
    expect(read(SAMPLE.replace('SASL_SSL', 'PLAINTEXT'))).toEqual({ brokers: 'localhost:9093' })
  })

  test('relaxes verification only when told to', () => {
    expect(read(`${SAMPLE}ssl.endpoint.identification.algorithm=https`).tls).toEqual({})
    expect(read(`${SAMPLE}ssl.endpoint.identification.algorithm=`).tls).toEqual({
      checkServerIdentity: expect.any(Function),
    })
    expect(read(`${SAMPLE}enable.ssl.certificate.verification=false`).tls).toEqual({ rejectUnauthorized: false })
  })
})

test('a flag comes before the file, and the file before the environment', () => {
  const env = { KAFKA_BROKERS: 'env:1', KAFKA_SASL_USERNAME: 'env', KAFKA_SASL_PASSWORD: 'from env\n' }
  const file = `${BROKERS}\nsasl.mechanism=SCRAM-SHA-512\nsasl.username=file`
  expect(read(file, { username: 'flag' }, env)).toEqual({
    brokers: 'localhost:9093',
    sasl: { mechanism: 'SCRAM-SHA-512', username: 'flag', password: 'from env' },
  })
})

test.each([
  ['a flag over a plaintext file', `${BROKERS}\nsecurity.protocol=PLAINTEXT`, { tls: true }, {}],
  ['a variable under a plaintext file', `${BROKERS}\nsecurity.protocol=PLAINTEXT`, {}, { KAFKA_TLS: 'Yes' }],
  ['a file over a variable', `${BROKERS}\nsecurity.protocol=SSL`, {}, { KAFKA_TLS: 'false' }],
  ['a scheme in overridden brokers', 'bootstrap.servers=SSL://a:1', { brokers: ['b:1'] }, {}],
  ['an ssl key alone', `${BROKERS}\nssl.protocol=TLSv1.3`, {}, {}],
  ['a key in capitals', `${BROKERS}\nSECURITY_PROTOCOL=SSL`, {}, {}],
  ['a protocol in the environment', undefined, { brokers: ['b:1'] }, { KAFKA_SECURITY_PROTOCOL: '"ssl"' }],
  ['an authority alone', undefined, { brokers: ['b:1'] }, { KAFKA_SSL_CA_LOCATION: save(ca.cert) }],
])('TLS is on with %s', (_, file, flags, env) => {
  expect(read(file, flags, env).tls).toBeTypeOf('object')
})

const jks = save(Buffer.from('feedfeed00000002', 'hex'), "it's.jks")

test.each([
  [SAMPLE.replace('security.protocol', 'security.protcol'), /Line 2 of .* security protocol/],
  [`${BROKERS}\nclient.id=a\\\nsecurity.protocol=SSL`, /Line 2 of .* security protocol/],
  [`${BROKERS}\nprotocol=SSL`, /Line 2 of .* security protocol/],
  [SAMPLE.replace('SASL_SSL', 'SASL_SSL # hunter2'), /line 2\) must be one of/],
  [`${SAMPLE}security.protocol=SASL_PLAINTEXT`, /line 2\) asks for TLS, but .* line 5\) turns it off/],
  [`${BROKERS}\nsecurity.protocol=PLAINTEXT\nssl.ca.location=ca.pem`, /asks for TLS, but/],
  [Buffer.from(`\ufeff${SAMPLE}`, 'utf16le'), /not UTF-8/],
  [Buffer.from(SAMPLE.replace('hunter2', 'hunter2ü'), 'latin1'), /line 4\) is not UTF-8/],
  [SAMPLE.replace('"hunter2"', '“hunter2”'), /line 4\) must look like/],
  [SAMPLE.replace('hunter2', 'a"hunter2'), /line 4\) must look like/],
  [SAMPLE.replace(' password', '\n password'), /the password is missing/],
  [SAMPLE.replace('hunter2', '{{ CLUSTER_API_SECRET }}'), /placeholder/],
  [SAMPLE.replace('=PLAIN', '=GSSAPI'), /line 3\) must be one of PLAIN/],
  [`${BROKERS}\nsasl.username=ada\nsasl.password=hunter2`, /the mechanism is missing/],
  [`${SAMPLE}ssl.truststore.location=${jks}`, /keytool -list -rfc -keystore '.*it'\\''s.jks' > ca.pem/],
  [`${SAMPLE}ssl.keystore.location=${jks}\nssl.keystore.password=hunter2`, /JKS.* keytool -importkeystore/],
  [`${SAMPLE}ssl.ca.location=absent.pem`, /Cannot read "absent.pem".* no such file/],
  [MSK, /IAM login.* KAFKA_SASL_TOKEN/],
  [`${SAMPLE}ssl.truststore.location=absent.pem\\\nssl.key.password=hunter2`, /Cannot read the file/],
  [`${SAMPLE}ssl.truststore.certificates=${ca.cert}`, /PEM text without its end/],
  ['password hunter2', /has no setting/],
  ['#'.repeat(5 * 2 ** 20), /larger than 4 MiB/],
])('refusal %# names its cause and no secret', (file, cause) => {
  expect(() => read(file)).toThrow(cause)
  expect(() => read(file)).not.toThrow('hunter2')
})
