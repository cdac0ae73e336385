import { inspect } from 'node:util'
import { Consumer } from 'odradek'
import { expect, test } from 'vitest'
import { coded, collect, open, P0, setUp } from './support.ts'

const base = { brokers: '127.0.0.1:9092' }
const refusal = (pattern: RegExp) => coded('INVALID_OPTION', { message: expect.stringMatching(pattern) })

test.each([
  [{ brokers: undefined }, /"brokers"/],
  [{ brokers: '' }, /"brokers"/],
  [{ groupId: undefined }, /"groupId" is undefined/],
  [{ groupId: ' ' }, /"groupId"/],
  [{ groupID: 'g' }, /Did you mean "groupId"/],
  [{ 'group.id': 'g' }, /Did you mean "groupId"/],
  [{ topic: 'orders' }, /Did you mean "topics"/],
  [{ sessionTimeout: 1 }, /Did you mean "sessionTimeoutMs"/],
  [{ fromBeginning: true }, /Use "from"/],
  [{ 'max.poll.interval.ms': 1 }, /Use "maxProcessingMs"/],
  [{ nonsense: 1 }, /The options are brokers/],
  [{ topics: 'orders.*' }, /must be a RegExp/],
  [{ topics: [undefined] }, /"topics"/],
  [{ topics: 'a\u001b[2J' }, /a\\u001b\[2J/],
  [{ topics: 'a', partitions: [P0] }, /"partitions" cannot be used with "topics"/],
  [{ topics: 'a, dead', deadLetterTopic: 'dead' }, /"deadLetterTopic" is also read/],
  [{ partitions: [P0, P0] }, /twice/],
  [{ partitions: [{ ...P0, offset: 5 }] }, /"partitions\[0\].offset" must be a bigint/],
  [{ from: 'beginning' }, /"from"/],
  [{ from: new Date('nonsense') }, /"from"/],
  [{ until: new Date(2 ** 42) }, /"until" .* past/],
  [{ autoCommit: 'false' }, /"autoCommit" must be true or false, not the string/],
  [{ sessionTimeoutMs: Number.NaN }, /"sessionTimeoutMs" .* not NaN/],
  [{ sessionTimeoutMs: 45 }, /"sessionTimeoutMs" must be in milliseconds, and at least 500/],
  [{ maxProcessingMs: Infinity }, /"maxProcessingMs"/],
  [{ heartbeatIntervalMs: 45_000 }, /must be below "sessionTimeoutMs"/],
  [{ instanceId: 'pod-0' }, /needs "groupId"/],
  [{ groupId: 'g', assignors: ['Range'] }, /"assignors\[0\]" must be .*'range'/],
  [{ groupId: 'g', assignors: ['range'], groupProtocol: 'consumer' }, /"serverAssignor"/],
  [{ deserializers: { values: String } }, /Did you mean "value"/],
  [{ fetch: { maxWait: 1 } }, /"fetch.maxWait" is unknown/],
  [{ logger: {} }, /"logger.warn"/],
  [{ signal: new AbortController() }, /"signal" must be an AbortSignal/],
])('%o is refused by name', (options, pattern) => {
  expect(() => new Consumer({ ...base, ...options } as never)).toThrow(expect.objectContaining(refusal(pattern)))
})

const eachRecord = () => {}
test.each<[string, (consumer: any) => unknown, RegExp]>([
  ['poll()', (c) => c.poll(), /"timeoutMs"/],
  ['poll with a wrong fill', (c) => c.poll(0, { minRecords: 2, maxRecords: 1 }), /"minRecords"/],
  ['batches(100)', (c) => c.batches(100), /must be an object/],
  ['run({})', (c) => c.run({}), /"eachRecord" or "eachBatch"/],
  ['run with eachMessage', (c) => c.run({ eachMessage: eachRecord }), /Use "eachRecord"/],
  ['run with no handlers', (c) => c.run({ eachRecord, concurrency: 0 }), /"concurrency"/],
  ['run with a fill of records', (c) => c.run({ eachRecord, maxRecords: 1 }), /needs "eachBatch"/],
  ['run with batches by key', (c) => c.run({ eachBatch: eachRecord, ordering: 'key' }), /"ordering"/],
  ['run with retries', (c) => c.run({ eachRecord, retry: { retries: 1 } }), /Use "attempts"/],
  ['seek with a string', (c) => c.seek({ ...P0, offset: '5' }), /bigint/],
  ['pause of a topic', (c) => c.pause([{ topic: 'orders' }]), /"partitions\[0\].partition"/],
  ['commit of a position', (c) => c.commit({ ...P0, offset: 5 }), /commitOffsets/],
  ['commitOffsets with offset', (c) => c.commitOffsets([{ ...P0, offset: 5n }]), /nextOffset/],
  ['subscribe({ topic })', (c) => c.subscribe({ topic: 'orders' }), /"topics"/],
  ['subscribe to the dead letters', (c) => c.subscribe('dead'), /"deadLetterTopic"/],
  ['on with no such event', (c) => c.on('error', eachRecord), /"event"/],
])('%s is refused before connecting', async (_, call, pattern) => {
  const { member, count } = await setUp()
  const requests = count('*')
  const consumer = member({ deadLetterTopic: 'dead' })
  await expect((async () => call(consumer))()).rejects.toMatchObject(refusal(pattern))
  expect([consumer.health().reason, requests.calls]).toEqual(['not connected yet', 0])
})

test('lists work as people type them, and undefined means the default', async () => {
  const { cluster, add } = await setUp({ records: 1, brokers: 2 })
  cluster.createTopic('audit')
  add(1, { topic: 'audit' })
  const [first, second] = cluster.brokers.split(',')
  const unset = {
    from: undefined,
    autoCommit: undefined,
    fetch: undefined,
    tls: undefined,
    sasl: undefined,
    rack: undefined,
  }
  const brokers = ` PLAINTEXT://${first} , ${second},`
  const consumer = open({ brokers, topics: 'orders, audit,', groupId: 'équipe 1', until: 'end', ...unset })
  expect(await collect(consumer)).toHaveLength(2)
  expect(cluster.committed('équipe 1')).toHaveLength(2)
})

test('options that change after construction have no effect, and inspecting shows no secret', async () => {
  const { cluster } = await setUp({ records: 1 })
  const options = { brokers: cluster.brokers, topics: ['orders'], until: 'end' as const }
  const consumer = new Consumer(options)
  options.topics[0] = 'other'
  expect(await collect(consumer)).toHaveLength(1)
  const secured = new Consumer({ ...base, sasl: { mechanism: 'PLAIN', username: 'u', password: 'hunter2' } })
  expect(inspect(secured, { depth: 10, showHidden: true, getters: true })).not.toContain('hunter2')
})

test('a logger or listener that throws changes nothing', async () => {
  const { member, committed } = await setUp({ records: 2 })
  const lines: string[] = []
  const log = (line: string) => {
    lines.push(line)
    throw new Error('closed')
  }
  const consumer = member({ until: 'end', logger: { info: log, warn: log, error: log } })
  consumer.on('assigned', () => Promise.reject(new Error('late')))
  await collect(consumer)
  expect([committed(), lines]).toEqual([
    [2],
    expect.arrayContaining([expect.stringContaining('"assigned" threw: late')]),
  ])
})
