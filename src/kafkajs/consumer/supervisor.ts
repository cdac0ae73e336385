import { messageOf } from '../../errors.ts'
import type { Health } from '../../processing/types.ts'
import { KafkaJSNumberOfRetriesExceeded } from '../errors.ts'
import { EVENTS } from '../event-names.ts'
import { deservesRestart, retryTimeMs } from '../failures.ts'
import type { RunPlan } from '../options.ts'
import { Session, type SessionSetup } from './session.ts'

const NOT_RUNNING: Health = { live: true, ready: false, reason: 'not running' }

/** Starts sessions, stops them, and starts another after a crash. */
export class Supervisor {
  session: Session | undefined
  readonly #setup: SessionSetup
  /** Resolves when the latest session has ended and said so. */
  #stopped: Promise<unknown> = Promise.resolve()
  /** Rises with each `start` and `stop`, which calls off a restart that was on its way. */
  #turn = 0
  #restartTimer: NodeJS.Timeout | undefined
  /** The answer of `health` while there is no session. */
  #between = NOT_RUNNING

  constructor(setup: SessionSetup) {
    this.#setup = setup
  }

  /** Resolves once the group is joined, or the attempt has ended. */
  async start(plan: RunPlan): Promise<void> {
    const { logger, groupId, events } = this.#setup
    const turn = this.#nextTurn()
    logger.info('Starting', { groupId })
    const session = new Session(this.#setup, plan)
    this.session = session
    const stopped = session.ended.then((error) => {
      this.session = undefined
      events.emit(EVENTS.STOP)
      return error
    })
    this.#stopped = stopped
    const over = stopped.then((error) => error && this.#crashed(error, plan, turn))
    await session.joined
    if (session.port.lifecycle.isClosed) await over
  }

  async stop(): Promise<void> {
    this.#nextTurn()
    this.session?.consumer.stop()
    await this.#stopped
    this.#setup.logger.info('Stopped', { groupId: this.#setup.groupId })
  }

  /** A session that ends may be followed by another, so only a crash without a restart is the end of life. */
  health(): Health {
    const { consumer, port } = this.session ?? {}
    if (!consumer) return { ...this.#between }
    const health = consumer.health()
    return port?.lifecycle.error || port?.lifecycle.isClosed ? { ...health, live: true } : health
  }

  #nextTurn(): number {
    this.#between = NOT_RUNNING
    clearTimeout(this.#restartTimer)
    return ++this.#turn
  }

  async #crashed(error: Error, plan: RunPlan, turn: number): Promise<void> {
    const { logger, groupId, events, retry } = this.#setup
    logger.error(`Crash: ${error.name}: ${messageOf(error)}`, { groupId, stack: error.stack })
    if (turn === this.#turn) events.emit(EVENTS.DISCONNECT)
    const wanted = turn === this.#turn && deservesRestart(error) && (await this.#mayRestart(error))
    const restart = wanted && turn === this.#turn
    if (restart) {
      const retryTime = error instanceof KafkaJSNumberOfRetriesExceeded ? error.retryTime : retryTimeMs(retry, 0)
      logger.error(`Restarting the consumer in ${retryTime}ms`, { groupId, retryTime })
      // Set before the event, so that a listener's `stop` or `run` calls it off.
      this.#restartTimer = setTimeout(() => void this.start(plan), retryTime)
    }
    if (turn === this.#turn) {
      this.#between = { live: restart, ready: false, reason: `${restart ? 'restarting' : 'crashed'}: ${error.message}` }
    }
    events.emit(EVENTS.CRASH, { error, groupId, restart })
  }

  async #mayRestart(error: Error): Promise<boolean> {
    const { logger, groupId, retry } = this.#setup
    try {
      return !retry.restartOnFailure || Boolean(await retry.restartOnFailure(error))
    } catch (thrown) {
      logger.error('"restartOnFailure" threw, so the consumer restarts', { groupId, error: thrown })
      return true
    }
  }
}
