import type { Admin, LogOffset } from '../../admin/index.ts'
import type { OdradekError } from '../../errors.ts'
import { byTopic, partitionKey, type TopicPartition } from '../../partitions.ts'
import { refuse, toGroupId, toList, toPartition, toPlace, toTopic } from '../arguments.ts'
import { KafkaJSDeleteTopicRecordsError, KafkaJSNonRetriableError } from '../errors.ts'
import type { Link } from '../link.ts'
import { refusalsOf } from './each.ts'
import type { OffsetAdmin, SeekEntry } from './types.ts'

type Place = TopicPartition & { offset: ReturnType<typeof toPlace> }

export function offsetAdmin(link: Link<Admin>): OffsetAdmin {
  return {
    async fetchTopicOffsets(given) {
      const topic = toTopic(given)
      return link.use(async (admin) => {
        const lows = await admin.listOffsets(topic, 'earliest')
        const highs = await admin.listOffsets(lows, 'latest')
        return highs.map(toEntry).map((high, index) => ({ ...high, high: high.offset, low: `${lows[index]?.offset}` }))
      })
    },

    async fetchTopicOffsetsByTimestamp(given, timestamp) {
      const topic = toTopic(given)
      const time = toPlace(timestamp == null ? -1 : Math.ceil(Number(timestamp)))
      const at = typeof time === 'bigint' ? new Date(Number(time)) : time
      return (await link.use((admin) => admin.listOffsets(topic, at))).map(toEntry)
    },

    async deleteTopicRecords({ topic, partitions }) {
      const places = toPlaces(topic, partitions)
      const refusals = await link.use((admin) => {
        return refusalsOf(places, async (place) => admin.deleteRecords(await resolve(admin, [place])))
      })
      if (refusals.length === 0) return
      const failed = refusals.map(({ item, error }) => {
        return { partition: item.partition, offset: (partitions[places.indexOf(item)] as SeekEntry).offset, error }
      })
      const cause = new KafkaJSDeleteTopicRecordsError({ topic, partitions: failed })
      throw new KafkaJSNonRetriableError(cause, { cause })
    },

    async fetchOffsets({ groupId, topics: given, resolveOffsets }) {
      toGroupId(groupId)
      const topics = toList(given ?? [], 'topics').map(toTopic)
      return link.use(async (admin) => {
        const commits = await admin.committed(groupId)
        const stored = new Map(commits.map((commit) => [partitionKey(commit), commit]))
        const described = topics.length > 0 ? await admin.describeTopics([...new Set(topics)]) : undefined
        const all: TopicPartition[] =
          described?.flatMap(({ topic, partitions }) => partitions.map(({ partition }) => ({ topic, partition }))) ??
          commits
        const missing = resolveOffsets ? all.filter((each) => !stored.has(partitionKey(each))) : []
        for (const { offset, ...each } of missing.length > 0 ? await admin.listOffsets(missing, 'latest') : []) {
          stored.set(partitionKey(each), { ...each, nextOffset: offset })
        }
        return byTopic(all, (topic, list) => ({
          topic,
          partitions: list.map((each) => {
            const { nextOffset = -1n, metadata } = stored.get(partitionKey(each)) ?? {}
            return { partition: each.partition, offset: nextOffset.toString(), metadata: metadata || null }
          }),
        }))
      })
    },

    async setOffsets({ groupId, topic, partitions }) {
      toGroupId(groupId)
      const places = toPlaces(topic, partitions)
      await link.use(async (admin) => commit(admin, groupId, await resolve(admin, places)))
    },

    async resetOffsets({ groupId, topic, earliest }) {
      toGroupId(groupId)
      toTopic(topic)
      const at = earliest ? 'earliest' : 'latest'
      await link.use(async (admin) => commit(admin, groupId, await admin.listOffsets(topic, at)))
    },
  }
}

function toEntry({ partition, offset }: LogOffset): SeekEntry {
  return { partition, offset: offset.toString() }
}

function toPlaces(topic: string, entries: SeekEntry[]): Place[] {
  toTopic(topic)
  if (!Array.isArray(entries) || entries.length === 0) refuse('Invalid partitions')
  return entries.map(({ partition, offset }) => ({ ...toPartition({ topic, partition }), offset: toPlace(offset) }))
}

/** kafkajs commits -1 and -2 as they are, which consumers take for no commit at all. Here they become real offsets. */
async function resolve(admin: Admin, places: readonly Place[]): Promise<LogOffset[]> {
  const found = (['earliest', 'latest'] as const).map(async (at) => {
    const asked = places.filter(({ offset }) => offset === at)
    return asked.length > 0 ? admin.listOffsets(asked, at) : []
  })
  const exact = places.filter((place): place is LogOffset => typeof place.offset === 'bigint')
  return exact.concat(...(await Promise.all(found)))
}

async function commit(admin: Admin, groupId: string, offsets: readonly LogOffset[]): Promise<void> {
  const commits = offsets.map(({ topic, partition, offset }) => ({ topic, partition, nextOffset: offset }))
  await admin.commitOffsets(groupId, commits).catch((cause: OdradekError) => {
    if (cause.code !== 'GROUP_NOT_EMPTY') throw cause
    throw new KafkaJSNonRetriableError(`The consumer group must have no running instances. ${cause.message}`, { cause })
  })
}
