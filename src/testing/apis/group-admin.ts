import { DeleteGroups, KafkaCode, ListGroups } from '../../protocol/index.ts'
import { coordinated, service } from './service.ts'

function passes(filter: string[], value: string): boolean {
  return filter.length === 0 || filter.some((each) => each.toLowerCase() === value.toLowerCase())
}

export const listGroups = service(ListGroups, ({ statesFilter, typesFilter }, { cluster, broker, fault }) => {
  const groups = (fault ? [] : cluster.groups)
    .filter(({ coordinator }) => coordinator === broker.nodeId)
    .map(({ id, membership }) => ({
      groupId: id,
      protocolType: membership?.protocolType ?? '',
      groupState: membership?.state ?? 'Empty',
      groupType: membership?.protocol ?? 'classic',
    }))
    .filter(({ groupState, groupType }) => passes(statesFilter, groupState) && passes(typesFilter, groupType))
  return { errorCode: fault, groups }
})

export const deleteGroups = service(DeleteGroups, ({ groupsNames }, context) => ({
  results: groupsNames.map((groupId) => {
    const group = coordinated(context, groupId)
    if (typeof group === 'number') return { groupId, errorCode: group }
    if (!group.exists) return { groupId, errorCode: KafkaCode.GROUP_ID_NOT_FOUND }
    if (group.membership?.empty === false) return { groupId, errorCode: KafkaCode.NON_EMPTY_GROUP }
    group.delete()
    return { groupId, errorCode: KafkaCode.NONE }
  }),
}))
