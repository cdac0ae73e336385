// A share group's member that sends exactly the request it is told to, for partition 0, and counts its session's epochs.
import type { Connection } from '../../src/cluster/index.ts'
import { type RequestInput, ShareAcknowledge, ShareFetch, ShareGroupHeartbeat } from '../../src/protocol/index.ts'
import { nameOf } from './wire.ts'

export const [GAP, ACCEPT, RELEASE, REJECT, RENEW] = [0, 1, 2, 3, 4]

/** First offset, last offset, and one type or one for each. */
export type Ack = [number, number, ...number[]]

let count = 0

export class RawShareMember {
  readonly memberId = Buffer.from(String(++count).padStart(16, '0')).toString('base64url')
  memberEpoch = 0
  sessionEpoch = 0
  assigned: number[] = []

  constructor(
    /** Of the topic and the group. */
    readonly name: string,
    readonly topicId: string,
    readonly leader: Connection,
    readonly coordinator: Connection,
  ) {}

  async heartbeat(claim: Partial<RequestInput<typeof ShareGroupHeartbeat>> = {}) {
    const { name, memberId, memberEpoch } = this
    const request = { groupId: name, memberId, memberEpoch, subscribedTopicNames: [name], ...claim }
    const response = await this.coordinator.send(ShareGroupHeartbeat, request)
    if (response.errorCode === 0) this.memberEpoch = response.memberEpoch
    if (response.assignment) this.assigned = response.assignment.topicPartitions.flatMap((each) => each.partitions)
    return nameOf(response.errorCode)
  }

  /** `offset:deliveryCount` for each record acquired, after the name of any error. */
  async fetch(
    maxRecords: number,
    { acks = [], ...options }: { acks?: Ack[] } & Partial<RequestInput<typeof ShareFetch>> = {},
  ) {
    const limits = { maxWaitMs: 1, minBytes: 1, maxRecords, batchSize: maxRecords, shareAcquireMode: 1 }
    const request = { ...this.#request(acks), ...limits, forgottenTopicsData: [], ...options }
    const { errorCode, responses } = await this.leader.send(ShareFetch, request)
    if (errorCode) return nameOf(errorCode)
    this.sessionEpoch = request.shareSessionEpoch + 1
    const part = responses[0]?.partitions[0]
    const errors = [part?.errorCode, part?.acknowledgeErrorCode].flatMap((code) => (code ? nameOf(code) : []))
    const acquired = (part?.acquiredRecords ?? []).flatMap(({ firstOffset, lastOffset, deliveryCount }) => {
      return Array.from(
        { length: Number(lastOffset - firstOffset) + 1 },
        (_, n) => `${Number(firstOffset) + n}:${deliveryCount}`,
      )
    })
    return [...errors, ...acquired].join(' ')
  }

  async acknowledge(acks: Ack[], options: Partial<RequestInput<typeof ShareAcknowledge>> = {}) {
    const isRenewAck = acks.some((ack) => ack.slice(2).includes(RENEW))
    const request = { ...this.#request(acks), isRenewAck, ...options }
    const { errorCode, responses } = await this.leader.send(ShareAcknowledge, request)
    if (errorCode === 0) this.sessionEpoch = request.shareSessionEpoch + 1
    return nameOf(errorCode || (responses[0]?.partitions[0]?.errorCode ?? 0))
  }

  #request(acks: Ack[]) {
    const acknowledgementBatches = acks.map(([first, last, ...acknowledgeTypes]) => {
      return { firstOffset: BigInt(first), lastOffset: BigInt(last), acknowledgeTypes }
    })
    const topics = [{ topicId: this.topicId, partitions: [{ partitionIndex: 0, acknowledgementBatches }] }]
    return { groupId: this.name, memberId: this.memberId, shareSessionEpoch: this.sessionEpoch, topics }
  }
}
