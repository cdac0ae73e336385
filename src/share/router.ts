import { Alarm } from '../async.ts'
import { MAX_INT32 } from '../client/checks.ts'
import { findLeader } from '../cluster/leaders.ts'
import { OdradekError } from '../errors.ts'
import { comparePartitions, partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import { MAX_BUFFERED_BYTES } from '../processing/options.ts'
import { Route } from './route.ts'
import { type FetchLimits, Session, type SessionSetup } from './session.ts'
import type { AnyShareOptions } from './types.ts'

const LEADERLESS_RETRY_MS = 250

/** Keeps each assigned partition in the session with its leader. */
export class Router {
  readonly #setup: SessionSetup
  readonly #budget: number
  readonly #maxFetchBytes: number
  readonly #routes = new Map<string, Route>()
  readonly #sessions = new Map<number, Session>()
  readonly #alarm = new Alarm(() => this.#lookAgain())
  #leaders = 1
  /** A session found the budget full, and may have nothing else to wake it. */
  #wasFull = false

  constructor(setup: SessionSetup, options: AnyShareOptions) {
    const { maxBufferedBytes = MAX_BUFFERED_BYTES, maxResponseBytes = MAX_INT32 } = options
    this.#setup = setup
    this.#budget = maxBufferedBytes
    // The other half is room for what a response holds beside records.
    this.#maxFetchBytes = Math.floor(maxResponseBytes / 2)
    setup.buffer.onRoom(() => this.#sessions.forEach((session) => session.wake()))
    setup.processing.cluster.metadata.onChange(() => this.#route())
    setup.processing.lifecycle.on('dispose', () => {
      this.#alarm.clear()
      for (const session of this.#sessions.values()) session.dispose()
    })
  }

  get routes(): ReadonlyMap<string, Route> {
    return this.#routes
  }

  get assignment(): TopicPartition[] {
    return Array.from(this.#routes.values(), topicPartition).sort(comparePartitions)
  }

  get stats(): Session['stats'] {
    const sum = {
      fetches: 0,
      fetchedBytes: 0,
      accepted: 0,
      released: 0,
      rejected: 0,
      renewed: 0,
      lost: 0,
      bufferedBytes: 0,
    }
    for (const { stats } of this.#sessions.values()) {
      for (const name of Object.keys(sum) as (keyof typeof sum)[]) sum[name] += stats[name]
    }
    return sum
  }

  assign(partitions: readonly TopicPartition[]): void {
    for (const each of partitions) this.#routes.set(partitionKey(each), new Route(each, ''))
    this.#route()
  }

  /** Only fetching stops: locks do not depend on the assignment, so records already held are still handled. */
  revoke(partitions: readonly TopicPartition[]): void {
    for (const each of partitions) this.#routes.delete(partitionKey(each))
    this.#route()
  }

  /** Resolves when the requests now in flight have ended. */
  answered(): Promise<unknown> {
    return Promise.all(Array.from(this.#sessions.values(), async ({ request }) => request))
  }

  close(): Promise<unknown> {
    return Promise.all(Array.from(this.#sessions.values(), (session) => session.close()))
  }

  /** What one session may ask for now. Every broker may answer in full, so each gets a part. */
  readonly #limits = (now: number): FetchLimits | undefined => {
    const free = this.#freeBytes()
    this.#wasFull ||= free <= 0
    const records = Math.ceil(this.#setup.buffer.room(now) / this.#leaders)
    const bytes = Math.min(Math.ceil(Math.min(free, this.#budget / 2) / this.#leaders), this.#maxFetchBytes)
    return records > 0 && bytes > 0 ? { records, bytes } : undefined
  }

  readonly #freed = (): void => {
    if (!this.#wasFull || this.#freeBytes() <= 0) return
    this.#wasFull = false
    for (const session of this.#sessions.values()) session.wake()
  }

  #freeBytes(): number {
    let free = this.#budget
    for (const { bufferedBytes } of this.#sessions.values()) free -= bufferedBytes
    return free
  }

  #route(): void {
    const { cluster, lifecycle } = this.#setup.processing
    if (lifecycle.stopping) return
    const byLeader = new Map<number, Route[]>()
    for (const [key, known] of this.#routes) {
      // A topic that was created again has a new id.
      const topicId = cluster.metadata.topic(known.topic)?.id ?? known.topicId
      const route = topicId === known.topicId ? known : new Route(known, topicId)
      this.#routes.set(key, route)
      const info = findLeader(cluster.metadata, route, 'Fetching')
      if (info instanceof OdradekError) {
        route.failed(info)
        this.#alarm.by(performance.now() + LEADERLESS_RETRY_MS)
      } else if (!byLeader.get(info.leader)?.push(route)) byLeader.set(info.leader, [route])
    }
    this.#leaders = Math.max(1, byLeader.size)
    for (const nodeId of byLeader.keys()) {
      if (!this.#sessions.has(nodeId))
        this.#sessions.set(nodeId, new Session(this.#setup, nodeId, { limits: this.#limits, freed: this.#freed }))
    }
    for (const [nodeId, session] of this.#sessions) session.assign(byLeader.get(nodeId) ?? [])
  }

  #lookAgain(): void {
    this.#setup.processing.cluster.metadata.requestRefresh()
    this.#route()
  }
}
