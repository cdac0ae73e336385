import { describe, expect, test } from 'vitest'
import { after, coded, collect, deferred, offsetsOf, P0, P1, PROTOCOLS, setUp, take, waitFor } from './support.ts'

test('commit takes a record, records or nothing, and stores the next offset to read', async () => {
  const { member, committed } = await setUp({ records: 10 })
  const consumer = member({ autoCommit: false })
  const records = await take(consumer, 8)
  await consumer.commit(records[2])
  expect(committed()).toEqual([3])
  await consumer.commit([records[5], records[4]])
  expect(committed()).toEqual([6])
  await consumer.commit(records[0])
  await consumer.commit([])
  expect(committed()).toEqual([6])
  await consumer.commit()
  expect(committed()).toEqual([8])
})

test('commit takes a batch, and with autoCommit off nothing else commits', async () => {
  const { member, committed } = await setUp({ records: 10 })
  const consumer = member({ autoCommit: false, autoCommitIntervalMs: 1, until: 'end' })
  for await (const batch of consumer.batches({ maxRecords: 4 })) {
    if (batch.records[0].offset === 0n) await consumer.commit(batch)
  }
  expect(committed()).toEqual([4])
})

test('commit() in a loop covers the record in hand, and none that is prefetched', async () => {
  const { member, committed } = await setUp({ records: 10 })
  const consumer = member({ autoCommit: false })
  for await (const { offset } of consumer) {
    await consumer.commit()
    expect(committed()).toEqual([Number(offset) + 1])
    if (offset === 9n) break
  }
})

test('commits made at once never move the group backwards', async () => {
  const { member, committed, count } = await setUp({ records: 50 })
  const consumer = member({ autoCommit: false })
  const records = await take(consumer, 50)
  const commits = count('OffsetCommit')
  await Promise.all(records.reverse().map((record) => consumer.commit(record)))
  expect([committed(), commits.calls]).toEqual([[50], 1])
})

test.each(['commit()', 'commit(records)'])('a poll loop that ends each round with %s ends cleanly', async (form) => {
  const { member, committed } = await setUp({ records: 10 })
  const consumer = member({ autoCommit: false, until: 'end' })
  while (!consumer.isClosed) {
    const records = await consumer.poll(100)
    await (form === 'commit()' ? consumer.commit() : consumer.commit(records))
  }
  expect(committed()).toEqual([10])
})

test('commit() after the close rejects if records went uncommitted', async () => {
  const { member } = await setUp({ records: 10 })
  const consumer = member({ autoCommit: false, until: 'end' })
  await collect(consumer)
  await expect(consumer.commit()).rejects.toMatchObject(coded('CLOSED'))
})

test('under run, both forms commit only up to the first record that is not done', async () => {
  const { member, committed } = await setUp({ records: 6 })
  const consumer = member({ autoCommit: false, until: 'end' })
  const slow = deferred()
  const seen: number[][] = []
  await consumer.run({
    ordering: 'none',
    concurrency: 2,
    async eachRecord(record) {
      if (record.offset === 2n) await slow.promise
      if (record.offset !== 5n) return
      await consumer.commit()
      seen.push(committed())
      await consumer.commit(record)
      seen.push(committed())
      slow.resolve()
    },
  })
  expect(seen).toEqual([[2], [2]])
})

test('commitOffsets and committed carry raw positions and metadata', async () => {
  const { member } = await setUp({ partitions: 2, records: 10 })
  const consumer = member({ autoCommit: false })
  await take(consumer, 1)
  expect(await consumer.committed()).toEqual([])
  const offsets = [{ ...P1, nextOffset: 7n, metadata: 'naïve\n' }]
  await consumer.commitOffsets(offsets)
  expect(await consumer.committed()).toEqual(offsets)
  expect(await consumer.committed([P0])).toEqual([])
  await consumer.commitOffsets([{ ...P1, nextOffset: 2n }])
  expect(await consumer.committed([P1])).toEqual([{ ...P1, nextOffset: 2n, metadata: '' }])
  const foreign = consumer.commitOffsets([{ topic: 'other', partition: 0, nextOffset: 1n }])
  await expect(foreign).rejects.toMatchObject(coded('PARTITION_NOT_OWNED', { topic: 'other' }))
})

