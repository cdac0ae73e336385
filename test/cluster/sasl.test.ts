import { createServer, type Socket } from 'node:net'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import type { SaslOptions } from '../../src/cluster/index.ts'
import { encodeResponse, Heartbeat, SaslAuthenticate, SaslHandshake } from '../../src/protocol/index.ts'
import { waitFor } from '../support/index.ts'
import { allVersions, failureOf, heartbeat, listen, observed, revealed, saslAnswer, scripted } from './helpers.ts'

const SECRET = 'hunter2-secret'
const plain = { mechanism: 'plain', username: 'alice', password: SECRET } as const

async function setUp(sasl: SaslOptions, answer: (message: string, socket: Socket) => object | void = () => {}) {
  const messages: string[] = []
  const calls: string[] = []
  const sockets = new Set<Socket>()
  const handler = scripted(({ api, body }, socket) => {
    sockets.add(socket)
    calls.push(body.mechanism ?? api.name)
    if (api !== SaslAuthenticate) return
    messages.push(body.authBytes.toString())
    return answer(body.authBytes.toString(), socket)
  })
  const brokers = await listen(createServer(handler))
  return { ...observed({ brokers, sasl, connectTimeoutMs: 600_000 }), messages, calls, sockets }
}

/** Makes `performance.now()` jump, leaving timers alone. */
function skipTime(ms: number): void {
  const now = performance.now.bind(performance)
  const original = Object.getOwnPropertyDescriptor(performance, 'now')
  Object.defineProperty(performance, 'now', { value: () => now() + ms, configurable: true })
  onTestFinished(() => {
    if (original) Object.defineProperty(performance, 'now', original)
    else Reflect.deleteProperty(performance, 'now')
  })
}

test('a broker that has no SASL is named as the cause', async () => {
  const apiKeys = allVersions.apiKeys.filter(({ apiKey }) => apiKey !== SaslHandshake.key)
  const brokers = await listen(createServer(scripted(() => ({ errorCode: 0, apiKeys }))))
  const error = await failureOf(observed({ brokers, sasl: plain }).cluster.connect())
  expect(error).toMatchObject({ code: 'AUTHENTICATION_FAILED', message: expect.stringContaining('has no SASL') })
})

describe('messages', () => {
  test('PLAIN', async () => {
    const { cluster, messages, calls } = await setUp(plain)
    await cluster.connect()
    expect(calls).toEqual(['ApiVersions', 'PLAIN', 'SaslAuthenticate', 'Metadata'])
    expect(messages).toEqual([`\0alice\0${SECRET}`])
    expect(revealed([cluster, cluster.anyChannel()])).not.toContain(SECRET)
  })

  test.each([
    [`${SECRET}\n`, true],
    [SECRET, false],
  ])('a refusal of %j mentions white space: %s', async (password, mentioned) => {
    const { cluster } = await setUp({ ...plain, password }, () => saslAnswer('', { errorCode: 58 }))
    const error = await failureOf(cluster.connect())
    expect(error.message.includes('white space')).toBe(mentioned)
    expect(revealed(error)).not.toContain(SECRET)
  })

  test('OAUTHBEARER, with extensions from the options and from the callback', async () => {
    const token = async () => ({ token: 'Bearer abc.def.\n', extensions: { pool: 'p-1' } })
    const { cluster, messages } = await setUp({ mechanism: 'oauthbearer', token, extensions: { cluster: 'c-1' } })
    await cluster.connect()
    expect(messages).toEqual(['n,,\x01auth=Bearer abc.def.\x01cluster=c-1\x01pool=p-1\x01\x01'])
  })

  test('a custom mechanism', async () => {
    const sasl: SaslOptions = {
      mechanism: 'two_step',
      async authenticate({ host, exchange }) {
        await exchange(await exchange(Buffer.from(host)))
      },
    }
    const { cluster, messages, calls } = await setUp(sasl, () => saslAnswer('challenge'))
    await cluster.connect()
    expect(calls).toContain('TWO_STEP')
    expect(messages).toEqual(['127.0.0.1', 'challenge'])
  })
})

