import { writeFileSync } from 'node:fs'
import { createServer as createHttpServer } from 'node:http'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { connect as connectTls, createServer as createTlsServer, type TLSSocket } from 'node:tls'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import type { ClusterOptions } from '../../src/cluster/index.ts'
import { Consumer } from '../../src/index.ts'
import { FENCED, read } from '../docs/pages.ts'
import { describeJvm, unique, waitFor } from '../support/index.ts'
import { type LocalKafka, temporaryFolder } from '../support/kafka/index.ts'
import { failureOf, listen, revealed } from './helpers.ts'
import { certificates, mechanisms, PASSWORD, SCRAM_PASSWORD, startSecuredKafka, unsignedToken } from './secured.ts'

const { ca, client, elsewhere, stranger } = certificates
const trust = { ca: ca.cert }
/** Passwords, private keys, and the header of a token. */
const SECRETS = /hunter2|PRIVATE KEY|eyJhbGci/

const scratch = temporaryFolder()
afterAll(() => scratch.remove())

/** A function from the manual. */
async function recipe(name: string) {
  const blocks = Array.from(read('docs/security.md').matchAll(FENCED), ([, , code = '']) => code)
  const file = join(scratch.path, `${name}.ts`)
  writeFileSync(file, blocks.find((code) => new RegExp(`export \\w+ ${name}\\b`).test(code))!)
  return (await import(file))[name]
}

