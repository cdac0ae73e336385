import type { PartitionOffset } from '../../consumer/types.ts'
import { flattenOffsets, refuse, toPartitionOffsets } from '../arguments.ts'
import { rethrow } from '../failures.ts'
import type { TransactionOffsets } from '../transaction-offsets.ts'
import type { Begun, Sends } from './sends.ts'
import type { ProducerBatch, RecordMetadata, Transaction } from './types.ts'

/** A plain object, as in kafkajs: instrumentation replaces its methods. */
export function createTransaction(begun: Begun, sends: Sends, consumers: TransactionOffsets): Transaction {
  const { native } = begun
  const offsetsSent: [groupId: string, offsets: PartitionOffset[]][] = []
  /** Every call so far has settled. It gives the first error. */
  let calls: Promise<unknown> = Promise.resolve()
  let state: 'open' | 'committing' | 'failed' | 'ended' = 'open'

  const refuseIfEnded = (ended: boolean): void => {
    if (ended) refuse('Cannot continue to use transaction once ended')
  }
  /** A call can fail before the native transaction sees it, and must doom the commit all the same. */
  async function tracked<Result>(call: () => Promise<Result>): Promise<Result> {
    refuseIfEnded(state !== 'open')
    const result = call()
    const failure = result.then(
      () => undefined,
      (error: unknown) => error,
    )
    calls = Promise.all([calls, failure]).then(([earlier, own]) => earlier ?? own)
    return result
  }
  const sendBatch = (batch: ProducerBatch): Promise<RecordMetadata[]> => tracked(() => sends.send(batch, begun))

  return {
    sendBatch,
    send: async (record) => sendBatch({ ...record, topicMessages: [record] }),
    isActive: () => state === 'open' && native.isOpen,

    sendOffsets: (given) =>
      tracked(async () => {
        const { consumerGroupId: groupId, topics } = given
        const offsets = toPartitionOffsets(flattenOffsets(topics))
        // kafkajs names the group but no member, and relies on the transactional id to fence.
        const group = { groupMetadata: () => ({ groupId, generationId: -1, memberId: '' }) }
        const lastRead = offsets.map(({ topic, partition, nextOffset }) => ({
          topic,
          partition,
          offset: nextOffset - 1n,
        }))
        await native.sendOffsets(group, lastRead).catch(rethrow)
        offsetsSent.push([groupId, offsets])
      }),

    async commit() {
      refuseIfEnded(state !== 'open')
      state = 'committing'
      try {
        const failure = await calls
        if (failure !== undefined) throw failure
        await native.commit()
      } catch (error) {
        if (state === 'committing') state = 'failed'
        await native.abort().catch(() => {})
        rethrow(error)
      }
      state = 'ended'
      for (const [groupId, offsets] of offsetsSent) consumers.committed(groupId, offsets)
    },

    async abort() {
      refuseIfEnded(state === 'ended')
      // Programs abort after a failed commit, and must keep the commit's error.
      const isAborted = state === 'failed'
      state = 'ended'
      if (!isAborted) await native.abort().catch(rethrow)
    },
  }
}