test('a commit of records is stored even if raw offsets came in between', async () => {
  const { member, committed } = await setUp({ records: 10 })
  const consumer = member({ autoCommit: false })
  await take(consumer, 5)
  await consumer.commit()
  await consumer.commitOffsets([{ ...P0, nextOffset: 1n }])
  await consumer.commit()
  expect(committed()).toEqual([5])
})

test('a commit that is refused for a while is retried, and an idle consumer sends none', async () => {
  const { cluster, member, committed, count } = await setUp({ records: 3 })
  cluster.intercept('OffsetCommit', (call) => call.fail('COORDINATOR_LOAD_IN_PROGRESS'), { times: 2 })
  const consumer = member({ autoCommitIntervalMs: 1 })
  const stored = new Promise((resolve) => consumer.on('commit', resolve))
  const reading = collect(consumer)
  expect(await stored).toEqual({ offsets: [{ ...P0, nextOffset: 3n }] })
  const commits = count('OffsetCommit')
  await after(consumer, 'heartbeat')
  await Promise.all([consumer.close(), reading])
  expect([committed(), commits.calls]).toEqual([[3], 0])
})

test('a commit that can never succeed is fatal', async () => {
  const { cluster, member } = await setUp({ records: 3 })
  cluster.intercept('OffsetCommit', (call) => call.fail('GROUP_AUTHORIZATION_FAILED'))
  await expect(collect(member({ autoCommitIntervalMs: 1 }))).rejects.toMatchObject(coded('AUTHORIZATION_FAILED'))
  await expect(collect(member({ until: 'end' }))).rejects.toMatchObject(coded('AUTHORIZATION_FAILED'))
})

describe.each(PROTOCOLS)('under the %s protocol', (groupProtocol) => {
  test('a record from an earlier ownership is refused, even once the partition is back', async () => {
    const { cluster, member, members, committed } = await setUp({ records: 10 })
    const consumer = member({ groupProtocol, autoCommit: false })
    const old = await take(consumer, 5)
    cluster.expireMember('billing', members()[0].memberId)
    await waitFor(() => consumer.assignment().length === 0)
    await expect(consumer.commit()).rejects.toMatchObject(coded('PARTITION_NOT_OWNED', P0))
    await expect(consumer.commit(old)).rejects.toMatchObject(coded('PARTITION_NOT_OWNED', P0))
    const again = await take(consumer, 5)
    expect(offsetsOf(again)).toEqual([0, 1, 2, 3, 4])
    await expect(consumer.commit(old[4])).rejects.toMatchObject(coded('PARTITION_NOT_OWNED'))
    expect(committed()).toEqual([])
    await consumer.commit(again[1])
    expect(committed()).toEqual([2])
  })

  test('a commit does not wait for the rebalance that waits for its caller', async () => {
    const { member, committed } = await setUp({ partitions: 2, records: 5 })
    const first = member({ groupProtocol, autoCommit: false })
    const records = await first.poll(Infinity, { minRecords: 10, maxWaitMs: 600_000 })
    const second = member({ groupProtocol })
    const rebalancing = new Promise((resolve) => first.on('rebalancing', resolve))
    await second.connect()
    await rebalancing
    await after(first, 'heartbeat')
    await first.commit(records)
    expect([committed(), second.assignment()]).toEqual([[5, 5], []])
    await first.poll(0)
    await expect.poll(() => second.assignment()).toHaveLength(1)
  })
})

test('without a group nothing is committed or joined, and the calls say what they need', async () => {
  const { reader, count } = await setUp({ records: 3 })
  const lookups = count('FindCoordinator')
  const consumer = reader()
  const records = await take(consumer, 3)
  const needsGroup = coded('INVALID_STATE', { message: expect.stringContaining('groupId') })
  await expect(consumer.commit(records)).rejects.toMatchObject(needsGroup)
  await expect(consumer.commitOffsets([])).rejects.toMatchObject(needsGroup)
  await expect(consumer.committed()).rejects.toMatchObject(needsGroup)
  await consumer.close()
  expect(lookups.calls).toBe(0)
})
