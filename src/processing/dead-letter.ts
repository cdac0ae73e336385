import { type Cluster, produce } from '../cluster/index.ts'
import { messageOf, OdradekError, quote } from '../errors.ts'
import { brokerError, KafkaCode } from '../protocol/index.ts'
import { type ConsumerRecord, encodeBatch } from '../protocol/records/index.ts'

/** An error message must not push a record over the broker's size limit. */
const MAX_MESSAGE_CHARS = 1000

/** Resolves once all in-sync replicas have it. The format is documented in docs/handlers.md, and users store it. */
export async function writeDeadLetter(
  cluster: Cluster,
  topic: string,
  record: ConsumerRecord,
  error: OdradekError,
  groupId: string | undefined,
): Promise<void> {
  if (cluster.metadata.topic(topic)?.errorCode !== 0) await cluster.metadata.refresh()
  const { errorCode = KafkaCode.UNKNOWN_TOPIC_OR_PARTITION, partitions = [] } = cluster.metadata.topic(topic) ?? {}
  if (errorCode === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION) {
    throw new OdradekError('TOPIC_NOT_FOUND', `Topic ${quote(topic)} does not exist. Create it`, { topic })
  }
  if (errorCode !== 0) throw brokerError(errorCode, `Metadata for ${quote(topic)}`, { topic })

  const origin = {
    'odradek.origin.topic': record.topic,
    'odradek.origin.partition': record.partition,
    'odradek.origin.offset': record.offset,
    'odradek.origin.timestamp': record.timestamp,
    ...(groupId === undefined ? {} : { 'odradek.origin.group': groupId }),
    'odradek.error.code': error.code,
    'odradek.error.message': messageOf(error.cause ?? error).slice(0, MAX_MESSAGE_CHARS),
  }
  const headers = Object.entries(origin).map(([key, value]) => ({ key, value: Buffer.from(String(value)) }))
  // Stamped now: with its old timestamp, retention could delete it at once.
  const letter = {
    timestamp: Date.now(),
    key: record.key,
    value: record.value,
    headers: [...record.headers, ...headers],
  }
  const target = { topic, partition: record.partition % partitions.length }
  await produce(cluster, target, encodeBatch({ records: [letter] }), cluster.requestTimeoutMs)
}
