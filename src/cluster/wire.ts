import { connect } from 'node:net'
import type { Duplex } from 'node:stream'
import { deadline } from '../async.ts'
import { OdradekError } from '../errors.ts'
import { type AnyApi, decodeResponse, encodeRequest, type RequestInput, type ResponseOf } from '../protocol/index.ts'
import { type Address, formatAddress } from './address.ts'
import { foreignProtocol, isConnectFailure, type Stage, socketFailure } from './diagnose.ts'
import { type FrameListener, FrameReader } from './frames.ts'
import type { RequestInfo, Settings } from './settings.ts'

/** The first response lists versions in about 1 KB. Until it has come, the peer may be anything. */
const MAX_GREETING_BYTES = 256 * 1024
const CORRELATION_ID_BYTES = 4
const KEEPALIVE_MS = 60_000
/** For each address of a host but the last. Node's 250 ms would abandon a working address on another continent. */
const ADDRESS_MS = 1000
/** A response that keeps arriving at this rate outlives its deadline: asking again would only start it over. */
const MIN_BYTES_PER_SECOND = 16 * 1024

/** A function is called with the negotiated version, just before the write. */
export type Body<A extends AnyApi> = RequestInput<A> | ((version: number) => RequestInput<A>)

export interface SendOptions {
  /** Counted from now. The default, `requestTimeoutMs`, is counted from the answer to the request ahead. */
  timeoutMs?: number
  minVersion?: number
  maxVersion?: number
  /** Called when the response begins to arrive, with the time since the request was written. */
  onFirstByte?: (elapsedMs: number) => void
  /** May give the memory that the response is read into. @internal */
  allocate?: FrameListener['allocate']
}

export interface Sender {
  send<A extends AnyApi>(api: A, body: Body<A>, options?: SendOptions): Promise<ResponseOf<A>>
}

export type RequestListener = (info: Omit<RequestInfo, 'nodeId'>) => void

interface Pending {
  api: AnyApi
  version: number
  correlationId: number
  sentAt: number
  onFirstByte: SendOptions['onFirstByte']
  allocate: SendOptions['allocate']
  cancelDeadline: (() => void) | undefined
  resolve(body: never): void
  reject(error: unknown): void
}

export function nextCorrelationId(id: number): number {
  return (id + 1) & 0x7fffffff
}

