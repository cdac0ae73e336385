import type { OdradekError } from '../errors.ts'
import { sessionExpired } from './problems.ts'
import { Reconciler } from './reconciler.ts'
import type { CommitGate, Effect, Event, MemberInfo, MemberOptions, Request, TopicView } from './types.ts'

/** What both machines have in common: the session, the listener's partitions, and suspending and closing. */
export abstract class Machine {
  protected readonly options: MemberOptions
  protected readonly view: TopicView
  protected readonly random: () => number
  protected readonly reconciler = new Reconciler()
  /** Those of the current step. */
  protected effects: Effect[] = []
  protected now = 0
  /** When the last request that proved membership was sent. The coordinator's own timer started no earlier. */
  protected provedAt = 0
  protected suspended = false
  protected frozen = false
  #left = false

  constructor(options: MemberOptions, view: TopicView, random: () => number) {
    this.options = options
    this.view = view
    this.random = random
  }

  abstract get commitGate(): CommitGate
  /** The coordinator is about to name this member, and would then wait for it unless it leaves under that name. */
  abstract get awaitsMemberId(): boolean
  /** Whether the answer to `request` still matters. */
  abstract awaits(request: Request): boolean

  protected abstract get inGroup(): boolean
  protected abstract get standing(): Omit<MemberInfo, 'lastHeartbeatAt'>
  protected abstract get nextRequestAt(): number
  protected abstract handle(event: Event): void
  protected abstract sendWhatIsDue(): void
  /** Back to before the join, dropping requests in flight. */
  protected abstract reset(): void
  /** When `closing`, a static member keeps its place for its next incarnation. */
  protected abstract sayFarewell(closing: boolean): void

  get info(): MemberInfo {
    const { state, ...rest } = this.standing
    return {
      ...rest,
      state: this.#left ? 'left' : this.suspended ? 'suspended' : state,
      lastHeartbeatAt: this.provedAt,
    }
  }

  /** From then on, the coordinator may have given this member's partitions to others. */
  get sessionEndsAt(): number {
    return this.inGroup ? this.provedAt + this.options.sessionTimeoutMs : Infinity
  }

  /** When the machine next needs a `tick`; `Infinity` for never. */
  deadline(): number {
    return Math.min(this.sessionEndsAt, this.nextRequestAt)
  }

  step(event: Event, now: number): Effect[] {
    if (this.#left) return []
    this.effects = []
    this.now = now
    if (now >= this.sessionEndsAt && event.type !== 'leave') {
      this.lose(sessionExpired(this.options))
      this.effects.push({ type: 'rediscover' })
    }
    switch (event.type) {
      case 'listenerDone':
        // A revoke that closing cuts short has not committed yet, so its partitions stay ours until `leave`.
        if (!this.frozen) this.reconciler.listenerDone()
        break
      case 'suspend':
        this.suspended = true
        this.lose()
        this.sayFarewell(false)
        break
      case 'resume':
        this.suspended = false
        break
      case 'freeze':
        this.frozen = true
        break
      case 'leave':
        this.#left = this.frozen = true
        this.reset()
        this.sayFarewell(true)
        break
      default:
    }
    this.handle(event)
    if (!this.frozen) this.reconciler.advance(this.effects)
    this.sendWhatIsDue()
    return this.effects
  }

  protected lose(reason?: OdradekError): void {
    const heldAny = this.reconciler.held.length > 0
    this.reconciler.loseAll(this.effects)
    if (reason && heldAny) this.effects.push({ type: 'warn', error: reason })
    this.reset()
  }

  /** Heartbeats go on until `leave`, so that what is done can still be committed. */
  protected fail(error: OdradekError): void {
    this.frozen = true
    this.effects.push({ type: 'fatal', error })
  }
}
