import type { ADMIN_EVENTS, EVENTS, PRODUCER_EVENTS } from './event-names.ts'
import type { Assignment, TopicOffsets, TopicPartition } from './types.ts'

export type ConsumerEvents = typeof EVENTS
export type ProducerEvents = typeof PRODUCER_EVENTS
export type AdminEvents = typeof ADMIN_EVENTS
export type RemoveInstrumentationEventListener<_Name = string> = () => void
export type IMemberAssignment = Assignment

export interface InstrumentationEvent<Payload> {
  id: string
  type: string
  timestamp: number
  payload: Payload
}

interface Membership {
  groupId: string
  memberId: string
}

interface Request {
  broker: string
  clientId: string
  correlationId: number
  apiKey: number
  apiName: string
  apiVersion: number
  createdAt: number
  sentAt: number
  pendingDuration: number
}

export interface IBatchProcessEvent extends TopicPartition {
  highWatermark: string
  offsetLag: string
  offsetLagLow: string
  batchSize: number
  firstOffset: string
  lastOffset: string
}

export type ConnectEvent = InstrumentationEvent<null>
export type DisconnectEvent = InstrumentationEvent<null>
export type ConsumerCrashEvent = InstrumentationEvent<{ error: Error; groupId: string; restart: boolean }>
export type ConsumerRebalancingEvent = InstrumentationEvent<Membership>
export type ConsumerHeartbeatEvent = InstrumentationEvent<Membership & { groupGenerationId: number }>
export type ConsumerCommitOffsetsEvent = InstrumentationEvent<
  ConsumerHeartbeatEvent['payload'] & { topics: TopicOffsets[] }
>
export type ConsumerGroupJoinEvent = InstrumentationEvent<
  Membership & {
    duration: number
    isLeader: boolean
    leaderId: string
    groupProtocol: string
    memberAssignment: IMemberAssignment
  }
>
export type ConsumerFetchStartEvent = InstrumentationEvent<{ nodeId: number }>
export type ConsumerFetchEvent = InstrumentationEvent<{ numberOfBatches: number; duration: number; nodeId: number }>
export type ConsumerStartBatchProcessEvent = InstrumentationEvent<IBatchProcessEvent>
export type ConsumerEndBatchProcessEvent = InstrumentationEvent<IBatchProcessEvent & { duration: number }>
export type ConsumerReceivedUnsubcribedTopicsEvent = InstrumentationEvent<
  Membership & { generationId: number } & Record<
      'assignedTopics' | 'topicsSubscribed' | 'topicsNotSubscribed',
      string[]
    >
>
export type RequestEvent = InstrumentationEvent<Request & { duration: number; size: number }>
export type RequestTimeoutEvent = InstrumentationEvent<Request>
export type RequestQueueSizeEvent = InstrumentationEvent<{ broker: string; clientId: string; queueSize: number }>

interface CommonEvents {
  connect: ConnectEvent
  disconnect: DisconnectEvent
  'network.request': RequestEvent
  'network.request_timeout': RequestTimeoutEvent
  'network.request_queue_size': RequestQueueSizeEvent
}

/** The events that every kind of client has. */
export type ClientEventMap<Kind extends string> = {
  [Name in keyof CommonEvents as `${Kind}.${Name}`]: CommonEvents[Name]
}

// oxlint-disable-next-line typescript/no-explicit-any -- programs read these payloads without a cast
type AnyEvent = InstrumentationEvent<any>

/** Where `Name` is a union, as in a loop over names, the payload is not narrowed. */
type EventOf<EventMap, Name, All = Name> = Name extends keyof EventMap
  ? [All] extends [Name]
    ? EventMap[Name]
    : AnyEvent
  : never

export interface Emitter<EventMap> {
  on<Name extends keyof EventMap>(
    name: Name,
    listener: (event: EventOf<EventMap, Name>) => void,
  ): RemoveInstrumentationEventListener<Name>
  on(name: keyof EventMap, listener: (event: AnyEvent) => void): RemoveInstrumentationEventListener
}

export interface ConsumerEventMap extends ClientEventMap<'consumer'> {
  'consumer.stop': InstrumentationEvent<null>
  'consumer.crash': ConsumerCrashEvent
  'consumer.group_join': ConsumerGroupJoinEvent
  'consumer.rebalancing': ConsumerRebalancingEvent
  'consumer.heartbeat': ConsumerHeartbeatEvent
  'consumer.commit_offsets': ConsumerCommitOffsetsEvent
  'consumer.fetch_start': ConsumerFetchStartEvent
  'consumer.fetch': ConsumerFetchEvent
  'consumer.start_batch_process': ConsumerStartBatchProcessEvent
  'consumer.end_batch_process': ConsumerEndBatchProcessEvent
  'consumer.received_unsubscribed_topics': ConsumerReceivedUnsubcribedTopicsEvent
}
