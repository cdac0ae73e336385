import { Coordinator } from '../cluster/index.ts'
import { GroupOffsets, Member, type MemberListener } from '../group/index.ts'
import type { Processing } from '../processing/processing.ts'
import type { GroupMetadata } from '../producer/core/index.ts'
import { memberOptions } from './options.ts'
import type { AnyOptions, ConsumerEvents } from './types.ts'

export interface Group {
  readonly id: string
  readonly coordinator: Coordinator
  /** Undefined with the option `partitions`, which commits without joining. */
  readonly member: Member | undefined
  readonly offsets: GroupOffsets
}

type RebalanceListener = Pick<MemberListener, 'assign' | 'revoke' | 'fenced' | 'lose' | 'stable'>

/** Undefined without the option `groupId`. */
export function createGroup(
  { cluster, reporter, lifecycle }: Processing<ConsumerEvents>,
  options: AnyOptions,
  listener: RebalanceListener,
): Group | undefined {
  const { groupId: id, partitions } = options
  if (id === undefined) return undefined
  const coordinator = new Coordinator(cluster, id)
  const emit = (name: 'rebalancing' | 'heartbeat'): void => {
    const { memberId = '', generation = -1 } = member?.info ?? {}
    reporter.emit(name, { memberId, generation })
  }
  const member: Member | undefined = partitions
    ? undefined
    : new Member(cluster, coordinator, memberOptions(options, id), {
        ...listener,
        warn: (error) => reporter.warn(error),
        fatal: lifecycle.fail,
        rebalancing: () => emit('rebalancing'),
        heartbeat: () => emit('heartbeat'),
      })
  lifecycle.on('stop', () => member?.freeze())
  return { id, coordinator, member, offsets: new GroupOffsets(cluster, coordinator, id, member) }
}

export function groupMetadataOf({ id: groupId, member }: Group): GroupMetadata {
  const { memberId = '', generation: generationId = -1 } = member?.info ?? {}
  return { groupId, generationId, memberId, groupInstanceId: member?.options.instanceId ?? null }
}
