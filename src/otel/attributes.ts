import type { Attributes } from '@opentelemetry/api'
import { OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import type { AnyRecord } from '../processing/types.ts'

export const TOPIC = 'messaging.destination.name'

export function operation(name: string, type: 'process' | 'receive' | 'send' | 'settle'): Attributes {
  return { 'messaging.operation.name': name, 'messaging.operation.type': type }
}

export function destination({ topic, partition }: TopicPartition): Attributes {
  return { [TOPIC]: topic, 'messaging.destination.partition.id': String(partition) }
}

/** From `host:port`, where an IPv6 host is in brackets. */
export function server(address = ''): Attributes {
  const [, host, port] = /^\[?(.+?)]?:(\d+)$/.exec(address) ?? []
  return host === undefined ? {} : { 'server.address': host, 'server.port': Number(port) }
}

/** As much of the destination as all the records share. */
export function sharedDestination(records: readonly AnyRecord[]): Attributes {
  const first = records[0] as AnyRecord
  if (records.some(({ topic }) => topic !== first.topic)) return {}
  return records.some(({ partition }) => partition !== first.partition) ? { [TOPIC]: first.topic } : destination(first)
}

/** Keys and values are left out: they are the application's data, and often personal. */
export function message({ offset, value }: AnyRecord): Attributes {
  const attributes: Attributes = { 'messaging.kafka.offset': Number(offset) }
  if (value === null) attributes['messaging.kafka.message.tombstone'] = true
  return attributes
}

/** A class or a code, never a message: each value is a time series. */
export function errorType(error: unknown): Attributes {
  if (error instanceof OdradekError) return { 'error.type': error.kafkaCode ?? error.code }
  return { 'error.type': (error instanceof Error && error.constructor.name) || '_OTHER' }
}
