import { OdradekError, quote } from '../errors.ts'
import {
  ApiVersions,
  apiByKey,
  type DecodedRequest,
  decodeRequest,
  decodeRequestHeader,
  decodeResponse,
  encodeResponse,
  KafkaCode,
  Produce,
  type RequestOf,
} from '../protocol/index.ts'
import { type ApiName, maxVersionOf, services } from './apis/index.ts'
import type { Service } from './apis/service.ts'
import { type Call, type Interceptor, Outcome } from './call.ts'
import type { Broker } from './network/broker.ts'
import type { Connection, Reply } from './network/connection.ts'
import type { ClusterState } from './state.ts'

export interface Interception {
  api: ApiName | '*'
  handler: Interceptor
  timesLeft: number
}

/** A request and the means to answer it. */
interface Exchange extends DecodedRequest {
  connection: Connection
  broker: Broker
}

function kafkaCode(code: keyof typeof KafkaCode | number): number {
  if (typeof code === 'number') return code
  if (Object.hasOwn(KafkaCode, code)) return KafkaCode[code]
  throw new OdradekError('INVALID_OPTION', `Kafka has no error named ${quote(code)}: use one such as NOT_COORDINATOR`)
}

function encode({ api, version, correlationId }: DecodedRequest, body: unknown): Buffer {
  // A refusal of ApiVersions is in the one version that every client can read.
  const refusal = api === ApiVersions && (body as { errorCode: number }).errorCode === KafkaCode.UNSUPPORTED_VERSION
  return encodeResponse(api, refusal ? 0 : version, correlationId, body)
}

/** Takes each request through the interceptors, oldest first, and then to its service. */
export class Dispatcher {
  readonly interceptions = new Set<Interception>()
  /** What interceptors have thrown. Nobody awaits them, so `close()` reports it. */
  readonly failures: unknown[] = []
  readonly #cluster: ClusterState

  constructor(cluster: ClusterState) {
    this.#cluster = cluster
  }

  readonly respond = async (frame: Buffer, connection: Connection, broker: Broker): Promise<Reply> => {
    try {
      const request = this.#decode(frame)
      if (request === 'disconnect') return request
      if (typeof request === 'number') return await this.#refuseApiVersions(request, connection, broker)
      connection.clientId = request.clientId ?? ''
      const exchange = { ...request, connection, broker }
      const answer = await this.#run(exchange, [...this.interceptions])
      if (answer instanceof Outcome && answer.action === 'drop') return 'hang'
      if (answer instanceof Outcome) return answer.action as Reply
      if (request.api === Produce && (request.body as RequestOf<typeof Produce>).acks === 0) return 'nothing'
      return encode(exchange, answer)
    } catch (error) {
      if (this.failures.length === 0) this.failures.push(error)
      return 'disconnect'
    }
  }

  /** Kafka hangs up on what it cannot read. The exception is a too-new ApiVersions, whose correlation id this returns. */
  #decode(frame: Buffer): DecodedRequest | number | 'disconnect' {
    try {
      const { apiKey, version, correlationId } = decodeRequestHeader(frame)
      const api = apiByKey(apiKey)
      if (!api || !Object.hasOwn(services, api.name)) return 'disconnect'
      const maxVersion = maxVersionOf(api, this.#cluster)
      if (version <= maxVersion) return decodeRequest(frame)
      return api === ApiVersions && maxVersion >= 0 ? correlationId : 'disconnect'
    } catch {
      return 'disconnect'
    }
  }

  async #refuseApiVersions(correlationId: number, connection: Connection, broker: Broker): Promise<Buffer> {
    const exchange = { api: ApiVersions, version: 0, correlationId, clientId: null, body: {}, connection, broker }
    return encode(exchange, await this.#serve(exchange, KafkaCode.UNSUPPORTED_VERSION))
  }

  #serve({ api, version, clientId, body, connection, broker }: Exchange, fault: number): unknown {
    const service: Service = services[api.name as ApiName]
    // A request that an interceptor held while its broker hung up must not take effect afterwards.
    if (connection.severed || !broker.running) fault ||= KafkaCode.NETWORK_EXCEPTION
    return service.answer(body, {
      cluster: this.#cluster,
      broker,
      connection,
      version,
      clientId: clientId ?? '',
      fault,
    })
  }

  /** Gives a response body, or an outcome other than an error code. */
  async #run(exchange: Exchange, chain: Interception[]): Promise<unknown> {
    const { api, version, correlationId, clientId, body, broker } = exchange
    const index = chain.findIndex((each) => (each.api === '*' || each.api === api.name) && this.interceptions.has(each))
    const interception = chain[index]
    if (!interception) return this.#serve(exchange, KafkaCode.NONE)
    if (--interception.timesLeft === 0) this.interceptions.delete(interception)

    let inner: Promise<unknown> | undefined
    const passOn = (): Promise<unknown> => (inner ??= this.#run(exchange, chain.slice(index + 1)))
    let complete: Promise<unknown> | undefined
    let overruled: Outcome | undefined
    // The trip through the codec fills in every field, and copies the bytes so that changing them spares the log.
    const completeResponse = async (): Promise<unknown> => {
      let answer = await passOn()
      if (answer instanceof Outcome) {
        overruled = answer
        answer = await this.#serve(exchange, KafkaCode.NETWORK_EXCEPTION)
      }
      return decodeResponse(api, version, encode(exchange, answer).subarray(4)).body
    }
    const call = {
      api: api.name,
      version,
      correlationId,
      nodeId: broker.nodeId,
      clientId: clientId ?? '',
      request: body,
      next: () => (complete ??= completeResponse()),
      fail: (code: number) => new Outcome(kafkaCode(code)),
      drop: () => new Outcome('drop'),
      disconnect: () => new Outcome('disconnect'),
      raw: (bytes: Uint8Array) => new Outcome(Buffer.from(bytes)),
    } as Call
    const answer = await interception.handler(call)
    if (answer instanceof Outcome && typeof answer.action === 'number') return this.#serve(exchange, answer.action)
    if (answer instanceof Outcome) return answer
    // Anything but an object is the incidental value of an arrow function such as `() => count++`.
    const response = typeof answer === 'object' && answer !== null ? answer : await (complete ?? passOn())
    return overruled ?? response
  }
}
