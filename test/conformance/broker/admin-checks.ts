import { CreatePartitions, DeleteGroups, DeleteRecords, ListGroups } from '../../../src/protocol.ts'
import { same } from '../report.ts'
import { type Check, type Context, eventually, expectCode, only, settled } from './check.ts'
import { Group, NOBODY } from './group.ts'
import {
  awaitTopic,
  deleteTopic,
  describeTopic,
  END,
  FIXED,
  fillTopic,
  listOffset,
  requestTopic,
  type Topic,
} from './topic.ts'

const timeoutMs = 20_000

/** For checks that change a topic, since the shared one must stay as it is. */
async function withOwnTopic({ client, name }: Context, check: (topic: Topic) => Promise<void>): Promise<void> {
  expectCode((await requestTopic(client, name)).errorCode)
  try {
    await check(await awaitTopic(client, name))
  } finally {
    await deleteTopic(client, name)
  }
}

export const adminChecks: Check[] = [
  {
    api: CreatePartitions,
    behaviour: 'grows a topic, and refuses to shrink it',
    run: (context) =>
      withOwnTopic(context, async ({ name }) => {
        const { client, version } = context
        const resize = async (count: number) => {
          const request = { topics: [{ name, count, assignments: null }], timeoutMs }
          return only((await client.send(client.controllerId, CreatePartitions, request, version)).results, 'results')
        }
        expectCode((await resize(1)).errorCode, 'INVALID_PARTITIONS')
        expectCode((await resize(3)).errorCode)
        const count = async () => (await describeTopic(client, name)).partitions.length
        same('the number of partitions', await eventually(count, (seen) => seen === 3), 3)
      }),
  },
  {
    api: DeleteRecords,
    behaviour: "moves the log's start, but not past its end",
    run: (context) =>
      withOwnTopic(context, async (topic) => {
        const { client, version } = context
        const deleteBefore = async (offset: bigint) => {
          const request = { topics: [{ name: topic.name, partitions: [{ partitionIndex: FIXED, offset }] }], timeoutMs }
          const { topics } = await client.send(topic.partitions[FIXED]!.leaderId, DeleteRecords, request, version)
          return only(only(topics, 'topics').partitions, 'partitions')
        }
        await fillTopic(client, topic)
        expectCode((await deleteBefore(END + 1n)).errorCode, 'OFFSET_OUT_OF_RANGE')
        same('lowWatermark', (await deleteBefore(2n)).lowWatermark, 2n)
        same('the earliest offset', (await listOffset(client, topic, FIXED, -2n)).offset, 2n)
      }),
  },
  {
    api: ListGroups,
    behaviour: 'lists a group that has only commits',
    async run(context) {
      const { client, version, name } = context
      const group = await Group.find(context)
      expectCode(await group.commit(NOBODY, 1n))
      const { errorCode, groups } = await settled(() => client.send(group.nodeId, ListGroups, {}, version))
      expectCode(errorCode)
      const listed = groups.filter(({ groupId }) => groupId === name)
      const { groupState, groupType } = only(listed, 'entries for the group')
      same('the state', groupState, version >= 4 ? 'Empty' : '')
      same('the type', groupType.toLowerCase(), version >= 5 ? 'classic' : '')
    },
  },
  {
    api: DeleteGroups,
    behaviour: 'deletes a group and its commits, once it is empty',
    async run(context) {
      const { client, version, name } = context
      const group = await Group.find(context)
      const remove = async () => {
        const { results } = await client.send(group.nodeId, DeleteGroups, { groupsNames: [name] }, version)
        return only(results, 'results').errorCode
      }
      const member = await group.settle()
      expectCode(await group.commit(member, 1n))
      expectCode(await remove(), 'NON_EMPTY_GROUP')
      expectCode(await group.leave(member))
      expectCode(await remove())
      same('the commits', (await group.committed([FIXED])).offsets, [-1n])
      expectCode(await remove(), 'GROUP_ID_NOT_FOUND')
    },
  },
]
