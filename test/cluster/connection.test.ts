import { randomBytes } from 'node:crypto'
import { createServer as createHttpServer } from 'node:http'
import { connect, createServer, type Socket } from 'node:net'
import { networkInterfaces } from 'node:os'
import { createServer as createTlsServer, type TLSSocket } from 'node:tls'
import { Consumer } from 'odradek'
import { startCluster } from 'odradek/testing'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { Connection, type ConnectionOptions } from '../../src/cluster/index.ts'
import { ApiVersions, encodeResponse, Fetch, Heartbeat, Produce, SyncGroup } from '../../src/protocol/index.ts'
import { waitFor } from '../support/index.ts'
import { freePort } from '../support/kafka/ports.ts'
import {
  allVersions,
  failureOf,
  heartbeat,
  listen,
  makeCertificates,
  observed,
  revealed,
  type Script,
  scripted,
} from './helpers.ts'

const { ca, broker, client, elsewhere, stranger } = makeCertificates()
const serve = (script?: Script) => listen(createServer(scripted(script)))
const sync = { ...heartbeat, assignments: [] }
const hasIpv6 = Object.values(networkInterfaces()).some((list) => list?.some(({ address }) => address === '::1'))

async function open(address: string, options: Partial<ConnectionOptions> = {}) {
  const connection = await Connection.open({ address, ...options })
  onTestFinished(() => connection.close())
  return connection
}

/** The timeout outlasts the test's, so only a diagnosis can end this. */
function diagnosis(brokers: string, options: object = {}) {
  return failureOf(observed({ brokers, connectTimeoutMs: 600_000, ...options }).cluster.connect())
}

test('a Produce with acks 0 resolves unanswered, and leaves the connection in step', async () => {
  const seen: string[] = []
  const address = await serve(({ api }) => {
    seen.push(api.name)
    return api === Produce ? 'silent' : undefined
  })
  const connection = await open(address)
  expect((await connection.send(Produce, { acks: 0, timeoutMs: 1000, topicData: [] })).responses).toEqual([])
  expect((await connection.send(Heartbeat, heartbeat)).errorCode).toBe(0)
  expect(seen).toEqual(['ApiVersions', 'Produce', 'Heartbeat'])
})

test('an authority is taken in any form that Node reads, and refused if Node would pass over it', () => {
  const create = (text: string) => () => observed({ brokers: 'localhost', tls: { ca: text } })
  expect(create(`Bag Attributes\n${ca.cert}${stranger.cert}`.replaceAll('\n', '\r\n'))).not.toThrow()
  expect(create(ca.key + ca.cert)).not.toThrow()
  expect(create(ca.cert.replace(/^/gm, '  '))).toThrow(/"tls.ca" holds no certificate.*indented/)
})

test('half of a client identity is refused by name', () => {
  expect(() => observed({ brokers: 'localhost', tls: { cert: ca.cert } })).toThrow(/"tls.key" is missing.*"tls.ca"/)
  expect(() => observed({ brokers: 'localhost', tls: { key: client.key } })).toThrow(/"tls.cert" is missing/)
})

