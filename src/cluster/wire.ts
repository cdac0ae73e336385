import { deadline } from '../async.ts'
import { OdradekError } from '../errors.ts'
import {
  type AnyApi,
  decodeResponse,
  encodeRequestParts,
  type RequestInput,
  type ResponseOf,
} from '../protocol/index.ts'
import { keepInThread } from '../protocol/records/region.ts'
import { type Address, formatAddress } from './address.ts'
import { foreignProtocol, isConnectFailure, type Stage, socketFailure } from './diagnose.ts'
import type { FrameListener } from './frames.ts'
import { refusalOf } from './refusal.ts'
import type { RequestInfo, Settings } from './settings.ts'
import { type Dial, SocketTransport, type Transport, type TransportListener } from './transport.ts'

/** The first response lists versions in about 1 KB. Until it has come, the peer may be anything. */
const MAX_GREETING_BYTES = 256 * 1024
const CORRELATION_ID_BYTES = 4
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
  /** The request does not time out while its response keeps arriving, however slowly. @internal */
  waitWhileArriving?: boolean
  /** Called if a thread has found that all checksums in the response match. @internal */
  onVerified?: () => void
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
  options: SendOptions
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
  readonly #transport: Transport
  readonly #pending: Pending[] = []
  readonly #posted = new Set<(error: OdradekError) => void>()
  #correlationId = 0

  constructor(address: Address, settings: Settings, onRequest?: RequestListener, dial?: Dial) {
    this.#broker = formatAddress(address)
    this.#settings = settings
    this.#onRequest = onRequest
    const secure = settings.tlsFor !== undefined
    const listener: TransportListener = {
      accept: (size, correlationId, firstByteMs) => this.#accept(size, correlationId, firstByteMs),
      allocate: (size) => this.#pending[0]?.options.allocate?.(size),
      frame: (frame, verified) => this.#answer(frame, verified),
      reached: (stage) => (this.stage = stage),
      lost: (cause) => {
        if (this.failure) return
        // A stream from a factory does not announce its connection.
        if (this.stage === 'greeting' && isConnectFailure(cause)) this.stage = 'connecting'
        this.close(socketFailure(this.#broker, this.stage, secure, cause))
      },
    }
    const { socketFactory, maxResponseBytes } = settings
    try {
      const endpoint = { host: address.host, port: address.port, tls: settings.tlsFor?.(address.host) }
      this.#transport =
        dial?.(endpoint, listener, maxResponseBytes) ?? new SocketTransport(endpoint, listener, socketFactory)
    } catch (cause) {
      throw socketFailure(this.#broker, 'connecting', secure, cause)
    }
    if (socketFactory) this.stage = 'greeting'
  }

  get inFlight(): number {
    return this.#pending.length
  }

  send<A extends AnyApi>(
    api: A,
    version: number,
    body: RequestInput<A>,
    options: SendOptions = {},
  ): Promise<ResponseOf<A>> {
    return new Promise((resolve, reject) => {
      const { timeoutMs } = options
      const parts = this.#encode(api, version, body)
      const correlationId = this.#correlationId
      const sentAt = performance.now()
      const request: Pending = {
        api,
        version,
        correlationId,
        sentAt,
        options,
        cancelDeadline: undefined,
        resolve,
        reject,
      }
      if (this.#pending.push(request) === 1 || timeoutMs !== undefined) this.#startDeadline(request, timeoutMs)
      this.#transport.write(parts, (waited) => {
        // The broker cannot answer before it has the request, which on a slow link takes a while.
        if (!waited || request !== this.#pending[0]) return
        request.cancelDeadline?.()
        this.#startDeadline(request, timeoutMs)
      })
    })
  }

  /** For a request that gets no answer, on an established connection. Resolves once the socket has taken it. */
  post<A extends AnyApi>(api: A, version: number, body: RequestInput<A>): Promise<void> {
    return new Promise((resolve, reject) => {
      const parts = this.#encode(api, version, body)
      this.#posted.add(reject)
      this.#transport.write(parts, () => {
        this.#posted.delete(reject)
        resolve()
      })
    })
  }

  close(error: OdradekError): void {
    if (this.failure) return
    this.failure = error
    this.#transport.close()
    for (const reject of this.#posted) reject(error)
    for (const request of this.#pending.splice(0)) this.#fail(request, error)
  }

  #encode<A extends AnyApi>(api: A, version: number, body: RequestInput<A>): Uint8Array[] {
    if (this.failure) throw this.failure
    this.#correlationId = nextCorrelationId(this.#correlationId)
    return encodeRequestParts(
      api,
      version,
      { correlationId: this.#correlationId, clientId: this.#settings.clientId },
      body,
    )
  }

  #startDeadline(request: Pending, timeoutMs = this.#settings.requestTimeoutMs): void {
    const wait = (ms: number): void => {
      const { bytesRead } = this.#transport
      request.cancelDeadline = deadline(ms, () => {
        if (request.options.waitWhileArriving && this.#transport.bytesRead > bytesRead) return wait(timeoutMs)
        if (this.#transport.bytesRead - bytesRead >= MIN_BYTES_PER_SECOND) return wait(1000)
        const message = `${this.#broker} did not answer ${request.api.name} within ${timeoutMs} ms`
        this.close(new OdradekError('REQUEST_TIMED_OUT', message, { broker: this.#broker, retriable: true }))
      })
    }
    wait(timeoutMs)
  }

  #accept(size: number, correlationId: number | undefined, firstByteMs?: number): boolean {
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
    } else if (correlationId !== undefined)
      request.options.onFirstByte?.(firstByteMs ?? performance.now() - request.sentAt)
    return !this.failure
  }

  #answer(frame: Buffer, verified = false): void {
    const request = this.#pending[0]
    if (!request) return
    const { api, version } = request
    let body: { throttleTimeMs?: number }
    try {
      body = decodeResponse(api, version, keepInThread(frame)).body as typeof body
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
    if (verified) request.options.onVerified?.()
    request.resolve(body as never)
    this.#finish(request, frame.length, refusalOf(api, body, this.#broker))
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