describe('refusals', () => {
  async function refused(...args: Parameters<typeof setUp>) {
    const { cluster, calls, messages, requests } = await setUp(...args)
    const error = await failureOf(cluster.connect())
    expect(error.code).toBe('AUTHENTICATION_FAILED')
    expect(calls).not.toContain('Metadata')
    expect(calls.filter((call) => call === 'ApiVersions')).toHaveLength(1)
    expect(revealed([error, JSON.stringify(error), requests])).not.toContain(SECRET)
    return { message: error.message, messages }
  }

  const salted = (nonce: string, iterations: number | string) => `r=${nonce}x,s=c2FsdA==,i=${iterations}`
  test.each([
    ['a wrong server signature', (nonce: string) => salted(nonce, 4096), `v=${'A'.repeat(43)}=`, /signature is wrong/],
    ['no server signature', (nonce: string) => salted(nonce, 4096), '', /signature is wrong/],
    ['an error', (nonce: string) => salted(nonce, 4096), 'e=invalid-proof', /invalid-proof/],
    ['a foreign nonce', () => salted('other', 4096), '', /nonce/],
    ['few iterations', (nonce: string) => salted(nonce, 4095), '', /4095 iterations/],
    ['endless iterations', (nonce: string) => salted(nonce, 2 ** 31 - 1), '', /iterations/],
    ['unreadable iterations', (nonce: string) => salted(nonce, 'many'), '', /iterations/],
  ])('SCRAM refuses %s', async (_, first, final, expected) => {
    const { message, messages } = await refused({ ...plain, mechanism: 'SCRAM-SHA-256', username: 'a=,b' }, (sent) =>
      saslAnswer(sent.startsWith('n,,') ? first(sent.split('r=')[1]!) : final),
    )
    expect(message).toMatch(expected)
    expect(messages[0]).toMatch(/^n,,n=a=3D=2Cb,r=\w{48}$/)
  })

  test('a token refused without an error code', async () => {
    const { message, messages } = await refused({ mechanism: 'OAUTHBEARER', token: SECRET }, () =>
      saslAnswer('{"status":"invalid_token"}'),
    )
    expect(message).toContain('invalid_token')
    expect(messages[1]).toBe('\x01')
  })

  test.each([plain, { mechanism: 'OAUTHBEARER', token: SECRET } as const])(
    'a broker that echoes a $mechanism secret',
    async (sasl) => {
      const { message } = await refused(sasl, (sent) => saslAnswer('', { errorCode: 58, errorMessage: `Bad: ${sent}` }))
      expect(message).toContain('refused the credentials')
    },
  )

  test('a token callback that fails at first contact', async () => {
    const token = () => Promise.reject(Object.assign(new Error('HTTP 401'), { request: { clientSecret: SECRET } }))
    expect((await refused({ mechanism: 'OAUTHBEARER', token })).message).toContain('"sasl.token" failed: HTTP 401')
  })

  test('a custom mechanism that hides a refusal, or does nothing', async () => {
    const hiding: SaslOptions = {
      mechanism: 'X',
      authenticate: ({ exchange }) => exchange(Buffer.of(1)).catch(() => {}),
    }
    expect((await refused(hiding, () => saslAnswer('', { errorCode: 58, errorMessage: 'No' }))).message).toMatch(
      ': No.',
    )
    expect((await refused({ mechanism: 'X', authenticate: async () => {} })).message).toContain('exchange()')
  })

  test('a token callback that never returns is named, and does not hold up close', async () => {
    const token = vi.fn(() => new Promise<string>(() => {}))
    const { cluster } = await setUp({ mechanism: 'OAUTHBEARER', token })
    const failure = failureOf(cluster.connect())
    await waitFor(() => token.mock.calls.length > 0)
    expect(cluster.anyChannel().holdup).toContain('"sasl" did not return')
    cluster.close()
    expect((await failure).code).toBe('CLOSED')
  })
})