describeJvm('security', () => {
  let kafka: LocalKafka
  const at = (listener: string) => kafka.listeners[listener]!

  beforeAll(async () => {
    kafka = await startSecuredKafka()
    const rules = [
      '--add --deny-principal User:alice --operation All --topic denied --group denied',
      '--add --allow-principal User:alice --operation Describe --topic unreadable --group unreadable',
    ]
    await Promise.all([
      ...['orders', 'denied', 'unreadable'].map((topic) => kafka.createTopic(topic)),
      ...rules.map((rule) => kafka.tool('AclCommand', rule.split(' '))),
    ])
    await kafka.produce('orders', [{ value: 'first' }])
  }, 180_000)
  afterAll(() => kafka?.stop())

  /** A consumer, with all that it logs and emits. */
  function reader(options: Partial<ClusterOptions> & { topics?: string[]; groupId?: string }) {
    const logs: unknown[] = []
    const events: [string, unknown][] = []
    const log = (...args: unknown[]) => void logs.push(args)
    const consumer = new Consumer({
      brokers: kafka.brokers,
      topics: ['orders'],
      groupId: unique('secure'),
      heartbeatIntervalMs: 300,
      logger: { debug: log, info: log, warn: log, error: log },
      ...options,
    })
    for (const name of ['assigned', 'revoked', 'lost', 'commit', 'gap', 'warning', 'request', 'close'] as const) {
      consumer.on(name, (event: unknown) => void events.push([name, event]))
    }
    onTestFinished(() => consumer.close().catch(() => {}))
    const count = (name: string) => events.filter(([each]) => each === name).length
    const expectNoSecret = (...more: unknown[]) =>
      expect(revealed([consumer, consumer.stats(), consumer.health(), logs, events, more])).not.toMatch(SECRETS)
    const sent = (api: string) => events.filter(([, event]) => (event as { api?: string })?.api === api).length
    return { consumer, count, sent, expectNoSecret }
  }

  async function refusal(options: Parameters<typeof reader>[0]) {
    const { consumer, expectNoSecret } = reader(options)
    const error = await failureOf(consumer.poll(50_000))
    expectNoSecret(error, JSON.stringify(error))
    return error
  }

  function everyMode(): ClusterOptions[] {
    return Object.values(mechanisms).flatMap((sasl) => [
      { brokers: `SASL_PLAINTEXT://${at('SASL')}`, sasl },
      { brokers: `SASL_SSL://${at('SASLTLS').replace('127.0.0.1', 'localhost')}`, sasl, tls: trust },
    ])
  }

  test('every mechanism and TLS mode reads what Java writes, through several re-authentications', async () => {
    const topic = unique('secure')
    await kafka.createTopic(topic, { partitions: 2 })
    let logins = 0
    const changing = {
      mechanism: 'PLAIN',
      username: () => (logins++ % 2 ? 'alice' : 'bob'),
      password: PASSWORD,
    } as const
    const readers = [
      ...everyMode(),
      { brokers: at('TLS'), tls: trust },
      { brokers: `SSL://${at('MTLS')}`, tls: { ...trust, ...client } },
      // The broker refuses a renewal under another name.
      { brokers: at('SASL'), sasl: changing },
    ].map((options) => {
      const seen = reader({ ...options, topics: [topic] })
      const values: number[] = []
      const running = seen.consumer.run({ eachRecord: ({ value }) => void values.push(parseInt(String(value))) })
      return { ...seen, values, running }
    })
    const failed = Promise.all(readers.map(({ running }) => running))

    // Each connection begins with ApiVersions, so renewals that led to a new one do not count.
    const renewals = ({ sent }: (typeof readers)[number]) => sent('SaslHandshake') - 2 * sent('ApiVersions')
    let written = 0
    const writeMore = async () => {
      const records = Array.from({ length: 10 }, () => ({ value: `${written++} ${'x'.repeat(5000)}`, partition: 0 }))
      await kafka.produce(topic, records)
      await Promise.race([failed, waitFor(() => readers.every(({ values }) => values.length >= written))])
    }
    await writeMore()
    await waitFor(async () => {
      await writeMore()
      return readers.slice(0, everyMode().length).every((each) => renewals(each) >= 3) && logins > 10
    })
    await writeMore()

    for (const { consumer, values, count, expectNoSecret } of readers) {
      expect(values).toEqual(Array.from({ length: written }, (_, index) => index))
      expect([count('assigned'), count('lost')]).toEqual([1, 0])
      expectNoSecret()
      consumer.stop()
    }
    await failed
  }, 120_000)

  /** Reads a new topic. `roundTrip` writes a record and waits for it. */
  async function following(options: Parameters<typeof reader>[0]) {
    const topic = unique('secure')
    await kafka.createTopic(topic)
    const seen = reader({ ...options, topics: [topic] })
    let received = 0
    const running = seen.consumer.run({ eachRecord: () => received++ })
    async function roundTrip() {
      const [{ offset }] = await kafka.produce(topic, [{ value: 'x' }])
      await Promise.race([running, waitFor(() => received > offset)])
    }
    await roundTrip()
    return { ...seen, topic, roundTrip }
  }

  test('a password that is refused for a while costs warnings, and nothing else', async () => {
    let password = PASSWORD
    const sasl = { mechanism: 'PLAIN', username: 'alice', password: () => password } as const
    const { consumer, count, roundTrip, expectNoSecret } = await following({ brokers: at('SASL'), sasl })
    const codes: string[] = []
    consumer.on('warning', ({ code }) => codes.push(code))
    password = 'hunter2-stale'
    await waitFor(() => codes.includes('AUTHENTICATION_FAILED') || count('close'))
    password = PASSWORD
    await roundTrip()
    expect([count('assigned'), count('lost'), count('close')]).toEqual([1, 0, 0])
    expectNoSecret()
  })

  test("the manual's OAuth recipe logs in, and asks for a token once while it lasts", async () => {
    const forms: object[] = []
    const provider = createHttpServer(async (request, response) => {
      forms.push(Object.fromEntries(new URLSearchParams(await text(request))))
      response.setHeader('connection', 'close')
      response.end(JSON.stringify({ access_token: unsignedToken('alice'), token_type: 'Bearer', expires_in: 3600 }))
    })
    const form = { client_id: 'billing', client_secret: 'hunter2 &=+' }
    const token = (await recipe('clientCredentials'))(`http://${await listen(provider)}/token`, form)
    await following({ brokers: at('SASLTLS'), tls: trust, sasl: { mechanism: 'OAUTHBEARER', token } })
    expect(forms).toEqual([{ grant_type: 'client_credentials', ...form }])
  })

  test("the manual's certificate recipe goes on through a renewal that is half done when connections drop", async () => {
    const put = (name: string, pem: string) => writeFileSync(join(scratch.path, name), pem)
    put('ca.crt', ca.cert)
    put('tls.crt', client.cert)
    put('tls.key', client.key)
    const fromFiles = await recipe('tls')
    const sockets: TLSSocket[] = []
    const { count, roundTrip } = await following({
      brokers: at('MTLS'),
      tls: () => fromFiles(scratch.path),
      socketFactory: ({ tls, ...address }) => sockets[sockets.push(connectTls({ ...tls, ...address })) - 1],
    })
    put('tls.crt', elsewhere.cert)
    for (const socket of sockets.splice(0)) socket.destroy()
    await waitFor(() => count('warning'))
    put('tls.key', elsewhere.key)
    await roundTrip()
    const names = sockets.flatMap((socket) => socket.getCertificate()?.subject?.CN ?? [])
    expect([...new Set(names), count('lost')]).toEqual(['elsewhere', 0])
  })

  test('a KIP-848 member joins beside one whose topic it may not describe', async () => {
    const group = {
      groupId: unique('mixed'),
      groupProtocol: 'consumer',
      from: 'latest',
      heartbeatIntervalMs: undefined,
    }
    const other = reader({ ...group, topics: ['denied'] })
    const running = other.consumer.run({ eachRecord() {} })
    await waitFor(async () => (await kafka.groupOffsets(group.groupId)).length > 0)
    const { consumer, count } = reader({ ...group, brokers: at('SASL'), sasl: mechanisms.PLAIN })
    const joining = consumer.run({ eachRecord() {} })
    await Promise.race([joining, waitFor(async () => (await kafka.groupOffsets(group.groupId)).length > 1)])
    expect(count('close')).toBe(0)
    other.consumer.stop()
    await running
  })

  describe('is refused', () => {
    test.each(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'] as const)('with a wrong %s password', async (mechanism) => {
      const sasl = { mechanism, username: 'alice', password: 'hunter2-wrong' }
      expect(await refusal({ brokers: at('SASLTLS'), tls: trust, sasl })).toMatchObject({
        code: 'AUTHENTICATION_FAILED',
        kafkaCode: 'SASL_AUTHENTICATION_FAILED',
        broker: at('SASLTLS'),
      })
    })

    test('with an expired token', async () => {
      const sasl = { mechanism: 'OAUTHBEARER', token: () => unsignedToken('alice', -3600) } as const
      const { code, message } = await refusal({ brokers: at('SASL'), sasl })
      expect([code, message]).toEqual(['AUTHENTICATION_FAILED', expect.stringContaining('invalid_token')])
    })

    test('with a SCRAM server signature changed on the way', async () => {
      const [host, port] = at('SASL').split(':')
      const relay = createServer((socket) => {
        const upstream = connect(Number(port), host!).on('error', () => {})
        socket.on('close', () => upstream.destroy()).pipe(upstream)
        upstream.on('data', (bytes: Buffer) => {
          const index = bytes.toString('latin1').search(/v=[\w+/]{43}=/)
          if (index >= 0) bytes.write('AAAAAAAA', index + 2)
          socket.write(bytes)
        })
      })
      const sasl = { mechanism: 'SCRAM-SHA-256', username: 'alice', password: SCRAM_PASSWORD } as const
      expect((await refusal({ brokers: await listen(relay), sasl })).message).toContain('server signature is wrong')
    })

    test('with a host name that is not in the certificate', async () => {
      const error = await refusal({ brokers: at('TLS'), tls: { ...trust, servername: 'elsewhere.test' } })
      expect(error).toMatchObject({ code: 'TLS_FAILED', cause: { code: 'ERR_TLS_CERT_ALTNAME_INVALID' } })
      const impostor = await listen(createTlsServer(elsewhere))
      expect((await refusal({ brokers: impostor, tls: trust })).code).toBe('TLS_FAILED')
    })

    const plain = mechanisms.PLAIN
    test.each([
      ['with a wrong authority', 'TLS', { tls: { ca: stranger.cert } }, 'TLS_FAILED', /"tls.ca"/],
      ['without a client certificate', 'MTLS', { tls: trust }, 'TLS_FAILED', /client certificate/],
      ['with an untrusted client certificate', 'MTLS', { tls: { ...trust, ...stranger } }, 'TLS_FAILED', /client cert/],
      ['without TLS', 'TLS', {}, 'TLS_FAILED', /expects TLS/],
      ['with TLS on a plaintext listener', 'PLAINTEXT', { tls: trust }, 'TLS_FAILED', /plaintext/],
      ['without SASL', 'SASL', {}, 'AUTHENTICATION_FAILED', /requires SASL.*SCRAM-SHA-512/],
      [
        'with SASL on a listener without it',
        'PLAINTEXT',
        { sasl: plain },
        'AUTHENTICATION_FAILED',
        /does not use SASL/,
      ],
      [
        'with a mechanism that is not enabled',
        'SASL',
        { sasl: { mechanism: 'GSSAPI', authenticate: async () => {} } },
        'AUTHENTICATION_FAILED',
        /offers only.*PLAIN/,
      ],
    ])('%s', async (_, listener, options, code, message) => {
      expect(await refusal({ brokers: at(listener), ...options })).toMatchObject({
        code,
        message: expect.stringMatching(message),
      })
    })

    test.each([
      ['topic', 'denied', 'TOPIC_AUTHORIZATION_FAILED'],
      ['topic', 'unreadable', 'TOPIC_AUTHORIZATION_FAILED'],
      ['group', 'denied', 'GROUP_AUTHORIZATION_FAILED'],
      ['group', 'unreadable', 'GROUP_AUTHORIZATION_FAILED'],
    ])('by an ACL on the %s %s', async (resource, name, kafkaCode) => {
      const options = resource === 'topic' ? { topics: [name] } : { groupId: name }
      expect(await refusal({ brokers: at('SASL'), sasl: plain, ...options })).toMatchObject({
        code: 'AUTHORIZATION_FAILED',
        kafkaCode,
        message: expect.stringContaining(name),
      })
    })
  })
})
