import {
  DescribeGroups,
  FindCoordinator,
  Heartbeat,
  JoinGroup,
  LeaveGroup,
  OffsetCommit,
  OffsetFetch,
  SyncGroup,
} from '../../../src/protocol.ts'
import { same } from '../report.ts'
import { type Check, ensure, eventually, expectCode, only } from './check.ts'
import { ASSIGNMENT, findCoordinator, Group, NOBODY } from './group.ts'
import { FIXED, SCRATCH } from './topic.ts'

function groupCheck(check: Omit<Check, 'run'> & { run(group: Group, version: number): Promise<void> }): Check {
  return { ...check, run: async (context) => check.run(await Group.find(context), context.version) }
}

export const classicChecks: Check[] = [
  {
    api: FindCoordinator,
    behaviour: 'names a broker that metadata lists',
    async run({ client, name, version }) {
      const { errorCode, nodeId, host, port } = await findCoordinator(client, name, version)
      expectCode(errorCode)
      same('the address', { host, port }, client.addressOf(nodeId))
    },
  },
  groupCheck({
    api: OffsetCommit,
    behaviour: 'stores an offset and its metadata for a group without members',
    async run(group, version) {
      expectCode(await group.commit(NOBODY, 3n, version))
      const { committedOffset, metadata } = only((await group.committed([FIXED])).partitions, 'partitions')
      same('the commit', { committedOffset, metadata }, { committedOffset: 3n, metadata: 'note' })
    },
  }),
  groupCheck({
    api: OffsetCommit,
    behaviour: 'accepts only current members once there are any',
    async run(group, version) {
      const member = await group.settle()
      expectCode(await group.commit(member, 1n, version))
      expectCode(
        await group.commit({ ...member, generationId: member.generationId + 1 }, 2n, version),
        'ILLEGAL_GENERATION',
      )
      expectCode(await group.commit({ ...member, memberId: 'stranger' }, 3n, version), 'UNKNOWN_MEMBER_ID')
      expectCode(await group.commit(NOBODY, 4n, version), 'UNKNOWN_MEMBER_ID')
      same('the offsets', (await group.committed([FIXED])).offsets, [1n])
    },
  }),
  groupCheck({
    api: OffsetFetch,
    behaviour: 'gives the committed offset, or -1',
    async run(group, version) {
      expectCode(await group.commit(NOBODY, 2n))
      same('the offsets', (await group.committed([FIXED, SCRATCH], version)).offsets, [2n, -1n])
    },
  }),
  groupCheck({
    api: OffsetFetch,
    behaviour: 'lists all commits of a group',
    since: 2,
    async run(group, version) {
      expectCode(await group.commit(NOBODY, 2n))
      same('the offsets', (await group.committed(null, version)).offsets, [2n])
    },
  }),
  groupCheck({
    api: JoinGroup,
    behaviour: 'makes a lone member the leader, and refuses one with no assignor in common',
    async run(group, version) {
      const { errorCode, leader, memberId, protocolName, members } = await group.join({}, version)
      expectCode(errorCode)
      same('the reply', { leader, protocolName }, { leader: memberId, protocolName: 'range' })
      same("the member's metadata", only(members, 'members').metadata, group.subscription)
      const protocols = [{ name: 'another', metadata: group.subscription }]
      expectCode((await group.join({ protocols }, version)).errorCode, 'INCONSISTENT_GROUP_PROTOCOL')
    },
  }),
  groupCheck({
    api: JoinGroup,
    behaviour: 'hands out a member id before the join',
    since: 4,
    async run(group, version) {
      const { errorCode, memberId } = await group.knock({}, version)
      expectCode(errorCode, 'MEMBER_ID_REQUIRED')
      ensure(memberId !== '', 'the member id is empty')
    },
  }),
  groupCheck({
    api: JoinGroup,
    behaviour: 'lets a static member replace and fence its predecessor',
    since: 5,
    async run(group, version) {
      const old = await group.settle('pod-0')
      const { errorCode, generationId } = await group.knock({ groupInstanceId: 'pod-0' }, version)
      expectCode(errorCode)
      same('the generation', generationId, old.generationId)
      expectCode(await group.heartbeat(old), 'FENCED_INSTANCE_ID')
    },
  }),
  groupCheck({
    api: SyncGroup,
    behaviour: "delivers the leader's assignment, in the current generation only",
    async run(group, version) {
      const { memberId, generationId } = await group.join()
      expectCode(
        (await group.sync({ memberId, generationId: generationId + 1 }, version)).errorCode,
        'ILLEGAL_GENERATION',
      )
      const { errorCode, assignment } = await group.sync({ memberId, generationId }, version)
      expectCode(errorCode)
      same('the assignment', assignment, ASSIGNMENT)
    },
  }),
  groupCheck({
    api: Heartbeat,
    behaviour: 'tells current members from stale and unknown ones',
    async run(group, version) {
      const member = await group.settle()
      expectCode(await group.heartbeat(member, version))
      expectCode(
        await group.heartbeat({ ...member, generationId: member.generationId + 1 }, version),
        'ILLEGAL_GENERATION',
      )
      expectCode(await group.heartbeat({ ...member, memberId: 'stranger' }, version), 'UNKNOWN_MEMBER_ID')
    },
  }),
  groupCheck({
    api: Heartbeat,
    behaviour: 'announces a rebalance, which ends with both members in the next generation',
    async run(group, version) {
      const first = await group.settle()
      // A waiting join blocks its connection, so the newcomer needs another.
      const newcomer = new Group(group.client.fork(), group.topic, group.groupId, group.nodeId)
      const rejoin = async () => {
        expectCode(
          await eventually(
            () => group.heartbeat(first, version),
            (code) => code !== 0,
          ),
          'REBALANCE_IN_PROGRESS',
        )
        return group.join({ memberId: first.memberId })
      }
      const replies = await Promise.all([rejoin(), newcomer.join()])
      const next = first.generationId + 1
      same(
        'the generations',
        replies.map(({ generationId }) => generationId),
        [next, next],
      )
      same('the members shown to the leader', replies.flatMap(({ members }) => members).length, 2)
    },
  }),
  groupCheck({
    api: LeaveGroup,
    behaviour: 'removes the member at once',
    async run(group, version) {
      const member = await group.settle()
      expectCode(await group.leave(member, version))
      expectCode(await group.heartbeat(member), 'UNKNOWN_MEMBER_ID')
    },
  }),
  groupCheck({
    api: DescribeGroups,
    behaviour: 'shows the assignor, members and assignments',
    async run(group, version) {
      const { memberId } = await group.settle()
      const { groups } = await group.client.send(group.nodeId, DescribeGroups, { groups: [group.groupId] }, version)
      const { errorCode, groupState, protocolType, protocolData, members } = only(groups, 'groups')
      expectCode(errorCode)
      same('the group', [groupState, protocolType, protocolData], ['Stable', 'consumer', 'range'])
      const member = only(members, 'members')
      same('the member', [member.memberId, member.memberAssignment], [memberId, ASSIGNMENT])
    },
  }),
]
