import { deadline, deferred } from '../async.ts'
import { invalidOption, OdradekError } from '../errors.ts'
import {
  type AnyApi,
  ApiVersions,
  brokerError,
  KafkaCode,
  Produce,
  type RequestInput,
  type ResponseOf,
} from '../protocol/index.ts'
import { type Address, formatAddress } from './address.ts'
import { authenticate } from './sasl/authenticate.ts'
import { Settings, type TransportOptions } from './settings.ts'
import type { Dial } from './transport.ts'
import { type Body, type RequestListener, type SendOptions, Wire } from './wire.ts'

export const SOFTWARE = { clientSoftwareName: 'odradek', clientSoftwareVersion: '0.1.0' }

export interface ConnectionOptions extends TransportOptions {
  /** `host:port` */
  address: string
}

export interface VersionRange {
  minVersion: number
  maxVersion: number
}

/** One connection to one broker, negotiated and authenticated. It does not retry or reconnect. */
export class Connection {
  /** `host:port` */
  readonly address: string
  /** What the broker offers, by API key. */
  versions: ReadonlyMap<number, VersionRange> = new Map()
  /** @internal When the SASL session should be renewed, by `performance.now()`. */
  renewAt = Infinity
  readonly #target: Address
  readonly #settings: Settings
  readonly #onRequest: RequestListener | undefined
  readonly #dial: Dial | undefined
  #wire: Wire
  #closed = false
  /** Ends a wait for the user's SASL callback, which closing the socket would not. */
  #interrupt: ((error: OdradekError) => void) | undefined

  static async open(options: ConnectionOptions): Promise<Connection> {
    const settings = new Settings(options)
    const [address, ...others] = settings.adopt(options.address, 'address')
    if (!address || others.length > 0) throw invalidOption('address', 'must name one broker')
    const connection = new Connection(address, settings)
    await connection.establish(settings.connectTimeoutMs)
    return connection
  }

  /** @internal */
  constructor(target: Address, settings: Settings, onRequest?: RequestListener, dial?: Dial) {
    this.address = formatAddress(target)
    this.#target = { host: target.host, port: target.port }
    this.#settings = settings
    this.#onRequest = onRequest
    this.#dial = dial
    this.#wire = new Wire(target, settings, onRequest, dial)
  }

  get closed(): boolean {
    return this.#wire.failure !== undefined
  }

  /** @internal */
  get inFlight(): number {
    return this.#wire.inFlight
  }

  /** @internal */
  get throttledUntil(): number {
    return this.#wire.throttledUntil
  }

  /** @internal What `establish` or `renew` is held up by. */
  get holdup(): string {
    const { stage, inFlight } = this.#wire
    if (stage === 'connecting') return `${this.address} did not accept the connection. Check the address and firewalls`
    if (stage === 'handshaking') return `${this.address} did not finish the TLS handshake. It may not use TLS`
    if (stage === 'greeting')
      return `${this.address} took the connection but is silent. It may be stuck, or not be Kafka`
    if (inFlight > 0 || !this.#interrupt) return `${this.address} stopped answering`
    return `The function in the option "sasl" did not return for ${this.address}`
  }

  /** The highest version that both sides have, or -1. */
  version(api: AnyApi, { minVersion = 0, maxVersion = Infinity }: SendOptions = {}): number {
    const offered = this.versions.get(api.key)
    if (!offered) return -1
    const version = Math.min(this.#settings.maxVersionOf(api), offered.maxVersion, maxVersion)
    return version >= Math.max(api.minVersion, offered.minVersion, minVersion) ? version : -1
  }

  /**
   * Sends at `version` if given, even one that the broker does not offer. Kafka's error codes stay in the response.
   * Brokers do not answer a Produce with `acks: 0`, so it resolves once written, with no `responses`.
   */
  async send<A extends AnyApi>(
    api: A,
    body: Body<A>,
    options: SendOptions & { version?: number } = {},
  ): Promise<ResponseOf<A>> {
    const version = options.version ?? this.version(api, options)
    if (version < 0) throw this.#unsupported(api, options)
    const input = typeof body === 'function' ? (body as (version: number) => RequestInput<A>)(version) : body
    if (api.key !== Produce.key || (input as { acks?: number }).acks !== 0)
      return this.#wire.send(api, version, input, options)
    await this.#wire.post(api, version, input)
    const unanswered: ResponseOf<typeof Produce> = { responses: [], throttleTimeMs: 0, nodeEndpoints: [] }
    return unanswered as ResponseOf<A>
  }

  /** Requests that still await an answer reject with `CLOSED`. */
  close(): void {
    this.destroy(new OdradekError('CLOSED', `The connection to ${this.address} is closed`, { broker: this.address }))
  }

  /** @internal */
  destroy(error: OdradekError): void {
    this.#closed = true
    this.#wire.close(error)
    this.#interrupt?.(error)
  }

  /** @internal Negotiates and authenticates. A failure closes the connection. */
  establish(timeoutMs: number): Promise<void> {
    return this.#setUp(timeoutMs, async () => {
      await this.#negotiate()
      await this.#authenticate()
    })
  }

