// Compiled by deserializers.test.ts, and never run.
import * as v from 'valibot'
import { z } from 'zod'
import { Consumer, json, original, string } from '../../src/index.ts'

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...same: Same<Actual, Expected> extends true ? [] : [never]
) => void

const brokers = 'localhost'

for await (const { key, value, offset } of new Consumer({ brokers })) {
  is<Buffer | null>()(key)
  is<Buffer | null>()(value)
  is<bigint>()(offset)
  // @ts-expect-error The check itself must be able to fail.
  is<string | null>()(value)
}

const zodOrder = z.object({ id: z.string().transform(Number) })
const withZod = new Consumer({
  brokers,
  deserializers: { key: string(), value: json(zodOrder) },
  onFailure(_, { value }) {
    is<unknown>()(value)
    return 'skip'
  },
})
for (const { key, value } of await withZod.poll(0)) {
  is<string | null>()(key)
  is<{ id: number } | null>()(value)
}
await withZod.commit(await withZod.poll(0))

const withValibot = new Consumer({ brokers, deserializers: { value: json(v.object({ id: v.number() })) } })
for await (const { records } of withValibot.batches()) {
  is<Buffer | null>()(records[0].key)
  is<{ id: number } | null>()(records[0].value)
}

await using withAsync = new Consumer({ brokers, deserializers: { key: json(), value: async (bytes) => bytes.length } })
await withAsync.run({
  eachRecord({ key, value }, { attempt }) {
    is<unknown>()(key)
    is<number | null>()(value)
    is<number>()(attempt)
  },
})

withAsync.on('gap', ({ from }) => is<bigint>()(from))
// @ts-expect-error No such event.
withAsync.on('data', () => {})
// @ts-expect-error Offsets are bigints.
withAsync.seek({ topic: 'orders', partition: 0, offset: 1 })

const topics = {
  orders: { value: json(z.object({ id: z.number() })) },
  notes: { value: async (bytes: Buffer) => bytes.length },
}
const byTopic = new Consumer({ brokers, deserializers: { key: string(), topics } })
for await (const record of byTopic) {
  is<string | null>()(record.key)
  if (record.topic === 'orders') is<{ id: number } | null>()(record.value)
  else is<number | null>()(record.value)
}
await byTopic.run({ eachBatch: (batch) => batch.topic === 'notes' && is<number | null>()(batch.records[0].value) })

const retried = new Consumer({ brokers, deserializers: { topics: { ...topics, later: 'original' } } })
await retried.run({
  eachRecord(record) {
    // @ts-expect-error It may be of the retry topic.
    if (record.topic !== 'orders') is<number | null>()(record.value)
    const first = original(record)
    if (first.topic !== 'orders') is<number | null>()(first.value)
  },
})
