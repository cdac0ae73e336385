import { OdradekError, Producer, type SendError, type SendResult } from '../../../src/index.ts'
import { nameOf } from '../history.ts'
import type { Plan, Surroundings } from './plan.ts'

/** Sends numbered records, singly and in arrays, without waiting for earlier ones. Then it closes its producer. */
export async function sendWhile(goOn: () => boolean, { options, sends }: Plan, around: Surroundings): Promise<void> {
  if (!sends) return
  const { random, tell, sleep } = around
  const { topic, partitions, pauseMs, ...settings } = sends
  const { brokers, socketFactory, clientId, requestTimeoutMs } = options
  const note = (text: string) => tell({ type: 'note', text: `producer: ${text}` })
  const logger = { warn: note, error: note }
  const producer = new Producer({ brokers, socketFactory, clientId, requestTimeoutMs, logger, ...settings })
  const recordOf = (id: number) => ({ topic, partition: id % partitions, value: `${id} ${clientId}` })
  const settle = (id: number, result: SendResult | OdradekError) => {
    if (result instanceof OdradekError) return tell({ type: 'rejected', id, code: result.code })
    tell({ type: 'acknowledged', partition: nameOf(result), records: [{ id, offset: Number(result.offset) }] })
  }
  for (let next = 0; goOn(); await sleep(random.int(0, random.pick([2, pauseMs])))) {
    const ids = Array.from({ length: random.int(1, 8) }, () => next++)
    tell({ type: 'sent', ids })
    if (random.chance(0.5)) {
      for (const id of ids)
        void producer
          .send(recordOf(id))
          .catch((error: OdradekError) => error)
          .then((result) => settle(id, result))
    } else {
      const results = producer
        .send(ids.map(recordOf))
        .catch((error: SendError) => error.results ?? ids.map(() => error))
      void results.then((each) => ids.forEach((id, index) => settle(id, each[index]!)))
    }
  }
  await producer.close().catch((error: Error) => note(error.message))
  await sleep(1)
  tell({ type: 'producer closed' })
}
