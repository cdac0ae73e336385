// Each program runs on kafkajs and on odradek/kafkajs, and both must give the result that follows it.
import { connect } from 'node:net'
import type { ConsumerCrashEvent, EachBatchPayload, PartitionAssigner } from 'odradek/kafkajs'
import { describeKafka, waitFor } from '../support/index.ts'
import { freePort } from '../support/kafka/index.ts'
import { libraries, numbered, onBothLibraries, type Rig } from './harness.ts'

const quickRetry = { initialRetryTime: 10, maxRetryTime: 50, factor: 0.2, multiplier: 2 }

describeKafka('kafkajs programs', (kafka) => {
  const committed = async ({ groupId }: Rig) => (await kafka.groupOffsets(groupId)).map(({ offset }) => Number(offset))

  const both = onBothLibraries(kafka)

  both(
    'eachMessage gets strings, Buffers and headers, and is committed',
    { records: 0 },
    async (rig) => {
      const headers = ['a=1', 'b=2', 'b=3', 'b=4'].map((pair) => ({ key: pair[0]!, value: pair[2]! }))
      await kafka.produce(rig.topic, [
        { key: 'k', value: 'v', timestamp: 1_700_000_000_123, headers: [...headers, { key: 'none', value: null }] },
        { key: null, value: null, timestamp: 1_700_000_000_456 },
      ])
      const consumer = await rig.subscribed()
      const seen: unknown[] = []
      await consumer.run({
        eachMessage: async ({ topic, partition, message, heartbeat }) => {
          await heartbeat()
          seen.push({ ...message, batchContext: undefined, partition, ours: topic === rig.topic })
        },
      })
      const atStart = [...consumer.lifecycle]
      await waitFor(async () => (await committed(rig))[0] === 2)
      await consumer.disconnect()
      return { seen, atStart, lifecycle: [...consumer.lifecycle] }
    },
    {
      seen: [
        {
          key: Buffer.from('k'),
          value: Buffer.from('v'),
          offset: '0',
          timestamp: '1700000000123',
          headers: { a: Buffer.from('1'), b: ['2', '3', '4'].map((text) => Buffer.from(text)), none: null },
        },
        { key: null, value: null, offset: '1', timestamp: '1700000000456', headers: {} },
      ].map((message) => ({
        ...message,
        magicByte: 2,
        attributes: 0,
        isControlRecord: false,
        partition: 0,
        ours: true,
      })),
      atStart: ['CONNECT', 'CONNECT', 'GROUP_JOIN'],
      lifecycle: ['CONNECT', 'CONNECT', 'GROUP_JOIN', 'STOP', 'DISCONNECT'],
    },
  )

  both(
    'partitions run side by side, each in order',
    { partitions: 3, records: 2100 },
    async (rig) => {
      const consumer = await rig.subscribed()
      const offsets: string[][] = [[], [], []]
      await consumer.run({
        partitionsConsumedConcurrently: 3,
        eachMessage: async ({ partition, message }) => {
          offsets[partition]!.push(message.offset)
          if (message.offset === '0') await waitFor(() => offsets.every((each) => each.length > 0))
        },
      })
      await waitFor(() => offsets.flat().length >= 6300)
      await consumer.disconnect()
      return { offsets, committed: await committed(rig) }
    },
    { offsets: Array(3).fill(Array.from({ length: 2100 }, (_, index) => `${index}`)), committed: [2100, 2100, 2100] },
  )

  both(
    'each subscription has its own fromBeginning',
    {},
    async (rig) => {
      const late = `${rig.topic}-late`
      await kafka.createTopic(late, { partitions: 1 })
      await kafka.produce(late, numbered(3))
      const consumer = await rig.subscribed()
      await consumer.subscribe({ topic: new RegExp(`^${late}$`) })
      const seen: string[] = []
      await consumer.run({
        eachMessage: async ({ topic, message }) =>
          void seen.push(`${topic === late ? 'late' : 'all'} ${message.offset}`),
      })
      await waitFor(() => seen.length >= 5)
      await kafka.produce(late, numbered(1))
      await waitFor(() => seen.length >= 6)
      return seen
    },
    ['all 0', 'all 1', 'all 2', 'all 3', 'all 4', 'late 3'],
  )

  both(
    'a batch describes itself, and aborted messages stay hidden',
    { records: 0 },
    async (rig) => {
      await kafka.produce(rig.topic, numbered(3), { transaction: 'commit' })
      await kafka.produce(rig.topic, numbered(1), { transaction: 'abort' })
      await kafka.produce(rig.topic, numbered(2), { transaction: 'commit' })
      const consumer = await rig.subscribed()
      const seen: unknown[] = []
      consumer.on(consumer.events.START_BATCH_PROCESS, ({ type, payload }) =>
        seen.push({ type, ...payload, topic: '' }),
      )
      consumer.on(consumer.events.END_BATCH_PROCESS, ({ payload }) => seen.push(typeof payload.duration))
      await consumer.run({
        eachBatch: async ({ batch, isRunning, isStale }) => {
          seen.push(batch.messages.map(({ offset }) => offset))
          seen.push([
            batch.firstOffset(),
            batch.lastOffset(),
            batch.offsetLag(),
            batch.offsetLagLow(),
            batch.highWatermark,
          ])
          seen.push([batch.isEmpty(), isRunning(), isStale()])
        },
      })
      await waitFor(async () => (await committed(rig))[0] === 9)
      return seen
    },
    [
      {
        type: 'consumer.start_batch_process',
        topic: '',
        partition: 0,
        highWatermark: '9',
        offsetLag: '0',
        offsetLagLow: '8',
        batchSize: 5,
        firstOffset: '0',
        lastOffset: '8',
      },
      ['0', '1', '2', '6', '7'],
      ['0', '8', '0', '8', '9'],
      [false, true, false],
      'number',
    ],
  )

  both(
    'what is not resolved comes again',
    {},
    async (rig) => {
      const consumer = await rig.subscribed()
      const batches: string[] = []
      await consumer.run({
        eachBatchAutoResolve: false,
        eachBatch: async ({ batch, resolveOffset }) => {
          const offsets = batch.messages.map(({ offset }) => offset)
          if (batches.push(offsets.join('')) > 1) for (const offset of offsets.slice(0, 2)) resolveOffset(offset)
        },
      })
      await waitFor(async () => (await committed(rig))[0] === 5)
      return batches
    },
    ['01234', '01234', '234', '4'],
  )

  both(
    'resolveOffset counts after the handler has paused and returned',
    {},
    async (rig) => {
      const consumer = await rig.subscribed()
      const batches: string[] = []
      const later: (() => void)[] = []
      let ended = false
      consumer.on(consumer.events.END_BATCH_PROCESS, () => void (ended = true))
      await consumer.run({
        eachBatchAutoResolve: false,
        eachBatch: async ({ batch, resolveOffset, pause }) => {
          batches.push(batch.messages.map(({ offset }) => offset).join(''))
          later.push(() => resolveOffset('2'), pause())
        },
      })
      await waitFor(() => ended)
      for (const step of later.splice(0)) step()
      await waitFor(() => batches.length === 2)
      return batches
    },
    ['01234', '34'],
  )

  both(
    'the batch helpers commit by hand',
    {},
    async (rig) => {
      const consumer = await rig.subscribed()
      const seen: unknown[] = []
      const eachBatch = async ({ resolveOffset, commitOffsetsIfNecessary, uncommittedOffsets }: EachBatchPayload) => {
        const look = async () =>
          seen.push([uncommittedOffsets().topics[0]?.partitions[0]?.offset, await committed(rig)])
        resolveOffset('0')
        await commitOffsetsIfNecessary()
        await look()
        await commitOffsetsIfNecessary(uncommittedOffsets())
        await look()
        resolveOffset('3')
        await commitOffsetsIfNecessary()
        await look()
      }
      await consumer.run({ autoCommit: false, autoCommitThreshold: 3, eachBatch })
      await waitFor(() => seen.length === 3)
      await consumer.disconnect()
      return [...seen, await committed(rig)]
    },
    [['1', []], [undefined, [1]], [undefined, [4]], [4]],
  )

  for (const [setting, commits] of [
    [{ autoCommitThreshold: 2 }, ['2', '4', '5']],
    [{ autoCommitInterval: 0 }, ['1', '2', '3', '4', '5']],
  ] as const) {
    both(
      `${Object.keys(setting)[0]} commits inside a batch`,
      {},
      async (rig) => {
        const consumer = await rig.subscribed()
        const seen: string[] = []
        consumer.on(consumer.events.COMMIT_OFFSETS, ({ payload }) =>
          seen.push(payload.topics[0]!.partitions[0]!.offset),
        )
        await consumer.run({ ...setting, eachMessage: async () => {} })
        await waitFor(() => seen.at(-1) === '5')
        return seen
      },
      commits,
    )
  }

  both(
    'without autoCommit, only commitOffsets commits',
    {},
    async (rig) => {
      const consumer = await rig.subscribed()
      let count = 0
      await consumer.run({
        autoCommit: false,
        eachMessage: async ({ topic, partition, message }) => {
          if (message.offset === '1')
            await consumer.commitOffsets([{ topic, partition, offset: '2', metadata: 'note' }])
          count++
        },
      })
      await waitFor(() => count === 5)
      await consumer.disconnect()
      return (await kafka.groupOffsets(rig.groupId)).map(({ offset, metadata }) => [offset, metadata])
    },
    [[2n, 'note']],
  )

  both(
    'seek works just after run, in a handler, and to the beginning',
    {},
    async (rig) => {
      const consumer = await rig.subscribed()
      const seen: string[] = []
      const at = (offset: string) => ({ topic: rig.topic, partition: 0, offset })
      const running = consumer.run({
        eachMessage: async ({ message }) => {
          if (seen.push(message.offset) === 2) consumer.seek(at('1'))
          if (seen.length === 4) consumer.seek(at('-2'))
        },
      })
      consumer.seek(at('2'))
      await running
      await waitFor(() => seen.length >= 9)
      return seen.join('')
    },
    '231201234',
  )

  both(
    'a seek makes the batch stale',
    {},
    async (rig) => {
      const consumer = await rig.subscribed()
      const seen: unknown[] = []
      await consumer.run({
        eachBatch: async ({ batch, isStale }) => {
          if (seen.length === 0) consumer.seek({ topic: rig.topic, partition: 0, offset: '3' })
          seen.push([batch.firstOffset(), isStale()])
        },
      })
      await waitFor(() => seen.length === 2)
      return seen
    },
    [
      ['0', true],
      ['3', false],
    ],
  )

  both(
    'a topic is paused before its assignment, and a partition from its handler',
    { partitions: 2, records: 3 },
    async (rig) => {
      const consumer = await rig.subscribed()
      const { topic } = rig
      const seen: unknown[] = []
      const paused = () => seen.push(consumer.paused().flatMap(({ partitions }) => partitions))
      let resume: (() => void) | undefined
      const running = consumer.run({
        eachMessage: async ({ partition, message, pause }) => {
          if (seen.push(`${partition}:${message.offset}`) === 6) resume = pause()
        },
      })
      consumer.pause([{ topic }])
      await running
      paused()
      consumer.resume([{ topic, partitions: [1] }])
      await waitFor(() => seen.length >= 4)
      paused()
      consumer.resume([{ topic }])
      await waitFor(async () => (await committed(rig)).join() === '1,3')
      paused()
      resume?.()
      await waitFor(() => seen.length >= 9)
      paused()
      return seen
    },
    [[0, 1], '1:0', '1:1', '1:2', [0], '0:0', [0], '0:1', '0:2', []],
  )

  both(
    'stop finishes the message in hand, and run goes on after it',
    {},
    async (rig) => {
      const consumer = await rig.subscribed()
      const seen: string[] = []
      let stopped: Promise<void> | undefined
      const eachMessage = async ({ message }: { message: { offset: string } }) => {
        if (seen.push(message.offset) === 2) stopped = consumer.stop()
      }
      await consumer.run({ eachMessage })
      await waitFor(() => stopped !== undefined)
      await stopped
      const atStop = await committed(rig)
      await consumer.run({ eachMessage })
      await waitFor(() => seen.length >= 5)
      return { seen: seen.join(''), atStop, lifecycle: [...consumer.lifecycle] }
    },
    { seen: '01234', atStop: [2], lifecycle: ['CONNECT', 'CONNECT', 'GROUP_JOIN', 'STOP', 'CONNECT', 'GROUP_JOIN'] },
  )

  const failing =
    (thrown: () => Error, failures: number, restartOnFailure?: () => Promise<boolean>) => async (rig: Rig) => {
      const consumer = await rig.subscribed({ retry: { ...quickRetry, retries: 2, restartOnFailure } })
      const seen: string[] = []
      const crashes: ConsumerCrashEvent['payload'][] = []
      consumer.on(consumer.events.CRASH, ({ payload }) => crashes.push(payload))
      let left = failures
      await consumer.run({
        eachMessage: async ({ message }) => {
          seen.push(message.offset)
          if (message.offset === '2' && left-- > 0) throw thrown()
        },
      })
      await waitFor(async () => crashes.at(-1)?.restart === false || (await committed(rig))[0] === 5)
      return {
        seen: seen.join(''),
        crashes: crashes.map(({ error, restart }) => [error.name, error.message, (error.cause as Error).name, restart]),
        committed: await committed(rig),
        lifecycle: consumer.lifecycle.slice(3),
      }
    }
  const crash = ['STOP', 'DISCONNECT', 'CRASH']
  const down = () => new Error('down')

  both('a message whose handler throws comes again', {}, failing(down, 2), {
    seen: '0122234',
    crashes: [],
    committed: [5],
    lifecycle: [],
  })
  both('the consumer restarts when its retries are spent', {}, failing(down, 3), {
    seen: '01222234',
    crashes: [['KafkaJSNumberOfRetriesExceeded', 'down', 'Error', true]],
    committed: [5],
    lifecycle: [...crash, 'CONNECT', 'GROUP_JOIN'],
  })
  both(
    'restartOnFailure can refuse',
    {},
    failing(down, 3, async () => false),
    {
      seen: '01222',
      crashes: [['KafkaJSNumberOfRetriesExceeded', 'down', 'Error', false]],
      committed: [2],
      lifecycle: crash,
    },
  )
  both(
    'a TypeError stops it for good',
    {},
    failing(() => new TypeError('bug'), 1),
    {
      seen: '012',
      crashes: [['KafkaJSNonRetriableError', 'bug', 'TypeError', false]],
      committed: [2],
      lifecycle: crash,
    },
  )

  both(
    'a kafkajs member joins the group, and describeGroup shows both',
    { partitions: 2, records: 0 },
    async (rig) => {
      const first = await rig.subscribed({}, { clientId: 'a' })
      const joins: unknown[] = []
      first.on(first.events.GROUP_JOIN, ({ payload: { isLeader, groupProtocol, memberAssignment } }) => {
        joins.push([isLeader, groupProtocol, memberAssignment[rig.topic]])
      })
      await first.run({ eachMessage: async () => {} })
      const second = await rig.subscribed({}, { clientId: 'b' }, libraries.kafkajs)
      await second.run({ eachMessage: async () => {} })
      await waitFor(() => joins.length === 2)
      const { state, protocol, protocolType, members } = await first.describeGroup()
      const { MemberAssignment, MemberMetadata } = rig.library.AssignerProtocol
      const shares = members.map(({ clientId, memberAssignment, memberMetadata }) => {
        const { assignment } = MemberAssignment.decode(memberAssignment)!
        return `${clientId} ${assignment[rig.topic]?.join()} ${MemberMetadata.decode(memberMetadata)?.topics.length}`
      })
      return { joins, state, protocol, protocolType, shares: shares.sort(), lifecycle: [...first.lifecycle] }
    },
    {
      joins: [
        [true, 'RoundRobinAssigner', [0, 1]],
        [true, 'RoundRobinAssigner', [0]],
      ],
      state: 'Stable',
      protocol: 'RoundRobinAssigner',
      protocolType: 'consumer',
      shares: ['a 0 1', 'b 1 1'],
      lifecycle: ['CONNECT', 'CONNECT', 'GROUP_JOIN', 'REBALANCING', 'GROUP_JOIN'],
    },
  )

  both(
    'topics that a kafkajs leader assigns unasked are reported',
    { partitions: 2, records: 0 },
    async (rig) => {
      const other = `${rig.topic}-other`
      await kafka.createTopic(other, { partitions: 2 })
      const leader = await rig.subscribed({}, {}, libraries.kafkajs)
      await leader.subscribe({ topic: other })
      await leader.run({ eachMessage: async () => {} })
      const follower = await rig.subscribed()
      const seen: unknown[] = []
      follower.on(follower.events.RECEIVED_UNSUBSCRIBED_TOPICS, ({ payload }) => {
        const lists = [payload.assignedTopics, payload.topicsSubscribed, payload.topicsNotSubscribed]
        seen.push(lists.map((topics) => topics.map((topic) => topic.replace(rig.topic, 't')).sort()))
      })
      await follower.run({ eachMessage: async () => {} })
      await waitFor(() => seen.length > 0)
      return seen
    },
    [[['t', 't-other'], ['t'], ['t-other']]],
  )

  both(
    'a custom assigner shares out partitions by the wishes of the members',
    { partitions: 3, records: 0 },
    async (rig) => {
      const { MemberAssignment, MemberMetadata } = rig.library.AssignerProtocol
      const wishing =
        (wish: number): PartitionAssigner =>
        ({ cluster }) => ({
          name: 'Wishes',
          version: 7,
          protocol: ({ topics }) => {
            return {
              name: 'Wishes',
              metadata: MemberMetadata.encode({ version: 7, topics, userData: Buffer.of(wish) }),
            }
          },
          assign: async ({ members, topics: [topic] }) =>
            members.map(({ memberId, memberMetadata }) => {
              const wanted = MemberMetadata.decode(memberMetadata)!.userData[0]
              const ids = cluster.findTopicPartitionMetadata(topic!).map(({ partitionId }) => partitionId)
              const assignment = { [topic!]: ids.filter((id) => id === wanted) }
              return { memberId, memberAssignment: MemberAssignment.encode({ version: 7, assignment }) }
            }),
        })
      const shares: unknown[] = []
      for (const [index, library] of [rig.library, libraries.kafkajs].entries()) {
        const consumer = await rig.subscribed({ partitionAssigners: [wishing(2 - index)] }, {}, library)
        consumer.on(
          consumer.events.GROUP_JOIN,
          ({ payload }) => void (shares[index] = payload.memberAssignment[rig.topic]),
        )
        await consumer.run({ eachMessage: async () => {} })
      }
      return shares
    },
    [[2], [1]],
  )

  both(
    'brokers may be a function, sockets come from a factory, and listeners and loggers hear of it',
    {},
    async (rig) => {
      const heard = new Set<string>()
      const consumer = await rig.subscribed(
        {},
        {
          brokers: async () => kafka.brokers.split(','),
          socketFactory: ({ host, port, onConnect }) => {
            heard.add('socket')
            return connect({ host, port }, onConnect)
          },
          logLevel: rig.library.logLevel.INFO,
          logCreator: () => (entry) => {
            if (entry.log.message === 'Starting') heard.add(`${entry.label} ${entry.namespace} ${entry.level}`)
          },
        },
      )
      const { HEARTBEAT, FETCH_START, FETCH, REQUEST } = consumer.events
      for (const name of [HEARTBEAT, FETCH_START, FETCH]) {
        consumer.on(name, ({ type, payload }) => heard.add(`${type} ${Object.keys(payload).sort().join()}`))
      }
      consumer.on(REQUEST, ({ payload }) => payload.apiName === 'Fetch' && heard.add(`Fetch by ${payload.clientId}`))
      consumer.on(FETCH, () => heard.add('removed'))()
      await consumer.run({ eachMessage: async () => {} })
      await waitFor(() => heard.size >= 6)
      return [...heard].sort()
    },
    [
      'Fetch by kafkajs',
      'INFO Consumer 4',
      'consumer.fetch duration,nodeId,numberOfBatches',
      'consumer.fetch_start nodeId',
      'consumer.heartbeat groupGenerationId,groupId,memberId',
      'socket',
    ],
  )

  both(
    'fetch events come while all is paused, and name their broker as text',
    {},
    async (rig) => {
      const consumer = await rig.subscribed({ heartbeatInterval: 0 })
      const nodeIds: unknown[] = []
      consumer.on(consumer.events.FETCH, ({ payload }) => nodeIds.push(typeof payload.nodeId))
      const running = consumer.run({ eachMessage: async () => {} })
      consumer.pause([{ topic: rig.topic }])
      await running
      await waitFor(() => nodeIds.length >= 4)
      return new Set(nodeIds)
    },
    new Set(['string']),
  )

  both(
    'fetch events come with no partition assigned',
    {},
    async (rig) => {
      const consumer = await rig.subscribed({
        partitionAssigners: [
          (config) => ({
            ...rig.library.PartitionAssigners.roundRobin(config),
            assign: async ({ members }) => {
              const memberAssignment = rig.library.AssignerProtocol.MemberAssignment.encode({
                version: 0,
                assignment: {},
              })
              return members.map(({ memberId }) => ({ memberId, memberAssignment }))
            },
          }),
        ],
      })
      let fetches = 0
      consumer.on(consumer.events.FETCH, () => fetches++)
      await consumer.run({ eachMessage: async () => {} })
      return waitFor(() => fetches >= 3)
    },
    true,
  )

  both(
    'a seek past the end starts again by fromBeginning',
    {},
    async (rig) => {
      const consumer = await rig.subscribed()
      const seen: string[] = []
      const running = consumer.run({ eachMessage: async ({ message }) => void seen.push(message.offset) })
      consumer.seek({ topic: rig.topic, partition: 0, offset: '100' })
      await running
      await waitFor(() => seen.length >= 5)
      return seen.join('')
    },
    '01234',
  )

  both(
    'memberAssignment lists the topics as they were subscribed to',
    { records: 0 },
    async (rig) => {
      const topics = ['z', 'a', 'm'].map((suffix) => `${rig.topic}-${suffix}`)
      await Promise.all(topics.map((topic) => kafka.createTopic(topic, { partitions: 1 })))
      const consumer = rig.consumer()
      let assigned: string[] = []
      consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => (assigned = Object.keys(payload.memberAssignment)))
      await consumer.connect()
      await consumer.subscribe({ topics })
      await consumer.run({ eachMessage: async () => {} })
      return assigned.map((topic) => topic.at(-1))
    },
    ['z', 'a', 'm'],
  )

  both(
    'a group that has committed only partition 0 does not replay the others',
    { partitions: 3, records: 0 },
    async (rig) => {
      const { topic } = rig
      const seen: string[] = []
      const join = async (library = rig.library) => {
        const consumer = rig.consumer({}, {}, library)
        let fetched = false
        consumer.on(consumer.events.FETCH, () => (fetched = true))
        await consumer.connect()
        await consumer.subscribe({ topic })
        await consumer.run({
          eachMessage: async ({ partition, message }) => void seen.push(`${partition}:${message.offset}`),
        })
        await waitFor(() => fetched)
      }
      const toEach = (count: number) =>
        kafka.produce(
          topic,
          [0, 1, 2].flatMap((partition) => numbered(count, partition)),
        )
      await toEach(3)
      await join(libraries.kafkajs)
      await kafka.produce(topic, numbered(1, 0))
      await waitFor(async () => (await committed(rig)).join() === '4')
      await join()
      // Until kafkajs's member has rejoined and fetched, it may take a later end for its start.
      await waitFor(async () => {
        await toEach(1)
        return new Set(seen.slice(1).map(([partition]) => partition)).size === 3
      })
      return seen.filter((place) => Number(place.slice(2)) < 3)
    },
    [],
  )

  both(
    'mistakes raise the same errors',
    { records: 0 },
    async (rig) => {
      const { topic } = rig
      const consumer = rig.consumer({ allowAutoTopicCreation: false }, { retry: { ...quickRetry, retries: 1 } })
      const nowhere = { brokers: [`127.0.0.1:${await freePort()}`], connectionTimeout: 200, retry: { retries: 0 } }
      await consumer.connect()
      const attempts = [
        () => rig.consumer({ groupId: '' }),
        () => rig.consumer({ heartbeatInterval: 30_000 }),
        () => consumer.subscribe({} as never),
        () => consumer.on('nothing' as never, () => {}),
        () => consumer.seek({ topic, partition: 0, offset: '0' }),
        () => consumer.pause([{ topic }]),
        () => consumer.commitOffsets([{ topic, partition: 0, offset: '-1' }]),
        () => rig.consumer({}, nowhere).connect(),
        () => consumer.subscribe({ topic: `${topic}-missing` }),
      ]
      const errors: string[] = []
      for (const attempt of attempts) {
        const error = await (async () => attempt())().then(undefined, (thrown) => thrown)
        errors.push(
          error instanceof rig.library.KafkaJSError
            ? `${error.name} ${(error as { type?: string }).type ?? ''}`.trim()
            : 'none',
        )
      }
      return errors
    },
    [
      ...Array(7).fill('KafkaJSNonRetriableError'),
      'KafkaJSNumberOfRetriesExceeded',
      'KafkaJSProtocolError UNKNOWN_TOPIC_OR_PARTITION',
    ],
  )
})
