import { abortable, deferred, waitAtMost, within } from '../async.ts'
import { isRetriable, messageOf, OdradekError } from '../errors.ts'
import { type Address, formatAddress } from './address.ts'
import { Channel, type ChannelHost, type Target } from './channel.ts'

/** How long one broker may stay silent before the next is asked too. */
const HEDGE_MS = 1000

/** A broker answers each socket in order, so requests that may wait long get sockets of their own. */
export type Lane = 'admin' | 'produce' | 'fetch' | `fetch-${number}`
export type CoordinatorLane = 'group' | 'join' | 'transaction'
/** Bootstrap addresses, such as `'a:9092, b'`, or a function that gives them. */
export type Brokers =
  string | readonly string[] | (() => string | readonly string[] | Promise<string | readonly string[]>)

/** Every channel of a cluster, and the choice of a broker for questions that any can answer. */
export class Pool {
  readonly #host: ChannelHost
  readonly #lanes = new Map<Lane, Map<number, Channel>>()
  /** By lane and address, as FindCoordinator may name a broker that metadata does not. */
  readonly #coordinators = new Map<string, Channel>()
  readonly #listSeeds: Exclude<Brokers, string | readonly string[]> | undefined
  #seeds = new Map<string, Channel>()
  #nodes: ReadonlyMap<number, Target> = new Map()
  /** The one that answered last. */
  #preferred: Channel | undefined
  /** Where the search among known brokers starts. Random, to spread clients over the cluster. */
  #turn = Math.floor(Math.random() * 2 ** 16)

  constructor(host: ChannelHost, brokers: Brokers) {
    this.#host = host
    if (typeof brokers === 'function') this.#listSeeds = brokers
    else this.#setSeeds(host.settings.adopt(brokers, 'brokers'))
  }

  channel(nodeId: number, lane: Lane): Channel {
    const channels = entry(this.#lanes, lane, () => new Map<number, Channel>())
    return entry(
      channels,
      nodeId,
      () => new Channel(this.#host, this.#nodes.get(nodeId), { pipelined: lane === 'produce' }),
    )
  }

  /** Shared by all that the broker coordinates. Ask for it at each use, as it is dropped when the broker leaves. */
  coordinator(target: Target, lane: CoordinatorLane): Channel {
    return entry(this.#coordinators, `${lane} ${formatAddress(target)}`, () => new Channel(this.#host, target))
  }

  /** The bootstrap addresses, asked for anew if they come from a function. */
  async seeds(): Promise<Channel[]> {
    const list = this.#listSeeds
    if (list) {
      const { settings, signal } = this.#host
      const listing = abortable(Promise.resolve().then(list), signal)
      const brokers = await within(settings.connectTimeoutMs, listing, () => new Error('it did not return')).catch(
        (cause: unknown) => {
          if (signal.aborted) throw cause
          const message = `The function in the option "brokers" failed: ${messageOf(cause)}`
          throw new OdradekError('BROKERS_UNREACHABLE', message, { retriable: true })
        },
      )
      this.#setSeeds(settings.adopt(brokers, 'brokers'))
    }
    return [...this.#seeds.values()]
  }

  /** Follows brokers that moved, and stops waiting for those that left. */
  setNodes(nodes: ReadonlyMap<number, Target>): void {
    const before = this.#nodes
    this.#nodes = nodes
    for (const [nodeId, channel] of [...this.#lanes.values()].flatMap((channels) => [...channels])) {
      const node = nodes.get(nodeId)
      if (node) channel.moveTo(node)
      else if (before.has(nodeId)) channel.reset()
    }
    for (const [key, channel] of this.#coordinators) {
      const was = before.get(channel.nodeId)
      const node = nodes.get(channel.nodeId)
      const moved = was && node && formatAddress(was) === channel.address && formatAddress(node) !== channel.address
      if (!was || (node && !moved)) continue
      this.#coordinators.delete(key)
      channel.reset()
    }
  }

  prefer(channel: Channel): void {
    this.#preferred = channel
  }

  /** Turns to another broker, when the present one may be out of date. */
  rotate(): void {
    const address = this.#preferred?.address
    this.#turn++
    this.#preferred = undefined
    this.#preferred = this.#known().find((channel) => channel.address !== address)
  }

  any(): Channel {
    const channels = [...this.#known(), ...this.#seeds.values()].sort((a, b) => a.failures - b.failures)
    return channels[0] ?? this.channel(-1, 'admin')
  }

  /**
   * Asks one broker after another until one answers: known brokers first, then the seeds (KIP-899). A silent broker
   * does not hold up the rest. Rejects with the last error if all fail.
   */
  async ask<T>(question: (channel: Channel) => Promise<T>): Promise<T> {
    const outcome = deferred<T>()
    const open: Promise<void>[] = []
    let settled = false
    let lastError: unknown = new OdradekError('CONNECTION_FAILED', 'No broker is known', { retriable: true })
    const attempt = async (channel: Channel): Promise<void> => {
      try {
        const answer = await question(channel)
        if (!settled) this.#preferred = channel
        outcome.resolve(answer)
        settled = true
      } catch (error) {
        lastError = error
        if (isRetriable(error)) return
        outcome.reject(error)
        settled = true
      }
    }
    const tryEach = async (channels: Channel[]): Promise<void> => {
      for (const channel of channels) {
        if (settled) return
        if (!this.#isCurrent(channel)) continue
        const asking = attempt(channel)
        open.push(asking)
        await waitAtMost(HEDGE_MS, Promise.race([asking, outcome.promise.catch(() => {})]))
      }
    }
    const known = this.#known()
    await tryEach(known)
    if (!settled) {
      const seeds = await this.seeds().catch((error: unknown) => {
        if (!isRetriable(error)) throw error
        this.#host.trouble(error, undefined, false)
        return [...this.#seeds.values()]
      })
      await tryEach(seeds.filter((seed) => !known.includes(seed)))
    }
    void Promise.all(open).then(() => outcome.reject(lastError))
    return outcome.promise
  }

  /** Forgets every broker, so that the next question goes to the seeds (KIP-1102). */
  rebootstrap(): void {
    this.setNodes(new Map())
    this.#preferred = undefined
    for (const seed of this.#seeds.values()) seed.reset()
  }

  resetAll(): void {
    for (const channels of [this.#seeds, ...this.#lanes.values(), this.#coordinators]) {
      for (const channel of channels.values()) channel.reset()
    }
  }

  /** The likeliest to answer come first. */
  #known(): Channel[] {
    const nodes = Array.from(this.#nodes.keys(), (nodeId) => this.channel(nodeId, 'admin'))
    const turned = [...nodes.splice(this.#turn % (nodes.length || 1)), ...nodes].sort((a, b) => a.failures - b.failures)
    const preferred = this.#preferred
    return preferred && this.#isCurrent(preferred) ? [...new Set([preferred, ...turned])] : turned
  }

  #isCurrent(channel: Channel): boolean {
    return this.#nodes.has(channel.nodeId) || this.#seeds.get(channel.address) === channel
  }

  #setSeeds(addresses: Address[]): void {
    const before = this.#seeds
    this.#seeds = new Map(
      addresses.map((address) => {
        const name = formatAddress(address)
        return [name, before.get(name) ?? new Channel(this.#host, { ...address, nodeId: -1 })]
      }),
    )
    for (const [name, channel] of before) if (!this.#seeds.has(name)) channel.reset()
  }
}

function entry<K, V>(map: Map<K, V>, key: K, create: () => V): V {
  const value = map.get(key) ?? create()
  map.set(key, value)
  return value
}
