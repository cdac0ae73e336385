// The two protocols that run on the heartbeat machine differ only in what is here.
import type { Coordinator } from '../cluster/index.ts'
import { ConsumerGroupHeartbeat, type ResponseOf, ShareGroupHeartbeat } from '../protocol/index.ts'
import type { GroupHeartbeatRequest, MemberOptions } from './types.ts'

/** Both protocols answer in this shape. */
type HeartbeatResponse = ResponseOf<typeof ConsumerGroupHeartbeat>

export const LEAVE_EPOCH = -1
/** A static member's leave, which keeps its partitions for its next incarnation. */
const STEP_OUT_EPOCH = -2

export interface Dialect {
  /** Whether the broker waits to hear that partitions were given up. */
  reportsOwnership: boolean
  /** What to tell someone whose broker lacks the protocol. */
  unsupported: string
  closingEpoch(options: MemberOptions): number
  /** `current` gives the request, and is called just before the write. */
  send(
    coordinator: Coordinator,
    options: MemberOptions,
    current: () => GroupHeartbeatRequest,
    timeoutMs: number,
  ): Promise<HeartbeatResponse>
}

function commonFields({ groupId, rack }: MemberOptions, { memberId, generation, full, topics }: GroupHeartbeatRequest) {
  return {
    groupId,
    memberId,
    memberEpoch: generation,
    rackId: (full && rack) || null,
    subscribedTopicNames: topics && [...topics],
  }
}

export const dialects: Record<'consumer' | 'share', Dialect> = {
  consumer: {
    reportsOwnership: true,
    unsupported:
      "The broker does not run the consumer group protocol (KIP-848). Use groupProtocol: 'classic', or Kafka 4.0 or later with the feature group.version=1",
    closingEpoch: ({ instanceId }) => (instanceId === undefined ? LEAVE_EPOCH : STEP_OUT_EPOCH),
    send(coordinator, options, current, timeoutMs) {
      const body = (request: GroupHeartbeatRequest) => ({
        ...commonFields(options, request),
        instanceId: options.instanceId ?? null,
        rebalanceTimeoutMs: request.full ? options.rebalanceTimeoutMs : -1,
        serverAssignor: (request.full && options.serverAssignor) || null,
        topicPartitions: request.owned,
      })
      return coordinator.send(ConsumerGroupHeartbeat, () => body(current()), { timeoutMs })
    },
  },
  share: {
    reportsOwnership: false,
    unsupported:
      'The broker does not run share groups (KIP-932). They need Kafka 4.2 or later, or 4.1 with the feature share.version=1',
    closingEpoch: () => LEAVE_EPOCH,
    send(coordinator, options, current, timeoutMs) {
      return coordinator.send(ShareGroupHeartbeat, () => commonFields(options, current()), { timeoutMs })
    },
  },
}
