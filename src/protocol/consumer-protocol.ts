// What consumers put inside the opaque bytes of JoinGroup and SyncGroup.
import { OdradekError } from '../errors.ts'
import { codecOf } from './codec.ts'
import { Reader } from './reader.ts'
import { array, bytes, field, int32, list, nullable, string, struct, type Type } from './schema.ts'
import { written } from './writer.ts'

const LATEST_VERSION = 3

const topicPartitions = list({ topic: string, partitions: array(int32) })
const userData = field(nullable(bytes), { default: null })

export const ConsumerProtocolSubscription = struct({
  topics: array(string),
  userData,
  ownedPartitions: field(topicPartitions, { since: 1, ignorable: true }),
  generationId: field(int32, { since: 2, default: -1, ignorable: true }),
  rackId: field(nullable(string), { since: 3, default: null, ignorable: true }),
})
export const ConsumerProtocolAssignment = struct({ assignedPartitions: topicPartitions, userData })
const StickyHistory = struct({ previousAssignment: topicPartitions })
const Sticky = struct({ previousAssignment: topicPartitions, generation: int32 })

export type Subscription = typeof ConsumerProtocolSubscription.zero
export type SubscriptionInput = NonNullable<typeof ConsumerProtocolSubscription.input>
export type Assignment = typeof ConsumerProtocolAssignment.zero
export type AssignmentInput = NonNullable<typeof ConsumerProtocolAssignment.input>
export type StickyUserData = typeof Sticky.zero

function encodeVersioned(type: Type, name: string, version: number, value: unknown): Buffer {
  if (!Number.isInteger(version) || version < 0 || version > LATEST_VERSION) {
    const message = `The consumer protocol has no version ${Number(version)}: use 0 to ${LATEST_VERSION}`
    throw new OdradekError('UNSUPPORTED_VERSION', message)
  }
  return written((writer) => {
    writer.int16(version)
    codecOf(type, name, version, false).write(writer, value)
  })
}

// Later versions only append fields, so they can be read as the latest that is known.
function readVersion(reader: Reader): number {
  const version = reader.int16()
  if (version < 0) throw reader.malformed(`its version is ${version}`)
  return Math.min(version, LATEST_VERSION)
}

export function encodeSubscription(subscription: SubscriptionInput, version = LATEST_VERSION): Buffer {
  return encodeVersioned(ConsumerProtocolSubscription, 'subscription', version, subscription)
}

export function decodeSubscription(encoded: Buffer): Subscription {
  // Some clients, kafkajs among them, put their assignor's version in front of a version 0 body.
  const read = (reader: Reader, version: number): Subscription =>
    codecOf(ConsumerProtocolSubscription, 'subscription', version, false).read(reader)
  const first = new Reader(encoded, 'subscription')
  const version = readVersion(first)
  const oldest = read(first, 0)
  return first.remaining === 0 ? oldest : read(new Reader(encoded.subarray(2), 'subscription'), version)
}

export function encodeAssignment(assignment: AssignmentInput, version = LATEST_VERSION): Buffer {
  return encodeVersioned(ConsumerProtocolAssignment, 'assignment', version, assignment)
}

/** No bytes at all mean no partitions: brokers and some leaders send that to an idle member. */
export function decodeAssignment(encoded: Buffer): Assignment {
  if (encoded.length === 0) return { assignedPartitions: [], userData: null }
  const reader = new Reader(encoded, 'assignment')
  return codecOf(ConsumerProtocolAssignment, 'assignment', readVersion(reader), false).read(reader)
}

/** The user data of the eager `sticky` assignor, which has no version in front. */
export function encodeStickyUserData(history: NonNullable<typeof Sticky.input>): Buffer {
  return written((writer) => codecOf(Sticky, 'sticky user data', 0, false).write(writer, history))
}

/** The generation is -1 in the older form, which lacks it. */
export function decodeStickyUserData(encoded: Buffer): StickyUserData {
  const reader = new Reader(encoded, 'sticky user data')
  const { previousAssignment } = codecOf(StickyHistory, 'sticky user data', 0, false).read(reader)
  return { previousAssignment, generation: reader.remaining === 0 ? -1 : reader.int32() }
}
