import { within } from '../async.ts'
import { Cluster } from '../cluster/index.ts'
import { OdradekError } from '../errors.ts'
import { Lifecycle } from './lifecycle.ts'
import type { ClientOptions } from './options.ts'
import { type ClientEvents, Reporter } from './reporter.ts'

/** What every public class is built on. */
export interface Client<Events extends ClientEvents = ClientEvents> {
  readonly reporter: Reporter<Events>
  readonly cluster: Cluster
  readonly lifecycle: Lifecycle
}

/** Nothing connects yet. `owner` is the public object, and `events` are those it has beside a client's own. */
export function createClient<Events extends ClientEvents>(
  owner: object,
  options: ClientOptions & { closeTimeoutMs?: number; groupId?: string },
  events: readonly (keyof Events & string)[],
): Client<Events> {
  const reporter = new Reporter<Events>(owner, events, options.logger, options.groupId)
  // First, since it may refuse its options, and then nothing else has been set going.
  const cluster: Cluster = new Cluster(options, {
    warn: (error) => reporter.warn(error),
    fatal: (error) => lifecycle.fail(error),
    request: (info) => reporter.emit('request', info),
  })
  const lifecycle = new Lifecycle(options, reporter, cluster)
  return { reporter, cluster, lifecycle }
}

/** Lookups are retried without end, but whoever asks for a figure needs an answer or an error. */
export function withinTimeout<T>({ requestTimeoutMs }: Cluster, what: string, work: Promise<T>): Promise<T> {
  const message = `${what} got no answer in ${requestTimeoutMs} ms: a coordinator or a partition's leader is down`
  return within(requestTimeoutMs, work, () => new OdradekError('REQUEST_TIMED_OUT', message, { retriable: true }))
}
