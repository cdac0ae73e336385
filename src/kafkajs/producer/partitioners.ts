import { partitionForKey } from '../../producer/core/murmur2.ts'
import type { Partitioner } from '../../producer/index.ts'
import type { ICustomPartitioner } from './types.ts'

type ByKey = (key: Buffer, partitionCount: number) => number

const M = 0x5bd1e995

/**
 * The hash of kafkajs 1, which topics are still keyed by. It is murmur2 with two slips that must stay: products are
 * rounded to doubles, and a last partial word is mixed in twice.
 */
const legacyPartition: ByKey = (key, partitionCount) => {
  const { length } = key
  let hash = 0x9747b28c ^ length
  for (let at = 0; at < length; at += 4) {
    const product = (at + 4 <= length ? key.readInt32LE(at) : key.readUIntLE(at, length - at)) * M
    hash = (hash * M) ^ ((product ^ (product >>> 24)) * M)
  }
  const rest = length % 4
  if (rest > 0) hash = (hash ^ key.readUIntLE(length - rest, rest)) * M
  hash = (hash ^ (hash >>> 13)) * M
  return ((hash ^ (hash >>> 15)) & 0x7fffffff) % partitionCount
}

/** In kafkajs's shape, for programs that call it from their own. Messages without a key take turns. */
function partitionerBy(byKey: ByKey): ICustomPartitioner {
  return () => {
    const turns = new Map<string, number>()
    return ({ topic, partitionMetadata, message: { key, partition } }) => {
      if (partition != null) return partition
      if (key != null) return byKey(Buffer.isBuffer(key) ? key : Buffer.from(String(key)), partitionMetadata.length)
      const turn = turns.get(topic) ?? Math.floor(Math.random() * 2 ** 16)
      turns.set(topic, turn + 1)
      const led = partitionMetadata.filter(({ leader }) => leader >= 0)
      return led[turn % led.length]?.partitionId ?? turn % partitionMetadata.length
    }
  }
}

const DefaultPartitioner = partitionerBy((key, count) => partitionForKey(key, key.length, count))
const LegacyPartitioner = partitionerBy(legacyPartition)

export const Partitioners = { DefaultPartitioner, LegacyPartitioner, JavaCompatiblePartitioner: DefaultPartitioner }

/** The built-in ones need only the key, so they run inside the `Producer`. Others need the whole message first. */
export function choosePartitioner(create: ICustomPartitioner | undefined): {
  native?: Partitioner
  custom?: ReturnType<ICustomPartitioner>
} {
  if (!create || create === DefaultPartitioner) return {}
  if (create !== LegacyPartitioner) return { custom: create() }
  return { native: ({ key, partitions }) => (key ? legacyPartition(key, partitions.length) : undefined) }
}
