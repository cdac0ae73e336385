import { Alarm, backoffMs } from '../async.ts'
import { findLeader } from '../cluster/leaders.ts'
import { DEFAULTS } from '../consumer/options.ts'
import { OdradekError } from '../errors.ts'
import { comparePartitions, partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import type { SharePartition } from './acquisition.ts'
import type { ShareEngine } from './engine.ts'
import { idOf } from './locks.ts'
import { Session } from './session.ts'

const LEADERLESS_RETRY_MS = 250

/** An assigned partition, and how fetching it goes. */
export class Route implements SharePartition {
  readonly topic: string
  readonly partition: number
  readonly topicId: string
  /** A fetch of it has succeeded. */
  reached = false
  retryAt = 0
  trouble: { error: OdradekError; since: number } | undefined
  #failures = 0

  constructor({ topic, partition }: TopicPartition, topicId: string) {
    this.topic = topic
    this.partition = partition
    this.topicId = topicId
  }

  answered(): void {
    this.reached = true
    this.trouble = undefined
    this.#failures = 0
  }

  troubled(error: OdradekError): void {
    this.trouble = { error, since: this.trouble?.since ?? performance.now() }
  }

  backOff(error: OdradekError): void {
    this.troubled(error)
    this.retryAt = performance.now() + backoffMs(this.#failures++)
  }
}

/** Keeps each assigned partition in the session with its leader. */
export class Router {
  readonly routes = new Map<string, Route>()
  readonly #engine: ShareEngine
  readonly #sessions = new Map<number, Session>()
  readonly #alarm = new Alarm(() => this.#lookAgain())
  #fetching = 1

  constructor(engine: ShareEngine) {
    this.#engine = engine
    engine.cluster.metadata.onChange(() => this.#route())
  }

  get assignment(): TopicPartition[] {
    return Array.from(this.routes.values(), topicPartition).sort(comparePartitions)
  }

  get busy(): boolean {
    return [...this.#sessions.values()].some(({ busy }) => busy)
  }

  get bufferedBytes(): number {
    let bytes = 0
    for (const { locks } of this.#sessions.values()) bytes += locks.bytes
    return bytes
  }

  assign(partitions: readonly TopicPartition[]): void {
    for (const each of partitions) this.routes.set(partitionKey(each), new Route(each, ''))
    this.#route()
  }

  /** Only fetching stops: locks do not depend on the assignment, so records already held are still handled. */
  revoke(partitions: readonly TopicPartition[]): void {
    for (const each of partitions) this.routes.delete(partitionKey(each))
    this.#route()
  }

  /** What one session may ask for now. Every broker may answer in full, so each gets a part. */
  share(now: number): { records: number; bytes: number } | undefined {
    const { inbox, options } = this.#engine
    const records = Math.ceil(inbox.room(now) / this.#fetching)
    const budget = Math.min(options.maxBufferedBytes ?? DEFAULTS.maxBufferedBytes, 0x7fffffff)
    const bytes = Math.ceil(Math.min(budget - this.bufferedBytes, budget / 2) / this.#fetching)
    return records > 0 && bytes > 0 ? { records, bytes } : undefined
  }

  wake(): void {
    for (const session of this.#sessions.values()) session.wake()
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.#sessions.values(), (session) => session.close()))
  }

  dispose(): void {
    this.#alarm.clear()
    for (const session of this.#sessions.values()) session.dispose()
  }

  #route(): void {
    const { cluster, lifecycle } = this.#engine
    if (lifecycle.stopping) return
    for (const session of this.#sessions.values()) session.routes = new Map()
    for (const [key, known] of this.routes) {
      // A topic that was created again has a new id.
      const topicId = cluster.metadata.topic(known.topic)?.id ?? known.topicId
      const route = topicId === known.topicId ? known : new Route(known, topicId)
      this.routes.set(key, route)
      const info = findLeader(cluster.metadata, route, 'Fetching')
      if (info instanceof OdradekError) {
        route.troubled(info)
        this.#alarm.by(performance.now() + LEADERLESS_RETRY_MS)
      } else this.#sessionWith(info.leader).routes.set(idOf(route), route)
    }
    this.#fetching = Math.max(1, [...this.#sessions.values()].filter(({ routes }) => routes.size > 0).length)
    this.wake()
  }

  #lookAgain(): void {
    this.#engine.cluster.metadata.requestRefresh()
    this.#route()
  }

  #sessionWith(nodeId: number): Session {
    const session = this.#sessions.get(nodeId) ?? new Session(this.#engine, nodeId)
    this.#sessions.set(nodeId, session)
    return session
  }
}
