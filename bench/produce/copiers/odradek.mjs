import { Consumer } from '../../../dist/index.js'

export async function copy({ brokers, groupId, from, topic, settings: { exactlyOnce } }, committed) {
  const consumer = new Consumer({ brokers, groupId, topics: [from], from: 'earliest', autoCommitIntervalMs: 100 })
  consumer.on('commit', ({ offsets }) => {
    for (const { partition, nextOffset } of offsets) committed(partition, Number(nextOffset))
  })
  await consumer.run({ exactlyOnce, eachRecord: ({ key, value }, { send }) => send({ topic, key, value }) })
}