describe('re-authentication', () => {
  const HOUR = 3_600_000
  const lasting = () => saslAnswer('', { sessionLifetimeMs: BigInt(HOUR) })

  test('renews early, on the same socket, with a fresh token, while requests wait', async () => {
    let count = 0
    const { cluster, calls, messages, sockets } = await setUp(
      { mechanism: 'OAUTHBEARER', token: () => `t${++count}` },
      lasting,
    )
    await cluster.connect()
    skipTime(0.9 * HOUR)
    calls.length = 0
    await Promise.all([1, 2, 3].map(() => cluster.anyChannel().send(Heartbeat, heartbeat)))
    expect(calls).toEqual(['OAUTHBEARER', 'SaslAuthenticate', 'Heartbeat', 'Heartbeat', 'Heartbeat'])
    expect(messages[1]).toContain('Bearer t2')
    expect(sockets.size).toBe(1)
  })

  async function pipelined() {
    const calls: unknown[] = []
    const held: { answer(): void; socket: Socket }[] = []
    const handler = scripted(({ api, version, correlationId, body }, socket) => {
      calls.push(body.generationId ?? api.name)
      if (api === SaslAuthenticate) return lasting()
      if (api !== Heartbeat) return
      const bytes = encodeResponse(Heartbeat, version, correlationId, { errorCode: 0 })
      held.push({ socket, answer: () => socket.write(bytes) })
      return 'silent'
    })
    const { cluster } = observed({ brokers: await listen(createServer(handler)), sasl: plain })
    await cluster.connect()
    const send = (generationId: number) => cluster.channel(0, 'produce').send(Heartbeat, { ...heartbeat, generationId })
    const sent = [send(1), send(2), send(3)]
    await waitFor(() => held.length === 3)
    skipTime(0.9 * HOUR)
    sent.push(send(4), send(5))
    return { calls, held, sent }
  }

  test('the produce lane keeps several requests in flight, in order, on both sides of a renewal', async () => {
    const { calls, held, sent } = await pipelined()
    for (const { answer } of held.splice(0)) answer()
    await waitFor(() => held.length === 2)
    for (const { answer } of held) answer()
    await Promise.all(sent)
    expect(calls.slice(-7)).toEqual([1, 2, 3, 'SaslHandshake', 'SaslAuthenticate', 4, 5])
  })

  test('the produce lane lets no waiting request overtake a lost one', async () => {
    const { calls, held, sent } = await pipelined()
    held[0]?.socket.destroy()
    for (const error of await Promise.all(sent.map(failureOf))) expect(error.retriable).toBe(true)
    expect(calls.at(-1)).toBe(3)
  })

  test('a refused renewal moves to a new connection unnoticed', async () => {
    const used = new Set<Socket>()
    const { cluster, sockets, warnings } = await setUp(plain, (_, socket) => {
      if (used.has(socket)) return saslAnswer('', { errorCode: 58, errorMessage: 'Cannot change principals' })
      used.add(socket)
      return lasting()
    })
    await cluster.connect()
    skipTime(HOUR)
    expect(await cluster.anyChannel().send(Heartbeat, heartbeat)).toMatchObject({ errorCode: 0 })
    expect([sockets.size, warnings]).toEqual([2, []])
  })

  test('credentials that have worked are asked for again, with warnings, until a refusal passes', async () => {
    let count = 0
    const { cluster, fatals, warnings } = await setUp({ ...plain, password: () => `p${++count}` }, (message) => {
      return /p[2-5]$/.test(message) ? saslAnswer('', { errorCode: 58, errorMessage: 'Too many connects' }) : lasting()
    })
    await cluster.connect()
    skipTime(HOUR)
    await cluster.metadata.refresh()
    expect(fatals).toEqual([])
    expect(warnings).toMatchObject([
      { code: 'AUTHENTICATION_FAILED', message: expect.stringMatching(/Too many connects.*Retrying/) },
    ])
  })

  test('credentials that stay refused for a minute are fatal', async () => {
    let revoked = false
    const { cluster } = await setUp(plain, () => (revoked ? saslAnswer('', { errorCode: 58 }) : lasting()))
    await cluster.connect()
    revoked = true
    const refusalAfter = (ms: number) => {
      skipTime(ms)
      return failureOf(cluster.channel(0, 'fetch').send(Heartbeat, heartbeat))
    }
    // The first refusal is long past when the others begin.
    for (const ms of [0, HOUR, 20_000, 20_000]) expect(await refusalAfter(ms)).toMatchObject({ retriable: true })
    expect(await refusalAfter(20_000)).toMatchObject({ code: 'AUTHENTICATION_FAILED', retriable: false })
  })

  test('logins to one broker take turns', async () => {
    const { cluster, calls } = await setUp(plain)
    await cluster.connect()
    calls.length = 0
    const lanes = ['fetch', 'admin', 'produce'] as const
    await Promise.all(lanes.map((lane) => cluster.channel(0, lane).send(Heartbeat, heartbeat)))
    const steps = calls.filter((call) => call === 'PLAIN' || call === 'SaslAuthenticate')
    expect(steps).toEqual(lanes.flatMap(() => ['PLAIN', 'SaslAuthenticate']))
  })

  test('an outage of the token service is ridden out', async () => {
    let count = 0
    const token = () => (++count === 1 || count > 5 ? 'token' : Promise.reject(new Error('HTTP 503')))
    const { cluster, warnings } = await setUp({ mechanism: 'OAUTHBEARER', token }, lasting)
    await cluster.connect()
    skipTime(HOUR)
    await cluster.metadata.refresh()
    expect(warnings.map(({ message }) => message)).toEqual([expect.stringContaining('HTTP 503. Retrying')])
  })

  test('a session that is always about to end still serves requests', async () => {
    const { cluster } = await setUp(plain, () => saslAnswer('', { sessionLifetimeMs: 1n }))
    await cluster.connect()
    const answers = await Promise.all([1, 2, 3].map(() => cluster.anyChannel().send(Heartbeat, heartbeat)))
    expect(answers).toHaveLength(3)
  })
})
