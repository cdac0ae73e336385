import { persist } from '../async.ts'
import type { Client } from '../client/client.ts'
import type { Channel } from '../cluster/index.ts'
import { OdradekError, quote } from '../errors.ts'
import { brokerError, DescribeConfigs } from '../protocol/index.ts'

const BROKER = 4
const GROUP = 32
const SET_ON_GROUP = 8
const KAFKA_DEFAULT_LIMIT = 5
const KAFKA_LOWEST_LIMIT = 2
const MAX_AGE_MS = 10_000

const LIMIT = 'share.delivery.count.limit'
const START = 'share.auto.offset.reset'
const ISOLATION = 'share.isolation.level'
const RENEW = 'share.renew.acknowledge.enable'

interface Config {
  value: string | null
  configSource: number
}

/** What the broker's settings say about a share group, as far as this principal may read them. */
export class GroupSettings {
  readonly #client: Client
  readonly #groupId: string
  readonly #givenLimit: number | undefined
  #configs = new Map<string, Config>()
  #limit: number | undefined
  #warned = false
  #loading: Promise<void> = Promise.resolve()
  #freshUntil = -Infinity

  constructor(client: Client, groupId: string, deliveryLimit: number | undefined) {
    this.#client = client
    this.#groupId = groupId
    this.#limit = this.#givenLimit = deliveryLimit
  }

  get limitKnown(): boolean {
    return this.#limit !== undefined
  }

  /** How many deliveries a failing record gets. */
  get deliveryLimit(): number {
    return this.#limit ?? KAFKA_DEFAULT_LIMIT
  }

  /** Undefined if the group's settings may not be read. */
  get isolation(): string | undefined {
    return this.#configs.get(ISOLATION)?.value?.toLowerCase()
  }

  /** Nobody chose where the group starts, so it starts at the end. */
  get startsAtEndByDefault(): boolean {
    const start = this.#configs.get(START)
    return start?.value === 'latest' && start.configSource !== SET_ON_GROUP
  }

  get allowsRenewal(): boolean {
    return this.#configs.get(RENEW)?.value?.toLowerCase() !== 'false'
  }

  /** Whether a release could make the broker drop these records. */
  mayBeLast({ deliveryCount }: { deliveryCount: number }): boolean {
    return deliveryCount >= (this.#limit ?? KAFKA_LOWEST_LIMIT)
  }

  /** Whether the delivery after a release would still not be the last. */
  canSpare({ deliveryCount }: { deliveryCount: number }): boolean {
    return !this.mayBeLast({ deliveryCount: deliveryCount + 1 })
  }

  isLast({ deliveryCount }: { deliveryCount: number }): boolean {
    return deliveryCount >= this.deliveryLimit
  }

  /** Asks again, unless the last answer is recent. Retries without end. */
  refresh(maxAgeMs = MAX_AGE_MS): Promise<void> {
    if (performance.now() + MAX_AGE_MS - maxAgeMs >= this.#freshUntil) {
      this.#freshUntil = Infinity
      this.#loading = this.#load()
    }
    return this.#loading
  }

  async #load(): Promise<void> {
    const { cluster } = this.#client
    await persist(() => this.#ask(cluster.anyChannel()), cluster.signal)
    this.#freshUntil = performance.now() + MAX_AGE_MS
  }

  async #ask(channel: Channel): Promise<void> {
    this.#configs = await describe(channel, GROUP, this.#groupId, [LIMIT, START, ISOLATION, RENEW])
    let limit = this.#configs.get(LIMIT)
    if (!limit && this.#givenLimit === undefined) limit = await this.#brokerLimit()
    this.#limit = Number(limit?.value) || this.#givenLimit
    if (this.limitKnown || this.#warned) return
    this.#warned = true
    const message =
      `The settings of share group ${quote(this.#groupId)} cannot be read, so its delivery limit is unknown. From a ` +
      `record's second delivery on, this member retries it itself, up to ${KAFKA_DEFAULT_LIMIT} deliveries in all. Allow ` +
      'DESCRIBE_CONFIGS on the group (on older brokers, also on the cluster), or set "deliveryLimit"'
    this.#client.reporter.warn(new OdradekError('AUTHORIZATION_FAILED', message))
  }

  /** Older brokers have no limit for each group. A broker describes only itself. */
  async #brokerLimit(): Promise<Config | undefined> {
    // A group whose settings are hidden may have a limit of its own.
    if (this.#configs.size === 0) return undefined
    const channel = this.#client.cluster.anyChannel()
    if (channel.nodeId < 0) return undefined
    return (await describe(channel, BROKER, String(channel.nodeId), [`group.${LIMIT}`])).get(`group.${LIMIT}`)
  }
}

/** Empty if the broker refuses. */
async function describe(
  channel: Channel,
  resourceType: number,
  resourceName: string,
  keys: string[],
): Promise<Map<string, Config>> {
  const resources = [{ resourceType, resourceName, configurationKeys: keys }]
  const [result] = (await channel.send(DescribeConfigs, { resources })).results
  const error = result?.errorCode ? brokerError(result.errorCode, 'DescribeConfigs') : undefined
  if (error?.retriable) throw error
  return new Map(result?.configs.map((config) => [config.name, config]))
}
