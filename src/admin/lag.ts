import { Alarm, deferred } from '../async.ts'
import { checkedElsewhere, fields, oneOf, text } from '../client/checks.ts'
import { createCluster } from '../client/connect.ts'
import { Reporter } from '../client/reporter.ts'
import { type Cluster, type ClusterOptions, Coordinator } from '../cluster/index.ts'
import { partitionsOf } from '../consumer/coverage.ts'
import { clusterChecks, hints } from '../consumer/options.ts'
import type { Logger } from '../consumer/types.ts'
import { invalidOption, OdradekError, quote } from '../errors.ts'
import { OffsetFinder } from '../fetch/index.ts'
import { describeGroup, GroupOffsets } from '../group/index.ts'
import { comparePartitions, partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import { topicRefusal } from '../processing/subscription.ts'
import { selectTopics } from '../processing/topics.ts'
import { KafkaCode } from '../protocol/index.ts'

/** Offsets are numbers here, so that a report survives `JSON.stringify`. They are exact up to 2^53. */
export interface PartitionLag extends TopicPartition {
  /** Null if the group has no commit. */
  committed: number | null
  /** The last stable offset under read_committed, else the high watermark. */
  end: number
  /** Offsets still to be done. Deleted records do not count, transaction markers do. */
  lag: number
}

export interface GroupPartitionLag extends PartitionLag {
  owner: { memberId: string; instanceId: string | null; clientId: string; clientHost: string } | null
}

export interface GroupLagOptions extends ClusterOptions {
  groupId: string
  /** Counted even if the group has never read them, as when it is scaled up from no members. */
  topics?: string | readonly string[]
  isolation?: 'read_committed' | 'read_uncommitted'
  logger?: Logger
  signal?: AbortSignal
}

/** Undefined if the partition does not exist. With no position, all of it counts. */
export async function lagOf(
  finder: OffsetFinder,
  tp: TopicPartition,
  committed: bigint | undefined,
  done = committed,
): Promise<PartitionLag | undefined> {
  const [start, end] = await Promise.all([finder.find(tp, 'earliest'), finder.find(tp, 'latest')])
  if (start === undefined || end === undefined) return undefined
  const lag = Math.max(0, Number(end - (done !== undefined && done > start ? done : start)))
  return { ...topicPartition(tp), committed: committed === undefined ? null : Number(committed), end: Number(end), lag }
}

/** Lookups are retried without end, but whoever asks for a figure needs an answer or an error. */
export async function withinTimeout<T>(cluster: Cluster, what: string, work: Promise<T>): Promise<T> {
  const timeout = deferred<never>()
  const alarm = new Alarm(() => {
    const message = `${what} got no answer in ${cluster.requestTimeoutMs} ms: a coordinator or a partition's leader is down`
    timeout.reject(new OdradekError('REQUEST_TIMED_OUT', message, { retriable: true }))
  })
  alarm.by(performance.now() + cluster.requestTimeoutMs)
  return Promise.race([work, timeout.promise]).finally(() => alarm.clear())
}

const checkGroupLag = fields(
  { ...clusterChecks, groupId: text, topics: checkedElsewhere, isolation: oneOf('read_committed', 'read_uncommitted') },
  hints,
)

/** A group's lag in every partition of the topics that it has commits or members for. It does not join the group. */
export async function groupLag(options: GroupLagOptions): Promise<GroupPartitionLag[]> {
  checkGroupLag(options, '')
  text(options.groupId, 'groupId')
  const { names, patterns } = selectTopics(options.topics ?? [])
  if (patterns.length > 0) throw invalidOption('topics', 'must be names here, not patterns')
  const failed = deferred<never>()
  const cluster = createCluster(options, new Reporter({}, [], options.logger), failed.reject)
  const close = (): void => cluster.close()
  options.signal?.addEventListener('abort', close)
  try {
    options.signal?.throwIfAborted()
    await cluster.connect()
    return await withinTimeout(
      cluster,
      'groupLag()',
      Promise.race([readGroupLag(cluster, options, names), failed.promise]),
    )
  } catch (error) {
    options.signal?.throwIfAborted()
    throw error
  } finally {
    options.signal?.removeEventListener('abort', close)
    close()
  }
}

async function readGroupLag(
  cluster: Cluster,
  { groupId, isolation }: GroupLagOptions,
  named: string[],
): Promise<GroupPartitionLag[]> {
  const coordinator = new Coordinator(cluster, groupId)
  const { members } = await describeGroup(coordinator, groupId, cluster.signal)
  const stored = await new GroupOffsets(cluster, coordinator, groupId).fetch()
  const commits = new Map(stored.map((commit) => [partitionKey(commit), commit.offset]))
  const owners = new Map<string, GroupPartitionLag['owner']>()
  const topics = new Set([...named, ...stored.map(({ topic }) => topic)])
  for (const { memberId, instanceId, clientId, clientHost, assignment, topics: subscribed } of members) {
    for (const tp of assignment) owners.set(partitionKey(tp), { memberId, instanceId, clientId, clientHost })
    for (const topic of [...subscribed, ...assignment.map((tp) => tp.topic)]) topics.add(topic)
  }
  cluster.metadata.watch(cluster, [...topics])
  await cluster.metadata.refresh()
  for (const topic of topics) {
    const error = topicRefusal(cluster, topic)
    if (error) throw error
    if (cluster.metadata.topic(topic)?.errorCode === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION && named.includes(topic)) {
      throw new OdradekError('TOPIC_NOT_FOUND', `Topic ${quote(topic)} does not exist. Check "topics"`, { topic })
    }
  }
  const finder = new OffsetFinder(cluster, isolation !== 'read_uncommitted')
  const lags = await Promise.all(
    partitionsOf(cluster, topics).map((tp) => lagOf(finder, tp, commits.get(partitionKey(tp)))),
  )
  return lags
    .flatMap((lag) => (lag ? [{ ...lag, owner: owners.get(partitionKey(lag)) ?? null }] : []))
    .sort(comparePartitions)
}
