import { readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { formatAddress, parseBrokers } from '../../src/cluster/address.ts'
import { SOFTWARE } from '../../src/cluster/connection.ts'
import { observed, revealed } from './helpers.ts'

function refusal(options: object) {
  try {
    observed({ brokers: 'localhost', ...options })
  } catch (error) {
    expect(error).toMatchObject({ code: 'INVALID_OPTION' })
    return error as Error
  }
  throw new Error('The options were accepted')
}

describe('broker lists', () => {
  test.each([
    ['a:1', 'a:1'],
    [' a:1 , b:2,\n', 'a:1 b:2'],
    ['a:1 b:2;c:3', 'a:1 b:2 c:3'],
    [['a:1,b:2', 'c', 'a:1'], 'a:1 b:2 c:9092'],
    ['["a:1", "[::1]:2"]', 'a:1 [::1]:2'],
    ['"a:1"', 'a:1'],
    ['PLAINTEXT://kafka_1:29092/', 'kafka_1:29092'],
    ['INTERNAL://a:1', 'a:1'],
    ['[::1]:9093,[fe80::1%eth0]', '[::1]:9093 [fe80::1%eth0]:9092'],
    ['::1', '[::1]:9092'],
  ])('reads %j', (typed, expected) => {
    const { addresses, wantsTls } = parseBrokers(typed)
    expect(addresses.map(formatAddress).join(' ')).toBe(expected)
    expect(wantsTls).toBe(false)
  })

  test.each(['SSL://a', 'sasl_ssl://a', 'kafka+ssl://a', 'tls://a', 'a,SSL://b'])('%s asks for TLS', (typed) => {
    expect(parseBrokers(typed).wantsTls).toBe(true)
  })

  test.each([
    [undefined, /environment variable/],
    [[undefined], /environment variable/],
    ['undefined:9092', /environment variable/],
    ['a:undefined', /environment variable/],
    ['', /empty/],
    [[], /empty/],
    [9092, /string/],
    ['9092', /no host/],
    [':9092', /not host:port/],
    ['a:1,b:port', /"b:port", whose port/],
    ['a:70000', /port/],
    ['a:', /port/],
    ['[nonsense]:1', /not host:port/],
    ['a\u001b[2J:1', /a\\u001b/],
    ['SSL://a,PLAINTEXT://b', /mixes/],
    ['SASL_SSL://a', /"sasl" is missing/],
  ])('refuses %j', (brokers, message) => {
    expect(refusal({ brokers }).message).toMatch(message)
  })

  test('a TLS scheme cannot be overruled', () => {
    expect(refusal({ brokers: 'SSL://a', tls: false }).message).toMatch(/"tls" is false/)
  })
})

describe('security options', () => {
  const plain = { mechanism: 'plain', username: 'alice', password: 'hunter2' }

  test.each([
    [{ sasl: { ...plain, pasword: 'hunter2' } }, /"sasl.pasword" is unknown/],
    [{ sasl: { ...plain, token: 'hunter2' } }, /"sasl.token" is unknown/],
    [{ sasl: { ...plain, password: undefined } }, /"sasl.password" is missing/],
    [{ sasl: { ...plain, password: Buffer.from('hunter2') } }, /"sasl.password" must be a string/],
    [{ sasl: { ...plain, password: 'hunter2\0' } }, /NUL/],
    [{ sasl: { ...plain, mechanism: 'GSSAPI' } }, /"GSSAPI". Use one of PLAIN/],
    [{ sasl: { ...plain, mechanism: undefined } }, /"sasl.mechanism"/],
    [{ sasl: 'alice:hunter2' }, /"sasl" must be an object/],
    [{ sasl: { mechanism: 'OAUTHBEARER' } }, /"sasl.token" is missing/],
    [{ sasl: { mechanism: 'OAUTHBEARER', token: 'hunter2\x01a=b' } }, /printable/],
    [{ sasl: { mechanism: 'OAUTHBEARER', token: 't', extensions: { auth: 'hunter2' } } }, /"auth"/],
    [{ sasl: { mechanism: 'OAUTHBEARER', token: 't', extensions: { a: 'hunter2\x01' } } }, /"sasl.extensions.a"/],
    [{ sasl: { mechanism: 'X', authenticate: 'hunter2' } }, /must be a function/],
    [{ tls: 'true' }, /"tls" must be/],
    [{ tls: { ca: '' } }, /"tls.ca" is empty/],
    [{ tls: { ca: '-----BEGIN PRIVATE KEY-----\nhunter2\n' } }, /"tls.ca" holds no certificate/],
    [{ tls: { pfx: 'client.p12' } }, /"tls.pfx" must be bytes/],
    [{ tls: { pfx: Buffer.from('feedfeed00000002', 'hex') } }, /JKS/],
    [{ tls: { rejectUnauthorized: 'false' } }, /"tls.rejectUnauthorized" must be true or false/],
    [{ tls: { caFile: 'ca.pem' } }, /"tls.caFile" is unknown/],
    [{ tls: { ca: ['/etc/ca.pem'] } }, /"tls.ca" must be PEM text/],
    [{ tls: { ca: '-----BEGIN CERTIFICATE-----\\nMIIB\\n' } }, /"tls.ca" is PEM text that has lost its line breaks/],
    [{ tls: { key: '-----BEGIN PRIVATE KEY----- hunter2' } }, /"tls.key" is PEM text that has lost its line breaks/],
    [{ tls: { key: '-----BEGIN PRIVATE KEY-----\nhunter2' } }, /"tls" cannot be used/],
    [{ tls: { key: '-----BEGIN', passphrase: { hunter2: 1 } } }, /"tls" cannot be used/],
    [{ brokers: 'kafka://alice:hunter2@a:1' }, /must not hold credentials/],
    [{ brokers: 'kafka://alice:hunter2, x@a:1' }, /must not hold credentials/],
    [{ brokers: 'a:1?password=hunter2' }, /port/],
    [{ brokers: 'Endpoint=sb://a/;SharedAccessKey=hunter2' }, /not host:port/],
  ])('refuses %j without showing the secret', (options, message) => {
    const error = refusal(options)
    expect(error.message).toMatch(message)
    expect(revealed(error)).not.toContain('hunter2')
  })
})

test('brokers are told the version of the package', () => {
  const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
  expect(SOFTWARE.clientSoftwareVersion).toBe(version)
})
