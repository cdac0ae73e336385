import { backoffMs, sleep } from '../async.ts'
import type { Cluster, Coordinator } from '../cluster/index.ts'
import { OdradekError } from '../errors.ts'
import type { OffsetFinder, OffsetSpec, Position } from '../fetch/index.ts'
import { describeGroup, type GroupOffsets, type Member } from '../group/index.ts'
import { partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import type { Commits } from './commits.ts'
import type { Partition } from './partition.ts'
import type { SeekTarget } from './types.ts'

export interface StartsHost {
  readonly cluster: Cluster
  readonly finder: OffsetFinder
  readonly offsets: GroupOffsets | undefined
  readonly commits: Commits | undefined
  readonly coordinator: Coordinator | undefined
  readonly member: Member | undefined
  fail(error: unknown): void
  /** A partition has got its position. */
  progressed(partition: Partition): void
}

/** Gives partitions their positions: the group's commit, else `from`, or what `seek` asks for. */
export class Starts {
  /** Where a topic starts when nothing is committed. An adapter may replace it before connecting. */
  fromOf: (topic: string) => OffsetSpec
  readonly #host: StartsHost
  /** Where `from` lay when each topic was subscribed to. A partition that is not here came later, so all of it is new. */
  readonly #atSubscription = new Map<string, { topicId: string; offsets: Map<number, Promise<bigint | undefined>> }>()

  constructor(host: StartsHost, from: OffsetSpec) {
    this.#host = host
    this.fromOf = () => from
  }

  /** Notes where `from` lies in partitions that have just been subscribed to. Resolves when all are known. */
  async subscribed(partitions: readonly TopicPartition[]): Promise<void> {
    const { cluster, finder } = this.#host
    const later = partitions.filter(({ topic }) => this.fromOf(topic) !== 'earliest')
    const lastStarted = this.#lastStartedByOthers(later)
    const found = later.map((tp) => {
      const topicId = cluster.metadata.topic(tp.topic)?.id ?? ''
      const known = this.#atSubscription.get(tp.topic) ?? { topicId, offsets: new Map() }
      const offset = Promise.all([finder.find(tp, this.fromOf(tp.topic)), lastStarted]).then(([at, last]) => {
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

  seek(partition: Partition, target: SeekTarget): void {
    partition.restart(undefined)
    if (typeof target === 'bigint') return this.#place(partition, { offset: target, leaderEpoch: -1 })
    const { stamp } = partition.progress
    partition.seeking = this.#find(partition, target, stamp).then((offset) => {
      if (offset !== undefined && partition.progress.stamp === stamp)
        this.#place(partition, { offset, leaderEpoch: -1 })
    }, this.#host.fail)
  }

  /** Nothing is fetched before this, and `from` applies only once the broker has said that there is no commit. */
  async start(assigned: readonly Partition[]): Promise<void> {
    const partitions = assigned.filter(isUntouched)
    const stored = (await this.#host.offsets?.fetch(partitions.map(topicPartition))) ?? []
    const commits = new Map(stored.map((commit) => [partitionKey(commit), commit]))
    const starting: Promise<void>[] = []
    for (const partition of partitions.filter(isUntouched)) {
      const commit = commits.get(partition.key)
      if (!commit) starting.push(this.#startWithoutCommit(partition))
      else {
        this.#place(partition, { offset: commit.offset, leaderEpoch: commit.leaderEpoch }, performance.now())
      }
    }
    await Promise.all(starting)
  }

  /**
   * The highest partition of each topic that a running group has a commit for. Those above it were added after the
   * group subscribed, though before this member did, and its members have yet to notice them.
   */
  async #lastStartedByOthers(partitions: readonly TopicPartition[]): Promise<Map<string, number>> {
    const { cluster, coordinator, member, offsets } = this.#host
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
    const { cluster, commits } = this.#host
    const known = this.#atSubscription.get(partition.topic)
    const sameTopic = known?.topicId === cluster.metadata.topic(partition.topic)?.id
    const noted = sameTopic ? await known?.offsets.get(partition.partition) : undefined
    const offset = noted ?? (await this.#find(partition, 'earliest', 0))
    if (offset === undefined || !isUntouched(partition)) return
    const position = { offset, leaderEpoch: -1 }
    // The next owner would resolve 'latest' or a time anew, and pass over whatever came in between.
    const stores = commits !== undefined && this.fromOf(partition.topic) !== 'earliest'
    if (stores) await this.#commitStart(partition, position, commits)
    if (!isUntouched(partition)) return
    // Nobody needs to be told that the beginning is where to start, so it is never committed for its own sake.
    this.#place(partition, position, stores ? performance.now() : Infinity)
  }

  async #commitStart(partition: Partition, position: Position, commits: Commits): Promise<void> {
    for (let attempt = 0; isUntouched(partition); attempt++) {
      try {
        await commits.start(partition, position)
        return
      } catch (error) {
        if (!isUntouched(partition)) return
        if (!this.#host.member || !(error instanceof OdradekError) || error.code !== 'COMMIT_FAILED') throw error
        await sleep(backoffMs(attempt), this.#host.cluster.signal)
      }
    }
  }

  /** Waits for a partition that does not exist yet. Undefined once the answer is no longer wanted. */
  async #find(partition: Partition, landmark: OffsetSpec, stamp: number): Promise<bigint | undefined> {
    const { cluster, finder } = this.#host
    for (let attempt = 0; partition.progress.stamp === stamp; attempt++) {
      const offset = await finder.find(partition, attempt === 0 ? landmark : 'earliest')
      if (offset !== undefined) return offset
      await sleep(backoffMs(attempt), cluster.signal)
      cluster.metadata.requestRefresh()
    }
    return undefined
  }

  /** `storedAt` is given for a start, which needs no further commit, and not for a seek. */
  #place(partition: Partition, position: Position, storedAt?: number): void {
    const { cursor, progress } = partition
    partition.restart(position)
    if (storedAt === undefined) cursor.seekTo(position)
    if (storedAt !== undefined) partition.committed = { offset: position.offset, stamp: progress.stamp, storedAt }
    // A commit past the end may be left from another log, and no fetch would find that out.
    if (storedAt !== undefined && position.offset > (cursor.endOffset ?? position.offset)) partition.checkRange()
    this.#host.progressed(partition)
  }
}

/** Not sought, started or given up since it was assigned. */
function isUntouched({ progress, phase }: Partition): boolean {
  return progress.stamp === 0 && phase === 'owned'
}
