import { persist } from '../async.ts'
import type { Channel, Cluster } from '../cluster/index.ts'
import { brokerError, DescribeConfigs } from '../protocol/index.ts'

const BROKER = 4
const GROUP = 32
const SET_ON_GROUP = 8
const KAFKA_DEFAULT_LIMIT = 5
const MAX_AGE_MS = 10_000

const LIMIT = 'share.delivery.count.limit'
const START = 'share.auto.offset.reset'
const ISOLATION = 'share.isolation.level'
const RENEW = 'share.renew.acknowledge.enable'

type Configs = Map<string, { value: string | null; configSource: number }>

/** What the broker's settings say about a share group, as far as this principal may read them. */
export class GroupSettings {
  deliveryLimit: number
  /** Undefined if the group's settings may not be read. */
  isolation: string | undefined
  /** Nobody chose where the group starts, so it starts at the end. */
  startsAtEndByDefault = false
  allowsRenewal = true
  readonly #cluster: Cluster
  readonly #groupId: string
  readonly #givenLimit: number | undefined
  #loading: Promise<void> = Promise.resolve()
  #freshUntil = -Infinity

  constructor(cluster: Cluster, groupId: string, deliveryLimit: number | undefined) {
    this.#cluster = cluster
    this.#groupId = groupId
    this.#givenLimit = deliveryLimit
    this.deliveryLimit = deliveryLimit ?? KAFKA_DEFAULT_LIMIT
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
    await persist(() => this.#ask(this.#cluster.anyChannel()), this.#cluster.signal)
    this.#freshUntil = performance.now() + MAX_AGE_MS
  }

  async #ask(channel: Channel): Promise<void> {
    const group = await describe(channel, GROUP, this.#groupId, [LIMIT, START, ISOLATION, RENEW])
    let limit = group.get(LIMIT)
    if (!limit && this.#givenLimit === undefined) limit = await this.#brokerLimit()
    this.deliveryLimit = Number(limit?.value) || (this.#givenLimit ?? KAFKA_DEFAULT_LIMIT)
    this.isolation = group.get(ISOLATION)?.value?.toLowerCase()
    const start = group.get(START)
    this.startsAtEndByDefault = start?.value === 'latest' && start.configSource !== SET_ON_GROUP
    this.allowsRenewal = group.get(RENEW)?.value?.toLowerCase() !== 'false'
  }

  /** Older brokers have no limit for each group. A broker describes only itself. */
  async #brokerLimit(): Promise<ReturnType<Configs['get']>> {
    const channel = this.#cluster.anyChannel()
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
): Promise<Configs> {
  const resources = [{ resourceType, resourceName, configurationKeys: keys }]
  const [result] = (await channel.send(DescribeConfigs, { resources })).results
  const error = result?.errorCode ? brokerError(result.errorCode, 'DescribeConfigs') : undefined
  if (error?.retriable) throw error
  return new Map(result?.configs.map((config) => [config.name, config]))
}
