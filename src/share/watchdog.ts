import { listOffsets } from '../cluster/index.ts'
import { DEFAULTS } from '../consumer/options.ts'
import type { Health } from '../consumer/types.ts'
import { OdradekError, quote } from '../errors.ts'
import { partitionKey } from '../partitions.ts'
import { recordError } from '../processing/failures.ts'
import { rewindGroup, setGroupConfig } from './commands.ts'
import type { ShareEngine } from './engine.ts'

/** A leader change takes less, so trouble that lasts this long is worth a word. */
const TROUBLE_MS = 5000
/** Empty fetches take half a second each. */
const EMPTY_FETCHES = 6

/** Notices stuck handlers, stalled partitions, and a new group that has skipped the records somebody expects. */
export class ShareWatchdog {
  readonly #engine: ShareEngine
  readonly #maxProcessingMs: number
  #timer: NodeJS.Timeout | undefined
  #stuck = 0
  #suspended = false
  #startExplained = false

  constructor(engine: ShareEngine) {
    this.#engine = engine
    this.#maxProcessingMs = engine.options.maxProcessingMs ?? DEFAULTS.maxProcessingMs
  }

  start(): void {
    this.#timer = setInterval(() => this.#tick(), Math.min(1000, Math.ceil(this.#maxProcessingMs / 10)))
  }

  close(): void {
    clearInterval(this.#timer)
  }

  health(): Health {
    const { lifecycle, inbox } = this.#engine
    const { error, isClosed } = lifecycle
    const stuck = this.#stuck > 0 && `stuck: a handler has run for over ${this.#maxProcessingMs} ms`
    const death = error ? `${error.code}: ${error.message}` : isClosed ? 'closed' : stuck
    if (death) return { live: false, ready: false, reason: death }
    const obstacle = this.#obstacle()
    const idle = this.#mayHaveSkipped ? 'idle: the group reads only records written since it first started' : 'idle'
    return { live: true, ready: !obstacle, reason: obstacle ?? (inbox.held > 0 ? 'working' : idle) }
  }

  get #mayHaveSkipped(): boolean {
    const { settings, counts } = this.#engine
    return settings.startsAtEndByDefault && counts.fetchedBytes === 0
  }

  #obstacle(): string | undefined {
    const { lifecycle, connected, subscription, member, router, inbox } = this.#engine
    if (lifecycle.stopping) return 'stopping'
    if (!connected) return this.#timer ? 'connecting' : 'not connected yet'
    if (subscription.topics.length === 0) return 'no topics: set "topics" or call subscribe()'
    if (subscription.missing.length > 0) return `waiting for topic ${subscription.missing[0]}`
    if (inbox.appetite.slots === 0) return 'not reading yet'
    if (router.routes.size === 0) return `waiting for an assignment (group: ${member.info.state})`
    for (const route of router.routes.values()) {
      const { trouble, reached } = route
      if (trouble && (!reached || performance.now() - trouble.since > TROUBLE_MS)) {
        return `cannot fetch ${partitionKey(route)}: ${trouble.error.message}`
      }
      if (!reached && inbox.held === 0) return `starting to fetch ${partitionKey(route)}`
    }
    return undefined
  }

  #tick(): void {
    const { router, cluster, counts, fail } = this.#engine
    const now = performance.now()
    this.#watchHandlers(now)
    for (const { trouble } of router.routes.values()) {
      if (trouble && now - trouble.since > TROUBLE_MS) cluster.warn(trouble.error)
    }
    if (this.#mayHaveSkipped && counts.fetches >= EMPTY_FETCHES && !this.#startExplained) {
      this.#startExplained = true
      this.#explainStart().catch(fail)
    }
  }

  #watchHandlers(now: number): void {
    const { inbox, outcomes, reporter, member, lifecycle } = this.#engine
    const stuck = [...inbox.inHand].filter(({ since }) => now - since > this.#maxProcessingMs)
    for (const ticket of stuck.filter(({ revoked }) => revoked?.code !== 'MAX_PROCESSING_EXCEEDED')) {
      const problem = `has been in hand for over ${this.#maxProcessingMs} ms, and is given up. If that is normal, raise "maxProcessingMs"`
      const error = recordError('MAX_PROCESSING_EXCEEDED', ticket.raw, problem)
      reporter.warn(error)
      outcomes.release(ticket)
      ticket.revoke(error)
    }
    this.#stuck = stuck.length
    // With no handler left to work, the member would only keep records and partitions from the others.
    const blocked = stuck.length > 0 && stuck.length >= inbox.appetite.slots
    if (blocked) inbox.releaseWaiting(false)
    if (blocked !== this.#suspended) member[blocked ? 'suspend' : 'resume']()
    this.#suspended = blocked
    if (lifecycle.stopping && stuck.length > 0 && stuck.length === inbox.inHand.size) lifecycle.abandon()
  }

  async #explainStart(): Promise<void> {
    const { cluster, router, reporter, options } = this.#engine
    const { assignment } = router
    const find = (timestamp: bigint) => {
      const queries = assignment.map((each) => ({ ...each, timestamp }))
      return listOffsets(cluster, queries, { readCommitted: false })
    }
    const [starts, ends] = await Promise.all([find(-2n), find(-1n)])
    const topic = assignment.find((_, index) => starts[index]?.offset !== ends[index]?.offset)?.topic
    if (topic === undefined || !this.#mayHaveSkipped) return
    const { groupId } = options
    const message =
      `Nothing has arrived, though topic ${quote(topic)} holds records. Unless told otherwise, a share group skips ` +
      `what was written before it first read. To read those, stop its members and run: ${rewindGroup(groupId, topic)} ` +
      `-- or, if the group is just up to date, end this warning with: ` +
      setGroupConfig(groupId, 'share.auto.offset.reset=latest')
    reporter.warn(new OdradekError('SHARE_STARTS_AT_LATEST', message, { topic }))
  }
}
