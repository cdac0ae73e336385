import { backoffMs, sleep } from '../../async.ts'
import type { Client } from '../../client/client.ts'
import { OdradekError, quote } from '../../errors.ts'
import type { OffsetFinder, Position } from '../../fetch/index.ts'
import { decodeCheckpoint } from '../../group/checkpoint.ts'
import type { CommittedOffset } from '../../group/index.ts'
import { partitionKey, topicPartition } from '../../partitions.ts'
import type { Commits } from '../commits.ts'
import type { Group } from '../group.ts'
import type { Partition } from '../partition/partition.ts'
import type { FirstSubscription } from './first-subscription.ts'
import { findPosition } from './seek.ts'

interface Parts {
  processing: Client
  finder: OffsetFinder
  first: FirstSubscription
  group: Group | undefined
  commits: Commits | undefined
}

/** Gives new partitions their positions: the group's commit, or else the option `from`. */
export class StartPositions {
  readonly #parts: Parts
  /** Each partition's topic id when the search for its start began. */
  readonly #topicIds = new WeakMap<Partition, string | undefined>()
  readonly #storing = new WeakMap<Partition, Promise<void>>()

  constructor(parts: Parts) {
    this.#parts = parts
  }

  /**
   * Commits where `from` lies in partitions that have no commit. It comes before `onAssigned`, however long that takes:
   * the next owner would look 'latest' or a time up anew, and pass over whatever came in between.
   */
  store(assigned: readonly Partition[]): void {
    const { processing, first, group } = this.#parts
    for (const partition of assigned) this.#topicIds.set(partition, partition.topicId)
    const partitions = group ? assigned.filter(({ topic }) => first.matters(topic)) : []
    if (!group || partitions.length === 0) return
    const all = group.offsets.fetch(undefined, { requireStable: false })
    const looked = Promise.all([this.#fetch(partitions), all]).then(([own, commits]) => {
      first.learn(commits)
      const unstarted = partitions.filter(({ key }) => !own.has(key))
      if (commits.length > 0) this.#warnOfHistory(unstarted, commits).catch(processing.lifecycle.fail)
      return own
    })
    for (const partition of partitions) {
      const stored = looked.then((own) => (own.has(partition.key) ? undefined : this.#storeStart(partition)))
      this.#storing.set(partition, stored.catch(processing.lifecycle.fail))
    }
  }

  /** Resolves when these partitions' starts are committed, or need not be. */
  stored(partitions: readonly Partition[]): Promise<unknown> {
    return Promise.all(partitions.flatMap((partition) => this.#storing.get(partition) ?? []))
  }

  /** Nothing is fetched before this, and `from` applies only once the broker has said that there is no commit. */
  async start(assigned: readonly Partition[]): Promise<void> {
    const partitions = assigned.filter(isUntouched)
    // Commits are read by the topic's name, so only fresh metadata shows whose they are.
    const fresh =
      this.#parts.group?.member && partitions.length > 0 && this.#parts.processing.cluster.metadata.refresh()
    const [commits] = await Promise.all([this.#fetch(partitions), fresh])
    await Promise.all(partitions.map((partition) => this.#start(partition, commits.get(partition.key))))
  }

  async #start(partition: Partition, commit: CommittedOffset | undefined): Promise<void> {
    await this.#storing.get(partition)
    if (!isUntouched(partition)) return
    // The beginning is where anyone would start, so it is never committed for its own sake.
    const position = commit ?? partition.offsets.stored ?? (await this.#from(partition))
    if (!position || !isUntouched(partition)) return
    if (partition.topicId !== this.#topicIds.get(partition)) {
      // The topic has been created again, and what was found may be a position in the old one.
      partition.offsets.forgetCommit()
      this.store([partition])
      return this.start([partition])
    }
    if (commit) {
      const { offset, leaderEpoch, metadata } = commit
      const { done } = decodeCheckpoint(offset, metadata) ?? {}
      return partition.startAt({ offset, leaderEpoch }, done?.topicId === partition.cursor.topicId ? done.ranges : [])
    }
    partition.startAt(position, [], partition.offsets.stored !== undefined)
  }

  async #fetch(partitions: readonly Partition[]): Promise<Map<string, CommittedOffset>> {
    const stored = (await this.#parts.group?.offsets.fetch(partitions.map(topicPartition))) ?? []
    return new Map(stored.map((commit) => [partitionKey(commit), commit]))
  }

  async #from(partition: Partition): Promise<Position | undefined> {
    const { processing, finder, first } = this.#parts
    return (await first.startOf(partition)) ?? findPosition(processing, finder, partition, 'earliest')
  }

  async #storeStart(partition: Partition): Promise<void> {
    const { processing, group, commits } = this.#parts
    const topicId = this.#topicIds.get(partition)
    const position = await this.#from(partition)
    for (let attempt = 0; position && partition.version === 0; attempt++) {
      try {
        await commits?.commitStart(partition, position, topicId)
        return
      } catch (error) {
        if (partition.version !== 0 || !group || !(error instanceof OdradekError)) return
        if (!commits?.mayPass(error)) throw error
        await sleep(backoffMs(attempt), processing.cluster.signal)
      }
    }
  }

  /** A group that has run before has not chosen to pass these records, as a new one has. */
  async #warnOfHistory(unstarted: readonly Partition[], commits: readonly CommittedOffset[]): Promise<void> {
    const { processing, finder, first } = this.#parts
    const known = new Set(
      commits.flatMap(({ topic, offset, metadata }) => (decodeCheckpoint(offset, metadata) ? topic : [])),
    )
    const passed = await Promise.all(
      unstarted.map(async (partition) => {
        if (known.has(partition.topic)) return []
        const [start, earliest] = await Promise.all([first.startOf(partition), finder.find(partition, 'earliest')])
        return start && start.offset > (earliest ?? start.offset) ? quote(partition.key) : []
      }),
    )
    const keys = passed.flat()
    if (keys.length === 0) return
    const which = keys.length > 3 ? `${keys.slice(0, 3).join(', ')} and ${keys.length - 3} more` : keys.join(', ')
    const message = `The group has no commit for ${which}, so "from" applies there, and earlier records are not read`
    processing.reporter.warn(new OdradekError('STARTS_AT_LATEST', message))
  }
}

/** Not sought, started or given up since it was assigned. */
function isUntouched({ version, phase }: Partition): boolean {
  return version === 0 && phase === 'owned'
}
