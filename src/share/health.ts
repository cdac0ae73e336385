import { listOffsets } from '../cluster/index.ts'
import { OdradekError, quote } from '../errors.ts'
import { partitionKey } from '../partitions.ts'
import { recordError } from '../processing/failures.ts'
import type { HealthProbe } from '../processing/health.ts'
import { MAX_PROCESSING_MS } from '../processing/options.ts'
import type { Processing } from '../processing/processing.ts'
import type { ShareBuffer } from './buffer.ts'
import { rewindGroup, setGroupConfig } from './commands.ts'
import type { GroupSettings } from './group-settings.ts'
import type { Membership } from './membership.ts'
import type { Route } from './route.ts'
import type { Router } from './router.ts'
import type { AnyShareOptions } from './types.ts'

/** Empty fetches take half a second each. */
const EMPTY_FETCHES = 6

interface Watched {
  processing: Processing
  settings: GroupSettings
  buffer: ShareBuffer
  router: Router
  membership: Membership
}

/** Deals with stuck handlers, and notices a new group that has skipped the records somebody expects. */
export class ShareHealth implements HealthProbe {
  readonly #watched: Watched
  readonly #options: AnyShareOptions
  #startExplained = false

  constructor(watched: Watched, options: AnyShareOptions) {
    this.#watched = watched
    this.#options = options
  }

  fetched(): Iterable<Route> {
    return this.#watched.router.routes.values()
  }

  activity(): string {
    if (this.#watched.buffer.held > 0) return 'working'
    return this.#mayHaveSkipped ? 'idle: the group reads only records written since it first started' : 'idle'
  }

  obstacle(): string | undefined {
    const { membership, router, buffer } = this.#watched
    if (buffer.concurrency === 0) return 'not reading yet'
    if (router.routes.size === 0) return `waiting for an assignment (group: ${membership.info.state})`
    for (const route of this.fetched()) {
      if (route.reached) continue
      if (route.failing) return `cannot fetch ${partitionKey(route)}: ${route.failing.error.message}`
      if (buffer.held === 0) return `starting to fetch ${partitionKey(route)}`
    }
    return undefined
  }

  watch(limit: number): boolean {
    const { processing, buffer, router, membership } = this.#watched
    const { reporter, lifecycle } = processing
    if (!this.#startExplained && this.#mayHaveSkipped && router.stats.fetches >= EMPTY_FETCHES) {
      this.#startExplained = true
      this.#explainStart().catch(lifecycle.fail)
    }
    buffer.releaseSurplus()
    const stuck = buffer.inFlight.filter(({ since }) => since < limit)
    for (const each of stuck.filter(({ aborted }) => aborted?.code !== 'MAX_PROCESSING_EXCEEDED')) {
      const problem = `has been in hand for over ${this.#options.maxProcessingMs ?? MAX_PROCESSING_MS} ms, and is given up. If that is normal, raise "maxProcessingMs"`
      const error = recordError('MAX_PROCESSING_EXCEEDED', each.raw, problem)
      reporter.warn(error)
      buffer.releases.now(each)
      each.abort(error)
    }
    // With no handler left to work, the member would only keep records and partitions from the others.
    const blocked = stuck.length > 0 && stuck.length >= buffer.concurrency
    if (blocked) buffer.releaseWaiting()
    membership.suspend(blocked)
    if (lifecycle.stopping && stuck.length > 0 && stuck.length === buffer.inFlight.length) lifecycle.abandon()
    return stuck.length > 0
  }

  get #mayHaveSkipped(): boolean {
    const { settings, router } = this.#watched
    return settings.startsAtEndByDefault && router.stats.fetchedBytes === 0
  }

  async #explainStart(): Promise<void> {
    const { cluster, reporter } = this.#watched.processing
    const { assignment } = this.#watched.router
    const find = (timestamp: bigint) => {
      const queries = assignment.map((each) => ({ ...each, timestamp }))
      return listOffsets(cluster, queries, { readCommitted: false })
    }
    const [starts, ends] = await Promise.all([find(-2n), find(-1n)])
    const topic = assignment.find((_, index) => starts[index]?.offset !== ends[index]?.offset)?.topic
    if (topic === undefined || !this.#mayHaveSkipped) return
    const { groupId } = this.#options
    const message =
      `Nothing has arrived, though topic ${quote(topic)} holds records. Unless told otherwise, a share group skips ` +
      `what was written before it first read. To read those, stop its members and run: ${rewindGroup(groupId, topic)} ` +
      `-- or, if the group is just up to date, end this warning with: ` +
      setGroupConfig(groupId, 'share.auto.offset.reset=latest')
    reporter.warn(new OdradekError('SHARE_STARTS_AT_LATEST', message, { topic }))
  }
}
