import { Alarm, type Deferred, deferred, persist, waitAtMost } from '../async.ts'
import type { Cluster, Coordinator } from '../cluster/index.ts'
import { asOdradekError, isRetriable, OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { ClassicMachine } from './classic.ts'
import { dialects } from './dialects.ts'
import { HeartbeatMachine } from './heartbeat.ts'
import type { Machine } from './machine.ts'
import { explained } from './problems.ts'
import { Transport } from './transport.ts'
import type { Answer, CommitGate, Effect, Event, Identity, MemberInfo, MemberOptions, Request } from './types.ts'

/** `assign`, `revoke` and `lose` never overlap each other and must not reject. Heartbeats go on while they run. */
export interface MemberListener {
  /** After every completed rebalance, even one that adds nothing. */
  assign(added: TopicPartition[]): Promise<void>
  /** Drain, commit and release. The partitions move on when this resolves. */
  revoke(partitions: TopicPartition[]): Promise<void>
  /** At the moment when all ownership is known or presumed lost, even during `assign` or `revoke`. */
  fenced(): void
  /** After `fenced`, once pending calls have ended. */
  lose(partitions: TopicPartition[]): Promise<void>
  warn(error: OdradekError): void
  /** The member takes part in no further rebalance. `fenced` comes first if ownership is gone. */
  fatal(error: OdradekError): void
  rebalancing?(): void
  /** `info.state` has become `stable`, which is only after the last `assign` has resolved. */
  stable?(): void
  heartbeat?(): void
}

/** Leaving only spares the group a wait, so it may not hold up a shutdown for long. */
const LEAVE_TIMEOUT_MS = 2000

/** Drives a membership machine: gives it the time, and carries out its effects. */
export class Member {
  readonly options: MemberOptions
  readonly #cluster: Cluster
  readonly #listener: MemberListener
  readonly #machine: Machine
  readonly #transport: Transport
  readonly #alarm = new Alarm(() => this.#dispatch({ type: 'tick' }))
  #unwatch: (() => void) | undefined
  #stepped: Deferred<void> | undefined
  #farewell: Promise<unknown> = Promise.resolve()
  #leaving: Promise<void> | undefined
  #failed = false

  constructor(cluster: Cluster, coordinator: Coordinator, options: MemberOptions, listener: MemberListener) {
    this.options = options
    this.#cluster = cluster
    this.#listener = listener
    this.#transport = new Transport(cluster, coordinator, options, (error) => listener.warn(error))
    const { protocol } = options
    const random = (): number => Math.random()
    this.#machine =
      protocol === 'classic'
        ? new ClassicMachine(options, cluster.metadata, random)
        : new HeartbeatMachine(options, dialects[protocol], newMemberId, cluster.metadata, random)
  }

  get info(): MemberInfo {
    return this.#machine.info
  }

  /** The first call starts joining. The list may be empty, or name topics that do not exist yet. */
  subscribe(topics: readonly string[]): void {
    if (this.#leaving || this.#cluster.signal.aborted) return
    const { metadata, signal } = this.#cluster
    metadata.watch(this, topics)
    if (topics.some((topic) => !metadata.topic(topic))) metadata.requestRefresh()
    if (!this.#unwatch) {
      this.#unwatch = metadata.onChange(() => this.#dispatch({ type: 'metadata' }))
      signal.addEventListener('abort', () => this.#dispatch({ type: 'leave' }), { once: true })
      this.#transport.warmUp()
    }
    this.#dispatch({ type: 'subscribe', topics: [...new Set(topics)].sort() })
  }

  /** False, after calling `fenced`, if the session may have expired before its timer could fire. */
  checkSession(now: number): boolean {
    if (now < this.#machine.sessionEndsAt) return true
    this.#dispatch({ type: 'tick' }, Math.max(now, performance.now()))
    return false
  }

  /** Gives everything up and leaves the group at once, until `resume`. */
  suspend(): void {
    this.#dispatch({ type: 'suspend' })
  }

  resume(): void {
    this.#dispatch({ type: 'resume' })
  }

  /** Keeps the generation for the last commits. A join in flight completes; no other join or listener call starts. */
  freeze(): void {
    this.#dispatch({ type: 'freeze' })
  }

  /** Calls no listener, and never rejects. */
  leave(): Promise<void> {
    this.#leaving ??= this.#leave()
    return this.#leaving
  }

  /** @internal */
  get commitGate(): CommitGate {
    return this.#machine.commitGate
  }

  /** @internal */
  commitRefused(identity: Identity, error: OdradekError): void {
    this.#dispatch({ type: 'commitRefused', identity, error })
  }

  /** Resolves after the machine's next step. @internal */
  nextStep(): Promise<void> {
    this.#stepped ??= deferred()
    return this.#stepped.promise
  }

  async #leave(): Promise<void> {
    const until = performance.now() + LEAVE_TIMEOUT_MS
    if (this.#machine.awaitsMemberId) {
      this.freeze()
      await waitAtMost(LEAVE_TIMEOUT_MS, this.#memberIdKnown())
    }
    this.#dispatch({ type: 'leave' })
    this.#unwatch?.()
    await waitAtMost(Math.max(0, until - performance.now()), this.#farewell)
  }

  async #memberIdKnown(): Promise<void> {
    while (this.#machine.awaitsMemberId) await this.nextStep()
  }

  #dispatch(event: Event, now = performance.now()): void {
    const wasStable = this.info.state === 'stable'
    const effects = this.#machine.step(event, now)
    this.#alarm.clear()
    this.#alarm.by(this.#machine.deadline())
    this.#stepped?.resolve()
    this.#stepped = undefined
    for (const effect of effects) this.#carryOut(effect)
    if (!wasStable && this.info.state === 'stable') this.#listener.stable?.()
  }

  #carryOut(effect: Effect): void {
    switch (effect.type) {
      case 'send':
        return this.#own(this.#send(effect.request))
      case 'farewell':
        this.#farewell = this.#sayFarewell(effect.request).catch(() => {})
        return
      case 'hangUp':
      case 'rediscover':
        return this.#transport[effect.type]()
      case 'refreshMetadata':
        return this.#cluster.metadata.requestRefresh()
      default:
        if (!this.#leaving) this.#notify(effect)
    }
  }

  #notify(effect: Effect): void {
    switch (effect.type) {
      case 'assign':
      case 'revoke':
      case 'lose':
        return this.#own(
          this.#listener[effect.type](effect.partitions).then(() => this.#dispatch({ type: 'listenerDone' })),
        )
      case 'fenced':
      case 'rebalancing':
      case 'heartbeat':
        return this.#listener[effect.type]?.()
      case 'warn':
        return this.#listener.warn(effect.error)
      case 'fatal':
        return this.#fail(explained(this.options, effect.error))
      default:
    }
  }

  async #send(request: Request): Promise<void> {
    const guard = <T>(body: T): T => {
      if (this.#machine.awaits(request)) return body
      throw new OdradekError('INVALID_STATE', 'The request went out of date before it could be sent')
    }
    const answer = await this.#transport
      .perform(request, guard)
      .catch((error: unknown): Answer => ({ type: 'failed', error: asOdradekError(error) }))
    this.#dispatch({ type: 'answer', request, answer })
  }

  /** A lost farewell holds the group up for a session. Only the last one is repeated: another could overtake a rejoin. */
  #sayFarewell(request: Request): Promise<unknown> {
    const attempt = (): Promise<Answer> => this.#transport.perform(request, (body) => body)
    return attempt().catch((error: unknown) =>
      this.#leaving && isRetriable(error) ? persist(attempt, this.#cluster.signal) : undefined,
    )
  }

  #own(work: Promise<void>): void {
    work.catch((error: unknown) => {
      this.freeze()
      this.#fail(asOdradekError(error))
    })
  }

  #fail(error: OdradekError): void {
    if (this.#failed) return
    this.#failed = true
    this.#listener.fatal(error)
  }
}

/** Share sessions parse it as one of Kafka's UUIDs. */
function newMemberId(): string {
  return process.getBuiltinModule('node:crypto').randomBytes(16).toString('base64url')
}