/** One socket, and the requests that await an answer on it. */
export class Wire {
  stage: Stage = 'connecting'
  /** Why it is closed, once it is. */
  failure: OdradekError | undefined
  /** The broker reads nothing before this time (KIP-219). */
  throttledUntil = 0
  readonly #broker: string
  readonly #settings: Settings
  readonly #onRequest: RequestListener | undefined
  readonly #socket: Duplex
  readonly #pending: Pending[] = []
  readonly #frames = new FrameReader({
    accept: (size, correlationId) => this.#accept(size, correlationId),
    allocate: (size) => this.#pending[0]?.allocate?.(size),
    frame: (frame) => this.#answer(frame),
  })
  /** Requests made before the socket could take them. */
  #unsent: Buffer[] = []
  #correlationId = 0

  constructor(address: Address, settings: Settings, onRequest?: RequestListener) {
    this.#broker = formatAddress(address)
    this.#settings = settings
    this.#onRequest = onRequest
    const secure = settings.tlsFor !== undefined
    const lost = (cause?: unknown): void => {
      if (this.failure) return
      // A stream from a factory does not announce its connection.
      if (this.stage === 'greeting' && isConnectFailure(cause)) this.stage = 'connecting'
      this.close(socketFailure(this.#broker, this.stage, secure, cause))
    }
    try {
      this.#socket = this.#dial(address)
    } catch (cause) {
      throw socketFailure(this.#broker, 'connecting', secure, cause)
    }
    this.#socket.on('error', lost)
    this.#socket.on('end', () => lost())
    this.#socket.on('close', () => lost())
  }

  get inFlight(): number {
    return this.#pending.length
  }

  send<A extends AnyApi>(
    api: A,
    version: number,
    body: RequestInput<A>,
    { timeoutMs, onFirstByte, allocate }: SendOptions = {},
  ): Promise<ResponseOf<A>> {
    return new Promise((resolve, reject) => {
      const bytes = this.#encode(api, version, body)
      const correlationId = this.#correlationId
      const sentAt = performance.now()
      const request: Pending = {
        api,
        version,
        correlationId,
        sentAt,
        onFirstByte,
        allocate,
        cancelDeadline: undefined,
        resolve,
        reject,
      }
      if (this.#pending.push(request) === 1 || timeoutMs !== undefined) this.#startDeadline(request, timeoutMs)
      if (this.stage === 'connecting' || this.stage === 'handshaking') this.#unsent.push(bytes)
      else this.#socket.write(bytes)
    })
  }

  /** For a request that gets no answer, on an established connection. Resolves once the socket has taken it. */
  post<A extends AnyApi>(api: A, version: number, body: RequestInput<A>): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#socket.write(this.#encode(api, version, body), (cause) => {
        if (cause) reject(this.failure ?? socketFailure(this.#broker, 'established', false, cause))
        else resolve()
      })
    })
  }

  close(error: OdradekError): void {
    if (this.failure) return
    this.failure = error
    this.#socket.destroy()
    for (const request of this.#pending.splice(0)) this.#fail(request, error)
  }

  #encode<A extends AnyApi>(api: A, version: number, body: RequestInput<A>): Buffer {
    if (this.failure) throw this.failure
    this.#correlationId = nextCorrelationId(this.#correlationId)
    return encodeRequest(api, version, { correlationId: this.#correlationId, clientId: this.#settings.clientId }, body)
  }

  #dial({ host, port }: Address): Duplex {
    const tls = this.#settings.tlsFor?.(host)
    const frames = this.#frames
    if (this.#settings.socketFactory) {
      this.stage = 'greeting'
      return this.#settings.socketFactory({ host, port, tls }).on('data', (chunk: Buffer) => frames.push(chunk))
    }
    const onread = {
      buffer: (): Buffer => frames.target(),
      callback(count: number): boolean {
        frames.received(count)
        return true
      },
    }
    const options = { ...tls, host, port, onread, autoSelectFamily: true, autoSelectFamilyAttemptTimeout: ADDRESS_MS }
    const socket = tls ? process.getBuiltinModule('node:tls').connect(options) : connect(options)
    socket.once('connect', () => {
      this.stage = 'handshaking'
      socket.setNoDelay(true).setKeepAlive(true, KEEPALIVE_MS)
    })
    return socket.once(tls ? 'secureConnect' : 'connect', () => {
      this.stage = 'greeting'
      for (const bytes of this.#unsent.splice(0)) socket.write(bytes)
    })
  }

  #startDeadline(request: Pending, timeoutMs = this.#settings.requestTimeoutMs): void {
    const wait = (ms: number): void => {
      const { bytesRead } = this.#frames
      request.cancelDeadline = deadline(ms, () => {
        if (this.#frames.bytesRead - bytesRead >= MIN_BYTES_PER_SECOND) return wait(1000)
        const message = `${this.#broker} did not answer ${request.api.name} within ${timeoutMs} ms`
        this.close(new OdradekError('REQUEST_TIMED_OUT', message, { broker: this.#broker, retriable: true }))
      })
    }
    wait(timeoutMs)
  }

  #accept(size: number, correlationId: number | undefined): boolean {
    if (this.failure) return false
    const broker = this.#broker
    const request = this.#pending[0]
    const { maxResponseBytes } = this.#settings
    const expected =
      size >= CORRELATION_ID_BYTES && (correlationId ?? request?.correlationId) === request?.correlationId
    if (this.stage !== 'established' && (!request || !expected || size > MAX_GREETING_BYTES)) {
      this.#abandon(foreignProtocol(broker, size))
    } else if (!request || !expected) {
      const message = `${broker} sent bytes that answer no request. Check any proxy in between`
      this.#abandon(new OdradekError('MALFORMED_MESSAGE', message, { broker }))
    } else if (size > maxResponseBytes) {
      const message =
        `${broker} announced a ${request.api.name} response of ${size} bytes, above the limit of ` +
        `${maxResponseBytes}. Fetch less at a time, or raise "maxResponseBytes"`
      this.#abandon(new OdradekError('RESPONSE_TOO_LARGE', message, { broker }))
    } else if (correlationId !== undefined) request.onFirstByte?.(performance.now() - request.sentAt)
    return !this.failure
  }

  #answer(frame: Buffer): void {
    const request = this.#pending[0]
    if (!request) return
    const { api, version } = request
    let body: { throttleTimeMs?: number }
    try {
      body = decodeResponse(api, version, frame).body as typeof body
    } catch (cause) {
      const message = `${this.#broker} sent a malformed ${api.name} v${version} response`
      const code = this.stage === 'established' ? 'MALFORMED_MESSAGE' : 'NOT_KAFKA'
      return this.#abandon(new OdradekError(code, message, { broker: this.#broker, cause }))
    }
    this.stage = 'established'
    if (body.throttleTimeMs && version >= api.clientThrottlesSince) {
      this.throttledUntil = Math.max(this.throttledUntil, performance.now() + body.throttleTimeMs)
    }
    this.#pending.shift()
    const next = this.#pending[0]
    if (next && !next.cancelDeadline) {
      const throttledMs = Math.max(0, Math.ceil(this.throttledUntil - performance.now()))
      this.#startDeadline(next, this.#settings.requestTimeoutMs + throttledMs)
    }
    request.resolve(body as never)
    this.#finish(request, frame.length)
  }

  /** The request being answered gets `error`. Those behind it are not at fault, and may be sent again. */
  #abandon(error: OdradekError): void {
    const request = this.#pending.shift()
    this.close(socketFailure(this.#broker, 'established', false, error))
    if (request) this.#fail(request, error)
  }

  #fail(request: Pending, error: OdradekError): void {
    request.reject(error)
    this.#finish(request, 0, error)
  }

  #finish({ api, version, correlationId, sentAt, cancelDeadline }: Pending, bytes: number, error?: OdradekError): void {
    cancelDeadline?.()
    this.#onRequest?.({
      broker: this.#broker,
      api: api.name,
      apiKey: api.key,
      version,
      correlationId,
      durationMs: performance.now() - sentAt,
      bytes,
      error,
    })
  }
}