describe('negotiation', () => {
  test('asks again at the version that the broker names', async () => {
    const asked: number[] = []
    const address = await serve(({ version, correlationId }) => {
      asked.push(version)
      const refusal = { errorCode: 35, apiKeys: [{ apiKey: 18, minVersion: 0, maxVersion: 3 }] }
      return version > 3 ? encodeResponse(ApiVersions, 0, correlationId, refusal) : undefined
    })
    await open(address)
    expect(asked).toEqual([ApiVersions.maxVersion, 3])
  })

  test("takes no throttle from the refusal that librdkafka's mock cluster sends", async () => {
    const address = await serve(({ api, version, correlationId }) => {
      if (api !== ApiVersions || version <= 2) return
      const refusal = Buffer.from('00000011 00000000 0023 01 00120000 00020000 0000'.replaceAll(' ', ''), 'hex')
      refusal.writeInt32BE(correlationId, 4)
      return refusal
    })
    const { cluster, warnings } = observed({ brokers: address })
    await cluster.connect()
    const answered = vi.fn()
    cluster
      .anyChannel()
      .send(Heartbeat, heartbeat)
      .then(answered, () => {})
    await waitFor(() => answered.mock.calls.length + warnings.length)
    expect(warnings).toEqual([])
  })

  test('keeps to maxVersions', async () => {
    const seen: string[] = []
    const address = await serve(({ api, version }) => void seen.push(`${api.name} ${version}`))
    const connection = await open(address, { maxVersions: { ApiVersions: 2, Heartbeat: 1, Fetch: 999 } })
    await connection.send(Heartbeat, heartbeat)
    expect(seen).toEqual(['ApiVersions 2', 'Heartbeat 1'])
    expect(connection.version(Fetch)).toBe(Fetch.maxVersion)
    const { message } = await failureOf(connection.send(Heartbeat, heartbeat, { minVersion: 3 }))
    expect(message).toContain('"maxVersions" limits Heartbeat to version 1')
  })

  test("keeps to a consumer's maxVersions", async () => {
    const kafka = await startCluster()
    onTestFinished(() => kafka.close())
    kafka.createTopic('t')
    kafka.produce('t', ['a'])
    const versions = new Set<number>()
    kafka.intercept('Fetch', ({ version }) => void versions.add(version))
    await new Consumer({ brokers: kafka.brokers, topics: ['t'], until: 'end', maxVersions: { Fetch: 11 } }).run({
      eachRecord() {},
    })
    expect([...versions]).toEqual([11])
  })

  test.each([
    [{ joinGroup: 5 }, /"maxVersions.joinGroup" is unknown.*JoinGroup/],
    [{ JoinGroup: '5' }, /"maxVersions.JoinGroup" must be a whole number/],
    [{ Fetch: 0 }, /at least 4/],
    [new Map([['Fetch', 11]]), /must be an object/],
    [11, /must be an object/],
  ])('refuses the maxVersions %o', async (maxVersions, message) => {
    await expect(open(await serve(), { maxVersions })).rejects.toThrow(message)
  })

  test('asks again on a new socket when the broker resets the first', async () => {
    const sockets = new Set<Socket>()
    const address = await serve(({ version }, socket) => {
      sockets.add(socket)
      if (version > 3) socket.resetAndDestroy()
    })
    expect((await open(address)).version(Fetch)).toBe(Fetch.maxVersion)
    expect(sockets.size).toBe(2)
  })

  test('picks a version for each API, and sends any version on demand', async () => {
    const versions: number[] = []
    const address = await serve(({ api, version }) => {
      if (api === ApiVersions)
        return { errorCode: 0, apiKeys: [{ apiKey: Heartbeat.key, minVersion: 1, maxVersion: 2 }] }
      versions.push(version)
    })
    const connection = await open(address)
    await connection.send(Heartbeat, heartbeat)
    await connection.send(Heartbeat, heartbeat, { maxVersion: 1 })
    await connection.send(Heartbeat, heartbeat, { version: 4 })
    expect(versions).toEqual([2, 1, 4])
    expect(await failureOf(connection.send(Heartbeat, heartbeat, { minVersion: 3 }))).toMatchObject({
      code: 'UNSUPPORTED_VERSION',
      retriable: false,
      message: expect.stringContaining('only versions 1 to 2 of Heartbeat'),
    })
    expect((await failureOf(connection.send(SyncGroup, sync))).message).toContain('does not offer SyncGroup')
  })
})