  /** @internal Authenticates again on the same socket. A failure closes the connection. */
  renew(timeoutMs: number): Promise<void> {
    return this.#setUp(timeoutMs, () => this.#authenticate())
  }

  async #setUp(timeoutMs: number, steps: () => Promise<void>): Promise<void> {
    const done = deferred()
    this.#interrupt = done.reject
    const cancel = deadline(timeoutMs, () => {
      const message = `${this.holdup} (waited ${timeoutMs} ms)`
      this.destroy(new OdradekError('REQUEST_TIMED_OUT', message, { broker: this.address, retriable: true }))
    })
    steps().then(done.resolve, done.reject)
    try {
      await done.promise
    } catch (error) {
      this.close()
      throw error
    } finally {
      this.#interrupt = undefined
      cancel()
    }
  }

  async #authenticate(): Promise<void> {
    const { sasl, logins } = this.#settings
    if (sasl) this.renewAt = await logins.inTurn(this.address, () => authenticate(this, this.#target, sasl))
  }

  async #negotiate(): Promise<void> {
    const ask = (version: number): Promise<ResponseOf<typeof ApiVersions>> =>
      this.#wire.send(ApiVersions, version, version >= 3 ? SOFTWARE : {})
    const newest = this.#settings.maxVersionOf(ApiVersions)
    let answer = await ask(newest).catch((error: OdradekError) => {
      // Some brokers hang up on a version that they do not know, where Kafka answers with an error.
      if (this.#closed || this.#wire.stage !== 'greeting' || error.code !== 'CONNECTION_FAILED') throw error
      this.#wire = new Wire(this.#target, this.#settings, this.#onRequest, this.#dial)
      return ask(0)
    })
    if (answer.errorCode === KafkaCode.UNSUPPORTED_VERSION) {
      const offered = answer.apiKeys.find(({ apiKey }) => apiKey === ApiVersions.key)?.maxVersion ?? 0
      answer = await ask(Math.max(0, Math.min(offered, newest - 1)))
    }
    if (answer.errorCode !== 0)
      throw brokerError(answer.errorCode, 'ApiVersions', { broker: this.address, retriable: true })
    this.versions = new Map(
      answer.apiKeys.map(({ apiKey, minVersion, maxVersion }) => [apiKey, { minVersion, maxVersion }]),
    )
  }

  #unsupported(api: AnyApi, { minVersion = 0, maxVersion = Infinity }: SendOptions): OdradekError {
    const offered = this.versions.get(api.key)
    const needed = `${Math.max(api.minVersion, minVersion)} to ${Math.min(api.maxVersion, maxVersion)}`
    const offer = offered ? `offers only versions ${offered.minVersion} to ${offered.maxVersion} of` : 'does not offer'
    const limit = this.#settings.maxVersionOf(api)
    const message =
      limit < Math.max(offered?.minVersion ?? 0, minVersion)
        ? `The option "maxVersions" limits ${api.name} to version ${limit}, which is too low for ${this.address} or for this request`
        : `${this.address} ${offer} ${api.name}, and one of versions ${needed} is needed. Check the broker's release`
    return new OdradekError('UNSUPPORTED_VERSION', message, { broker: this.address })
  }
}
