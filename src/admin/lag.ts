import { checkedElsewhere, fields, oneOf, text } from '../client/checks.ts'
import { createClient, withinTimeout } from '../client/client.ts'
import { type ClientOptions, clientChecks } from '../client/options.ts'
import { partitionsOf, topicRefusal } from '../client/topics.ts'
import { type Cluster, Coordinator } from '../cluster/index.ts'
import { invalidOption, OdradekError, quote } from '../errors.ts'
import { lagOf, OffsetFinder, type PartitionLag } from '../fetch/index.ts'
import { describeGroup, GroupOffsets } from '../group/index.ts'
import { comparePartitions, partitionKey } from '../partitions.ts'
import { hints } from '../processing/options.ts'
import { selectTopics } from '../processing/topics.ts'
import { KafkaCode } from '../protocol/index.ts'

export interface GroupPartitionLag extends PartitionLag {
  owner: { memberId: string; instanceId: string | null; clientId: string; clientHost: string } | null
}

export interface GroupLagOptions extends ClientOptions {
  groupId: string
  /** Counted even if the group has never read them, as when it is scaled up from no members. */
  topics?: string | readonly string[]
  isolation?: 'read_committed' | 'read_uncommitted'
}

const checkGroupLag = fields(
  { ...clientChecks, groupId: text, topics: checkedElsewhere, isolation: oneOf('read_committed', 'read_uncommitted') },
  hints,
)

/** A group's lag in every partition of the topics that it has commits or members for. It does not join the group. */
export async function groupLag(options: GroupLagOptions): Promise<GroupPartitionLag[]> {
  checkGroupLag(options, '')
  text(options.groupId, 'groupId')
  const { names, patterns } = selectTopics(options.topics ?? [])
  if (patterns.length > 0) throw invalidOption('topics', 'must be names here, not patterns')
  const { cluster, lifecycle } = createClient({}, options, [])
  try {
    options.signal?.throwIfAborted()
    await cluster.connect()
    return await withinTimeout(cluster, 'groupLag()', readGroupLag(cluster, options, names))
  } catch (error) {
    options.signal?.throwIfAborted()
    throw lifecycle.error ?? error
  } finally {
    await lifecycle.close()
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