describe('responses', () => {
  test.each(['plaintext', 'TLS', 'socketFactory'])('arrive intact and stay so over %s', async (kind) => {
    const payloads = [3_000_000, 10, 40_000, 0, 700_000, 5].map((size) => randomBytes(size))
    const left = [...payloads]
    const handler = scripted(({ api }) => (api === SyncGroup ? { errorCode: 0, assignment: left.shift() } : undefined))
    const address = await listen(kind === 'TLS' ? createTlsServer(broker, handler) : createServer(handler))
    const connection = await open(address.replace('127.0.0.1', 'localhost'), {
      tls: kind === 'TLS' && { ca: ca.cert },
      socketFactory: kind === 'socketFactory' ? ({ port }) => connect(port, '127.0.0.1') : undefined,
    })
    const answers = await Promise.all(payloads.map(() => connection.send(SyncGroup, sync)))
    for (const [index, { assignment }] of answers.entries()) {
      expect(assignment.equals(payloads[index]!)).toBe(true)
      expect(assignment.buffer.byteLength - assignment.length).toBeLessThan(32)
    }
  })

  test.each([
    ['above the limit', (id: number) => [256 * 1024 * 1024 + 1, id], 'RESPONSE_TOO_LARGE'],
    ['of negative size', (id: number) => [-1, id], 'RESPONSE_TOO_LARGE'],
    ['too short for a header', () => [0], 'MALFORMED_MESSAGE'],
    ['for another request', (id: number) => [200_000_000, id + 7], 'MALFORMED_MESSAGE'],
    ['with no body', (id: number) => [4, id], 'MALFORMED_MESSAGE'],
  ])('one %s fails its request for good, and the one behind it for now', async (_, words, code) => {
    const address = await serve(({ api, correlationId }) => {
      if (api === Heartbeat) return Buffer.from(Int32Array.from(words(correlationId)).buffer).swap32()
    })
    const connection = await open(address)
    const errors = await Promise.all([1, 2].map(() => failureOf(connection.send(Heartbeat, heartbeat))))
    expect(errors).toMatchObject([
      { code, retriable: false, broker: address },
      { code: 'CONNECTION_FAILED', retriable: true },
    ])
    expect(connection.closed).toBe(true)
  })

  test('one that is waiting when a blocked event loop resumes is in time', async () => {
    const address = await serve(({ api, version, correlationId }, socket) => {
      if (api !== Heartbeat) return
      socket.write(encodeResponse(Heartbeat, version, correlationId, { errorCode: 27 }))
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400)
      return 'silent'
    })
    const connection = await open(address)
    expect(await connection.send(Heartbeat, heartbeat, { timeoutMs: 200 })).toMatchObject({ errorCode: 27 })
  })

  test('close rejects what is pending and what follows', async () => {
    const connection = await open(await serve(({ api }) => (api === Heartbeat ? 'silent' : undefined)))
    const pending = failureOf(connection.send(Heartbeat, heartbeat))
    connection.close()
    expect((await pending).code).toBe('CLOSED')
    expect((await failureOf(connection.send(Heartbeat, heartbeat))).code).toBe('CLOSED')
  })
})

