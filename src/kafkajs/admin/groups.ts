import type { Admin, GroupDescription as NativeDescription } from '../../admin/index.ts'
import type { OdradekError } from '../../errors.ts'
import { toGroupId, toList } from '../arguments.ts'
import { KafkaJSDeleteGroupsError } from '../errors.ts'
import type { Link } from '../link.ts'
import type { ConsumerGroupState, GroupDescription } from '../types.ts'
import { refusalsOf } from './each.ts'
import type { GroupAdmin } from './types.ts'

type Described = Pick<NativeDescription, 'state' | 'protocolType' | 'assignor' | 'members'>

const NO_GROUP: Described = { state: 'Dead', protocolType: '', assignor: '', members: [] }

export function groupAdmin(link: Link<Admin>): GroupAdmin {
  return {
    async listGroups() {
      const groups = await link.use((admin) => admin.listGroups())
      return { groups: groups.map(({ groupId, protocolType }) => ({ groupId, protocolType })) }
    },

    async describeGroups(given) {
      const groupIds = toList(given, 'groupIds').map(toGroupId)
      return { groups: await link.use((admin) => Promise.all(groupIds.map((id) => describeGroup(admin, id)))) }
    },

    async deleteGroups(given) {
      const groupIds = [...new Set(toList(given, 'groupIds').map(toGroupId))]
      const refusals = await link.use((admin) => refusalsOf(groupIds, (groupId) => admin.deleteGroup(groupId)))
      if (refusals.length === 0) return groupIds.map((groupId) => ({ groupId, errorCode: 0 }))
      const groups = refusals.map(({ item: groupId, error }) => ({ groupId, errorCode: error.code, error }))
      const reasons = groups.map(({ error }) => error.message).join('; ')
      throw new KafkaJSDeleteGroupsError(`Error in DeleteGroups: ${reasons}`, groups)
    },
  }
}

export async function describeGroup(admin: Admin, groupId: string): Promise<GroupDescription> {
  const described = await admin.describeGroup(groupId).catch((error: OdradekError) => {
    if (error.code !== 'GROUP_NOT_FOUND') throw error
    return undefined
  })
  return toGroupDescription(groupId, described)
}

export function toGroupDescription(groupId: string, described: Described = NO_GROUP): GroupDescription {
  const { state, protocolType, assignor, members } = described
  return {
    errorCode: 0,
    groupId,
    state: state as ConsumerGroupState,
    protocolType,
    protocol: assignor,
    members: members.map(({ memberId, clientId, clientHost, rawMetadata, rawAssignment }) => {
      return { memberId, clientId, clientHost, memberMetadata: rawMetadata, memberAssignment: rawAssignment }
    }),
  }
}
