import { OdradekError, quote } from '../errors.ts'
import type { Assignor } from './assignors/index.ts'
import type { MemberOptions } from './types.ts'

export function membershipLost({ groupId }: MemberOptions, cause: OdradekError): OdradekError {
  return new OdradekError(
    'FENCED',
    `Group ${quote(groupId)} has moved on without this member (${cause.kafkaCode}). It joins again; records since its last commit will be read again`,
    { cause, kafkaCode: cause.kafkaCode, retriable: true },
  )
}

export function sessionExpired({ groupId, sessionTimeoutMs }: MemberOptions): OdradekError {
  return new OdradekError(
    'FENCED',
    `No heartbeat to group ${quote(groupId)} was answered for ${sessionTimeoutMs} ms, so this member gives up its partitions and joins again. Look for an unreachable coordinator or a blocked event loop, or raise sessionTimeoutMs`,
    { retriable: true },
  )
}

export function instanceIdTaken({ groupId, instanceId = '' }: MemberOptions, cause: OdradekError): OdradekError {
  return new OdradekError(
    'FENCED',
    `Another member of group ${quote(groupId)} has the instanceId ${quote(instanceId)}. Give each running consumer its own`,
    { cause, kafkaCode: cause.kafkaCode },
  )
}

export function instanceIdUnreleased({ groupId, instanceId = '' }: MemberOptions, cause: OdradekError): OdradekError {
  return new OdradekError(
    'FENCED',
    `The instanceId ${quote(instanceId)} is still in use in group ${quote(groupId)}. Waiting for its session to end, in case its last holder crashed`,
    { cause, kafkaCode: cause.kafkaCode, retriable: true },
  )
}

export function noCommonAssignor(
  { groupId }: MemberOptions,
  offered: readonly Assignor[],
  cause?: OdradekError,
): OdradekError {
  const names = offered.map(({ name }) => quote(name)).join(', ')
  return new OdradekError(
    'INCONSISTENT_GROUP',
    `Group ${quote(groupId)} uses none of the assignors ${names}, or is not a consumer group. List the assignor of its other members in "assignors", or choose another groupId`,
    { cause, kafkaCode: cause?.kafkaCode },
  )
}

export function strayTopics({ groupId }: MemberOptions, topics: readonly string[]): OdradekError {
  return new OdradekError(
    'INCONSISTENT_GROUP',
    `The leader of group ${quote(groupId)} gave this member partitions of ${topics.map(quote).join(', ')}, which it does not subscribe to and will not read. Some clients, such as kafkajs, need all members to have the same topics`,
    { topic: topics[0] },
  )
}

/** Adds the cure to a refusal that an option caused. */
export function explained(options: MemberOptions, error: OdradekError): OdradekError {
  const cures: Record<string, string | undefined> = {
    INVALID_SESSION_TIMEOUT: `Move sessionTimeoutMs (${options.sessionTimeoutMs}) between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms`,
    GROUP_MAX_SIZE_REACHED: "Run fewer members, or raise the broker's limit on group size",
    UNSUPPORTED_ASSIGNOR: "Set serverAssignor to one of the broker's group.consumer.assignors, or leave it out",
    GROUP_ID_NOT_FOUND: 'The groupId belongs to a group of another kind, or to one that the broker cannot convert',
  }
  const { code, message, kafkaCode = '', broker } = error
  const cure = cures[kafkaCode]
  if (!cure) return error
  return new OdradekError(code, `${message.replace(/\.$/, '')}. ${cure}`, { cause: error, kafkaCode, broker })
}