describe('first contact', () => {
  test.each([undefined, 10_000])(
    'names every address and its cause, with connectTimeoutMs %s',
    async (connectTimeoutMs) => {
      const dead = `127.0.0.1:${await freePort()}`
      const web = await listen(createHttpServer())
      const error = await failureOf(observed({ brokers: [dead, web], connectTimeoutMs }).cluster.connect())
      expect(error.code).toBe('BROKERS_UNREACHABLE')
      expect(error.message).toContain(`${dead}: nothing listens on that port`)
      expect(error.message).toContain(`${web} speaks HTTP`)
      expect(error.message).not.toContain('within')
    },
  )

  test('gives up on a silent port at the timeout', async () => {
    const silent = await listen(createServer())
    const error = await diagnosis(silent, { connectTimeoutMs: 300 })
    expect(error.code).toBe('BROKERS_UNREACHABLE')
    expect(error.message).toMatch(`within 300 ms. ${silent}`)
  })

  test('is not held up by dead or silent seeds', async () => {
    const seeds = [await listen(createServer()), `127.0.0.1:${await freePort()}`, await serve()]
    const { cluster, warnings } = observed({ brokers: seeds, connectTimeoutMs: 600_000, requestTimeoutMs: 600_000 })
    await cluster.connect()
    expect(cluster.channel(0, 'fetch').address).toBe(seeds[2])
    expect(warnings).toEqual([])
  })

  test('waits for a broker that is starting, when given more than the default time', async () => {
    const port = await freePort()
    const { cluster, requests } = observed({ brokers: `127.0.0.1:${port}`, connectTimeoutMs: 600_000 })
    const connecting = cluster.connect()
    await waitFor(() => requests.length >= 5)
    await listen(createServer(scripted()), '127.0.0.1', port)
    await expect(connecting).resolves.toBeUndefined()
  })

  test('that has failed is made again at the next call', async () => {
    const port = await freePort()
    const { cluster } = observed({ brokers: `127.0.0.1:${port}` })
    expect((await failureOf(cluster.connect())).code).toBe('BROKERS_UNREACHABLE')
    await listen(createServer(scripted()), '127.0.0.1', port)
    await expect(cluster.connect()).resolves.toBeUndefined()
  })

  test('can be closed', async () => {
    const { cluster } = observed({ brokers: await listen(createServer()) })
    const failure = failureOf(cluster.connect())
    await waitFor(() => cluster.anyChannel().holdup)
    cluster.close()
    expect((await failure).code).toBe('CLOSED')
  })

  test.each([
    ['HTTP', () => createHttpServer(), /speaks HTTP/],
    ['SSH', () => createServer((socket) => socket.write('SSH-2.0-OpenSSH_9.2\r\n')), /does not speak Kafka/],
    ['an echo', () => createServer((socket) => socket.pipe(socket)), /not speak Kafka/],
    ['a 100 MB claim', () => createServer((socket) => socket.write(Buffer.of(6, 0, 0, 0))), /does not speak Kafka/],
  ])('recognizes %s', async (_, server, message) => {
    const error = await diagnosis(await listen(server()))
    expect(error).toMatchObject({ code: 'NOT_KAFKA', retriable: false, message: expect.stringMatching(message) })
  })

  test('recognizes TLS on one side only', async () => {
    const secure = await listen(createTlsServer(broker))
    expect((await diagnosis(secure, { connectTimeoutMs: undefined })).message).toMatch(/expects? TLS/)
    const hangsUp = await listen(createServer((socket) => socket.on('data', () => socket.destroy())))
    for (const address of [hangsUp, await listen(createHttpServer())]) {
      const error = await diagnosis(address, { tls: true })
      expect(error).toMatchObject({ code: 'TLS_FAILED', message: expect.stringContaining('plaintext') })
    }
  })

  test('recognizes a listener that wants SASL', async () => {
    const address = await serve(({ api }, socket) => {
      if (api.name === 'SaslHandshake') return { errorCode: 33, mechanisms: ['SCRAM-SHA-512'] }
      if (api !== ApiVersions) socket.destroy()
      return allVersions
    })
    expect((await diagnosis(address)).message).toContain('requires SASL authentication (SCRAM-SHA-512)')
  })

  test.runIf(hasIpv6)('reaches IPv6 literals, also those that metadata gives bare', async () => {
    const { cluster } = observed({ brokers: await listen(createServer(scripted()), '::1') })
    await cluster.connect()
    expect(cluster.metadata.broker(0)?.host).toBe('::1')
    expect(await cluster.channel(0, 'fetch').send(Heartbeat, heartbeat)).toMatchObject({ errorCode: 0 })
  })
})

