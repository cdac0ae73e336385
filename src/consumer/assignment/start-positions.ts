import { backoffMs, sleep } from '../../async.ts'
import type { Client } from '../../client/client.ts'
import { OdradekError } from '../../errors.ts'
import type { OffsetFinder, OffsetSpec, Position } from '../../fetch/index.ts'
import { describeGroup } from '../../group/index.ts'
import { partitionKey, type TopicPartition, topicPartition } from '../../partitions.ts'
import type { Commits } from '../commits.ts'
import type { Group } from '../group.ts'
import type { Partition } from '../partition/partition.ts'
import { findOffset } from './seek.ts'

interface Parts {
  processing: Client
  finder: OffsetFinder
  group: Group | undefined
  commits: Commits | undefined
}

/** Gives new partitions their positions: the group's commit, or else the option `from`. */
export class StartPositions {
  readonly #parts: Parts
  #fromOf: (topic: string) => OffsetSpec
  /** Where `from` lay when each topic was subscribed to. A partition that is not here came later, so all of it is new. */
  readonly #atSubscription = new Map<string, { topicId: string; offsets: Map<number, Promise<bigint | undefined>> }>()

  constructor(parts: Parts, from: OffsetSpec = 'earliest') {
    this.#parts = parts
    this.#fromOf = () => from
  }

  /** Replaces `from`, before connecting. */
  setFromByTopic(fromOf: (topic: string) => OffsetSpec): void {
    this.#fromOf = fromOf
  }

  /** Notes where `from` lies in partitions that have just been subscribed to. Resolves when all are known. */
  async subscribed(partitions: readonly TopicPartition[]): Promise<void> {
    const { processing, finder } = this.#parts
    const later = partitions.filter(({ topic }) => this.#fromOf(topic) !== 'earliest')
    const lastStarted = this.#lastStartedByOthers(later)
    const found = later.map((tp) => {
      const topicId = processing.cluster.metadata.topic(tp.topic)?.id ?? ''
      const known = this.#atSubscription.get(tp.topic) ?? { topicId, offsets: new Map() }
      const offset = Promise.all([finder.find(tp, this.#fromOf(tp.topic)), lastStarted]).then(([at, last]) => {
        return tp.partition > (last.get(tp.topic) ?? Infinity) ? undefined : at
      })
      this.#atSubscription.set(tp.topic, known)
      known.offsets.set(tp.partition, offset)
      return offset
    })
    await Promise.all(found)
  }

  /** Forgets topics that are gone or no longer read. */
  keepOnly(topics: ReadonlySet<string>): void {
    for (const topic of this.#atSubscription.keys()) if (!topics.has(topic)) this.#atSubscription.delete(topic)
  }

  /** Nothing is fetched before this, and `from` applies only once the broker has said that there is no commit. */
  async start(assigned: readonly Partition[]): Promise<void> {
    const partitions = assigned.filter(isUntouched)
    const stored = (await this.#parts.group?.offsets.fetch(partitions.map(topicPartition))) ?? []
    const commits = new Map(stored.map((commit) => [partitionKey(commit), commit]))
    const starting: Promise<void>[] = []
    for (const partition of partitions.filter(isUntouched)) {
      const commit = commits.get(partition.key)
      if (!commit) starting.push(this.#startWithoutCommit(partition))
      else partition.startAt({ offset: commit.offset, leaderEpoch: commit.leaderEpoch }, performance.now())
    }
    await Promise.all(starting)
  }

  /**
   * The highest partition of each topic that a running group has a commit for. Those above it were added after the
   * group subscribed, though before this member did, and its members have yet to notice them.
   */
  async #lastStartedByOthers(partitions: readonly TopicPartition[]): Promise<Map<string, number>> {
    const { cluster } = this.#parts.processing
    const { coordinator, member, offsets } = this.#parts.group ?? {}
    const last = new Map<string, number>()
    if (!coordinator || !member || !offsets || partitions.length === 0) return last
    const [{ members }, stored] = await Promise.all([
      describeGroup(coordinator, member.options.groupId, cluster.signal).catch((error: unknown) => {
        if (error instanceof OdradekError && error.code === 'UNSUPPORTED_VERSION') return { members: [] }
        throw error
      }),
      offsets.fetch(partitions),
    ])
    if (members.every(({ memberId }) => memberId === member.info.memberId)) return last
    for (const { topic, partition } of stored) last.set(topic, Math.max(partition, last.get(topic) ?? 0))
    return last
  }

  async #startWithoutCommit(partition: Partition): Promise<void> {
    const { processing, finder, commits } = this.#parts
    const known = this.#atSubscription.get(partition.topic)
    const sameTopic = known?.topicId === processing.cluster.metadata.topic(partition.topic)?.id
    const noted = sameTopic ? await known?.offsets.get(partition.partition) : undefined
    const offset = noted ?? (await findOffset(processing, finder, partition, 'earliest'))
    if (offset === undefined || !isUntouched(partition)) return
    const position = { offset, leaderEpoch: -1 }
    // The next owner would resolve 'latest' or a time anew, and pass over whatever came in between.
    const stores = commits !== undefined && this.#fromOf(partition.topic) !== 'earliest'
    if (stores) await this.#commitStart(partition, position, commits)
    if (!isUntouched(partition)) return
    // Nobody needs to be told that the beginning is where to start, so it is never committed for its own sake.
    partition.startAt(position, stores ? performance.now() : Infinity)
  }

  async #commitStart(partition: Partition, position: Position, commits: Commits): Promise<void> {
    for (let attempt = 0; isUntouched(partition); attempt++) {
      try {
        await commits.commitStart(partition, position)
        return
      } catch (error) {
        if (!isUntouched(partition)) return
        if (!this.#parts.group?.member || !(error instanceof OdradekError) || error.code !== 'COMMIT_FAILED')
          throw error
        await sleep(backoffMs(attempt), this.#parts.processing.cluster.signal)
      }
    }
  }
}

/** Not sought, started or given up since it was assigned. */
function isUntouched({ version, phase }: Partition): boolean {
  return version === 0 && phase === 'owned'
}
