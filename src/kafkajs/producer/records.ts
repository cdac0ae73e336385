// From kafkajs's messages to our records, and from our results to its.
import { messageOf } from '../../errors.ts'
import type { ProducerRecord as NativeRecord, SendOptions, SendResult } from '../../producer/index.ts'
import { COMPRESSIONS } from '../../protocol/records/layout.ts'
import { refuse, toTopic } from '../arguments.ts'
import type { IHeaders } from '../types.ts'
import type { Message, ProducerBatch, RecordMetadata, TopicMessages } from './types.ts'

const ALL_REPLICAS = -1

export function checkMessages(topicMessages: readonly TopicMessages[]): void {
  for (const { topic, messages } of topicMessages) {
    toTopic(topic)
    if (!Array.isArray(messages)) refuse(`Invalid messages array [${messageOf(messages)}] for topic "${topic}"`)
    // The message is left out, since errors end up in logs.
    if (messages.some((message) => message?.value === undefined)) {
      refuse(`Invalid message without value for topic "${topic}". For a tombstone, pass null`)
    }
  }
}

export function toSendOptions({ acks, compression }: ProducerBatch, idempotent: boolean): SendOptions | undefined {
  if (acks == null && !compression) return undefined
  const count = Number(acks ?? ALL_REPLICAS)
  if (![ALL_REPLICAS, 0, 1].includes(count)) refuse(`Invalid acks ${messageOf(acks)}, expected -1, 0 or 1`)
  if (idempotent && count !== ALL_REPLICAS) {
    refuse("Not requiring ack for all messages invalidates the idempotent producer's EoS guarantees")
  }
  return {
    acks: count === ALL_REPLICAS ? 'all' : 'leader',
    compression:
      COMPRESSIONS[compression ?? 0] ??
      refuse(`Invalid compression ${messageOf(compression)}, expected one of CompressionTypes`),
  }
}

/** Partitions and timestamps often come as text. */
export function toRecord(topic: string, message: Message, partition: number | undefined): NativeRecord {
  const { key, value, headers, timestamp } = message
  return {
    topic,
    key,
    value,
    partition: partition == null ? undefined : Number(partition),
    headers: headers == null ? undefined : toHeaders(headers),
    timestamp: timestamp ? Number(timestamp) : undefined,
  }
}

function toHeaders(headers: IHeaders): NativeRecord['headers'] {
  const list = []
  for (const key of Object.keys(headers)) {
    const given = headers[key]
    if (Array.isArray(given)) for (const value of given) list.push({ key, value })
    else if (given !== undefined) list.push({ key, value: given })
  }
  return list
}

export function toRecordMetadata(results: readonly SendResult[]): RecordMetadata[] {
  const byTopic = new Map<string, (RecordMetadata | undefined)[]>()
  let topicName: string | undefined
  let firsts: (RecordMetadata | undefined)[] = []
  for (const { topic, partition, offset, logAppendTime = -1 } of results) {
    if (topic !== topicName) {
      topicName = topic
      firsts = byTopic.get(topic) ?? []
      byTopic.set(topic, firsts)
    }
    firsts[partition] ??= {
      topicName,
      partition,
      errorCode: 0,
      baseOffset: offset.toString(),
      logAppendTime: String(logAppendTime),
    }
  }
  const all: RecordMetadata[] = []
  for (const list of byTopic.values()) for (const first of list) if (first) all.push(first)
  return all
}
