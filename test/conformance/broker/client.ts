import { type Address, formatAddress, parseBrokers } from '../../../src/cluster/address.ts'
import {
  type AnyApi,
  Connection,
  type ConnectionOptions,
  Metadata,
  type RequestInput,
  type ResponseOf,
} from '../../../src/protocol.ts'

export type ClientOptions = Omit<ConnectionOptions, 'address'>

/** Thrown when a broker lacks something that it is allowed to lack. */
export class Skip extends Error {}

interface Survey {
  options: ClientOptions
  /** Closed, and kept for the versions that it negotiated. */
  seed: Connection
  brokers: Map<number, Address>
  controllerId: number
}

async function openAny([first, ...rest]: Address[], options: ClientOptions): Promise<Connection> {
  try {
    return await Connection.open({ ...options, address: formatAddress(first!) })
  } catch (error) {
    if (rest.length === 0) throw error
    return openAny(rest, options)
  }
}

/** Sends requests to brokers by node id, without retries, so that checks see every answer. */
export class Client {
  readonly #survey: Survey
  readonly #connections = new Map<number, Promise<Connection>>()
  readonly #forks: Client[] = []

  static async bootstrap(brokers: string, given: ClientOptions): Promise<Client> {
    const { addresses, wantsTls } = parseBrokers(brokers)
    const options = { clientId: 'odradek-conformance', ...given, tls: given.tls ?? wantsTls }
    const seed = await openAny(addresses, options)
    const metadata = await seed.send(Metadata, { topics: [] }).finally(() => seed.close())
    const nodes = new Map(metadata.brokers.map(({ nodeId, host, port }) => [nodeId, { host, port }]))
    const controllerId = nodes.has(metadata.controllerId) ? metadata.controllerId : (metadata.brokers[0]?.nodeId ?? -1)
    return new Client({ options, seed, brokers: nodes, controllerId })
  }

  constructor(survey: Survey) {
    this.#survey = survey
  }

  get controllerId(): number {
    return this.#survey.controllerId
  }

  /** The replication factor for new topics. */
  get replicas(): number {
    return Math.min(3, this.#survey.brokers.size)
  }

  addressOf(nodeId: number): Address {
    const address = this.#survey.brokers.get(nodeId)
    if (!address) throw new Error(`metadata lists no broker ${nodeId}`)
    return address
  }

  latest(api: AnyApi): number {
    const version = this.#survey.seed.version(api)
    if (version < 0) throw new Skip(`${api.name} is not offered`)
    return version
  }

  require(api: AnyApi, version: number): void {
    if (this.#survey.seed.version(api, { minVersion: version, maxVersion: version }) < 0) throw new Skip('not offered')
  }

  connect(nodeId: number): Promise<Connection> {
    const connection = this.#connections.get(nodeId) ?? openAny([this.addressOf(nodeId)], this.#survey.options)
    this.#connections.set(nodeId, connection)
    return connection
  }

  async send<A extends AnyApi>(
    nodeId: number,
    api: A,
    body: RequestInput<A>,
    version = this.latest(api),
  ): Promise<ResponseOf<A>> {
    return (await this.connect(nodeId)).send(api, body, { version })
  }

  /** A client with connections of its own, which is closed with this one. */
  fork(): Client {
    const fork = new Client(this.#survey)
    this.#forks.push(fork)
    return fork
  }

  async close(): Promise<void> {
    for (const fork of this.#forks) await fork.close()
    for (const opened of await Promise.allSettled(this.#connections.values())) {
      if (opened.status === 'fulfilled') opened.value.close()
    }
  }
}