describe('TLS', () => {
  test("sends each broker's own name, and none for an address", async () => {
    const names: unknown[] = []
    const server = createTlsServer(broker, (socket: TLSSocket) => {
      names.push(socket.servername)
      scripted()(socket)
    })
    const address = (await listen(server)).replace('127.0.0.1', 'localhost')
    const { cluster } = observed({ brokers: address, tls: { ca: ca.cert } })
    await cluster.connect()
    await cluster.channel(0, 'fetch').send(Heartbeat, heartbeat)
    expect(names).toEqual(['localhost', false])
  })

  test('tries both address families', async () => {
    const address = await listen(createTlsServer(broker, scripted()))
    const both = [
      { address: '::1', family: 6 },
      { address: '127.0.0.1', family: 4 },
    ]
    const lookup = (_host: string, _options: unknown, done: Function) => done(null, both)
    const connection = await open(address.replace('127.0.0.1', 'localhost'), { tls: { ca: ca.cert, lookup } })
    expect(await connection.send(Heartbeat, heartbeat)).toMatchObject({ errorCode: 0 })
  })

  test.each([
    ['an unknown authority', broker, { ca: stranger.cert }, /"tls.ca"/],
    ['the same, with rejectUnauthorized undefined', broker, { rejectUnauthorized: undefined }, /"tls.ca"/],
    ['another host name', elsewhere, { ca: ca.cert }, /host name that is in its certificate/],
  ])('refuses %s before sending anything', async (_, identity, tls, message) => {
    vi.stubEnv('NODE_TLS_REJECT_UNAUTHORIZED', '0')
    onTestFinished(() => void vi.unstubAllEnvs())
    const seen = vi.fn()
    const error = await diagnosis(await listen(createTlsServer(identity, scripted(seen))), { tls })
    expect(error).toMatchObject({ code: 'TLS_FAILED', retriable: false, message: expect.stringMatching(message) })
    expect(seen).not.toHaveBeenCalled()
  })

  test.each(['SSL', 'SASL_SSL'])('%s:// never sends plaintext, even from a function', async (scheme) => {
    const firstBytes: number[] = []
    const address = await listen(
      createServer((socket) => {
        socket.once('data', (bytes: Buffer) => {
          firstBytes.push(bytes[0]!)
          socket.end('HTTP/1.1 400 Bad Request\r\n\r\n')
        })
      }),
    )
    const sasl = { mechanism: 'PLAIN', username: 'u', password: 'p' }
    await diagnosis(`${scheme}://${address}`, { sasl })
    await diagnosis('', { sasl, brokers: async () => `${scheme}://${address}` })
    expect(firstBytes).toEqual([0x16, 0x16])
  })

  test('a function gives each new connection the certificate of the moment', async () => {
    const names: unknown[] = []
    const server = createTlsServer({ ...broker, ca: ca.cert, requestCert: true }, (socket) => {
      names.push(socket.getPeerCertificate().subject.CN)
      scripted()(socket)
    })
    let identity = client
    const { cluster } = observed({ brokers: await listen(server), tls: () => ({ ca: ca.cert, ...identity }) })
    await cluster.connect()
    const beat = () => cluster.channel(0, 'fetch').send(Heartbeat, heartbeat)
    identity = { cert: elsewhere.cert, key: client.key }
    expect(await failureOf(beat())).toMatchObject({ retriable: true, message: expect.stringContaining('"tls"') })
    identity = elsewhere
    await beat()
    expect(names).toEqual(['client', 'elsewhere'])
  })

  test.each([
    [async () => ({}), /must not be an async function/],
    [() => {}, /must return an object/],
    [() => ({ ca: 'ca.pem' }), /"tls.ca" must be PEM text/],
    [() => JSON.parse(''), /function that failed/],
  ])('the function %s is refused at once', (tls, message) => {
    expect(() => observed({ brokers: 'localhost', tls })).toThrow(message)
  })

  test('presents a client certificate, and hides its key', async () => {
    const address = await listen(createTlsServer({ ...broker, ca: ca.cert, requestCert: true }, scripted()))
    const tls = { ca: ca.cert, ...client }
    const { cluster } = observed({ brokers: address, tls })
    await cluster.connect()
    expect(revealed([cluster, cluster.anyChannel(), await open(address, { tls })])).not.toContain('PRIVATE KEY')
    const error = await diagnosis(address, { tls: { ca: ca.cert }, connectTimeoutMs: undefined })
    expect(error.message).toContain('client certificate')
  })
})
