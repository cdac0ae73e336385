import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import type { AddressInfo, Server, Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { onTestFinished } from 'vitest'
import { Cluster, type ClusterOptions, type RequestInfo } from '../../src/cluster/index.ts'
import type { OdradekError } from '../../src/errors.ts'
import { apis, type DecodedRequest, decodeRequest, encodeResponse } from '../../src/protocol/index.ts'

/** A cluster that records what it reports, and is closed after the test. */
export function observed(options: ClusterOptions) {
  const warnings: OdradekError[] = []
  const fatals: OdradekError[] = []
  const requests: RequestInfo[] = []
  const cluster = new Cluster(options, {
    warn: (error) => warnings.push(error),
    fatal: (error) => fatals.push(error),
    request: (info) => requests.push(info),
  })
  onTestFinished(() => cluster.close())
  return { cluster, warnings, fatals, requests }
}

export function failureOf(promise: Promise<unknown>): Promise<OdradekError> {
  return promise.then(
    () => Promise.reject(new Error('Expected a rejection')),
    (error) => error,
  )
}

export function revealed(value: unknown): string {
  return inspect(value, { depth: Infinity, showHidden: true, maxStringLength: Infinity, maxArrayLength: Infinity })
}

/** Listens on loopback until the test ends, and gives host:port. */
export async function listen(server: Server, host = '127.0.0.1', port = 0): Promise<string> {
  const sockets: Socket[] = []
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})))
  await once(server.listen(port, host), 'listening')
  onTestFinished(async () => {
    for (const socket of sockets) socket.destroy()
    await new Promise((resolve) => server.close(resolve))
  })
  return `${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`
}

export const allVersions = {
  errorCode: 0,
  apiKeys: Object.values(apis).map(({ key, minVersion, maxVersion }) => ({ apiKey: key, minVersion, maxVersion })),
}

/** Gives a response body, raw bytes, 'silent', or nothing for the usual answer. */
export type Script = (request: DecodedRequest & { body: any }, socket: Socket) => object | 'silent' | undefined | void

/** A connection listener that plays a broker with node id 0 and no topics. */
export function scripted(script: Script = () => {}): (socket: Socket) => void {
  return (socket) => {
    let bytes = Buffer.alloc(0)
    socket.on('error', () => {})
    socket.on('data', (chunk: Buffer) => {
      bytes = Buffer.concat([bytes, chunk])
      while (bytes.length >= 4 && bytes.length >= 4 + bytes.readUInt32BE(0)) {
        const request = decodeRequest(bytes.subarray(4, 4 + bytes.readUInt32BE(0)))
        bytes = bytes.subarray(4 + bytes.readUInt32BE(0))
        const { api, version, correlationId } = request
        const usual: Record<string, object> = {
          ApiVersions: allVersions,
          Metadata: { brokers: [{ nodeId: 0, host: socket.localAddress, port: socket.localPort }], topics: [] },
          SaslHandshake: { errorCode: 0, mechanisms: [] },
          SaslAuthenticate: saslAnswer(''),
          Heartbeat: { errorCode: 0 },
        }
        const answer = script(request, socket) ?? usual[api.name]
        if (answer === 'silent' || socket.destroyed) continue
        socket.write(Buffer.isBuffer(answer) ? answer : encodeResponse(api, version, correlationId, answer))
      }
    })
  }
}

export function saslAnswer(text: string, more: object = {}) {
  return { errorCode: 0, errorMessage: null, authBytes: Buffer.from(text), ...more }
}

export const heartbeat = { groupId: 'g', generationId: 1, memberId: 'm' }

export interface Identity {
  key: string
  cert: string
}

/** An authority, the identities that it signs, and a stranger that signs itself. */
export function makeCertificates(): Record<'ca' | 'broker' | 'client' | 'elsewhere' | 'stranger', Identity> {
  const folder = mkdtempSync(join(tmpdir(), 'odradek-tls-'))
  const make = (name: string, altNames?: string): Identity => {
    const signed = `-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=${altNames}`
    const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.crt`
    execFileSync('openssl', (altNames ? `${args} ${signed}` : args).split(' '), { cwd: folder, stdio: 'pipe' })
    const read = (extension: string) => readFileSync(join(folder, `${name}.${extension}`), 'utf8')
    return { key: read('key'), cert: read('crt') }
  }
  try {
    return {
      ca: make('ca'),
      broker: make('broker', 'DNS:localhost,IP:127.0.0.1'),
      client: make('client', 'DNS:client.test'),
      elsewhere: make('elsewhere', 'DNS:elsewhere.test'),
      stranger: make('stranger'),
    }
  } finally {
    rmSync(folder, { recursive: true })
  }
}
