import { createRequire } from 'node:module'
import { describe, expect, test } from 'vitest'
import {
  ApiVersions,
  brokerError,
  decodeAssignment,
  decodeRequest,
  decodeRequestHeader,
  decodeResponse,
  decodeStickyUserData,
  decodeSubscription,
  encodeAssignment,
  encodeRequest,
  encodeResponse,
  encodeSubscription,
  Fetch,
  Heartbeat,
  KafkaCode,
  Metadata,
  SaslAuthenticate,
  ZERO_UUID,
} from '../../src/protocol/index.ts'

const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex')
const coded = (code: string, text: string) => expect.objectContaining({ code, message: expect.stringContaining(text) })
const header = { correlationId: 1, clientId: 'c' }
const beat = { groupId: 'g', generationId: 2, memberId: 'm' }

describe('encoding', () => {
  test('writes the classic and the flexible layout', () => {
    expect(encodeRequest(Heartbeat, 3, header, beat)).toEqual(
      hex('00000017 000c 0003 00000001 000163 000167 00000002 00016d ffff'),
    )
    expect(encodeRequest(Heartbeat, 4, header, beat)).toEqual(
      hex('00000016 000c 0004 00000001 000163 00 0267 00000002 026d 00 00'),
    )
  })

  test('refuses a value that the version would lose, unless it is the default or ignorable', () => {
    expect(() => encodeRequest(Heartbeat, 2, header, { ...beat, groupInstanceId: 'pod-1' })).toThrow(
      coded('INVALID_MESSAGE', 'Heartbeat.groupInstanceId in version 2'),
    )
    expect(encodeRequest(Heartbeat, 2, header, { ...beat, groupInstanceId: null })).toEqual(
      encodeRequest(Heartbeat, 2, header, beat),
    )
    const fetch = { maxWaitMs: 1, minBytes: 1, topics: [] }
    const harmless = { rackId: 'a', forgottenTopicsData: [], replicaState: { replicaId: -1 } }
    expect(encodeRequest(Fetch, 4, header, { ...fetch, ...harmless })).toEqual(encodeRequest(Fetch, 4, header, fetch))
    expect(() => encodeRequest(Fetch, 4, header, { ...fetch, replicaState: { replicaId: 1 } })).toThrow('replicaState')
  })

  test.each([
    [{ partition: 2 ** 31 }, 'partition in version 13: expected an integer of 32 bits, got 2147483648'],
    [{ partition: 1.5 }, 'got 1.5'],
    [{ partition: Number.NaN }, 'got NaN'],
    [{ partition: '1' }, 'expected an integer'],
    [{ partition: undefined }, 'got undefined'],
    [{ fetchOffset: 5 }, 'Fetch.topics[].partitions[].fetchOffset in version 13: expected a bigint'],
    [{ fetchOffset: 2n ** 63n }, 'expected a bigint of 64 bits'],
  ])('names the field that holds %o', (change, text) => {
    const partitions = [{ partition: 0, fetchOffset: 0n, partitionMaxBytes: 1, ...change }] as never
    expect(() => encodeRequest(Fetch, 13, header, { maxWaitMs: 1, minBytes: 1, topics: [{ partitions }] })).toThrow(
      coded('INVALID_MESSAGE', text),
    )
  })

  test('refuses nulls, ids and strings that the wire cannot carry', () => {
    expect(() => encodeRequest(Metadata, 0, header, { topics: null })).toThrow(coded('INVALID_MESSAGE', 'null'))
    const topics = [{ name: null, topicId: '123e4567-e89b-12d3-a456-426614174000' }]
    expect(() => encodeRequest(Metadata, 12, header, { topics })).toThrow(coded('INVALID_MESSAGE', 'base64url'))
    expect(() => encodeRequest(Heartbeat, 4, header, { ...beat, groupId: '\u00e9'.repeat(16384) })).toThrow(
      coded('INVALID_MESSAGE', '32768 bytes'),
    )
  })

  test('keeps text out of its errors', () => {
    expect(() => encodeRequest(SaslAuthenticate, 1, header, { authBytes: 'hunter2' as never })).toThrow(
      expect.objectContaining({ code: 'INVALID_MESSAGE', message: expect.not.stringContaining('hunter2') }),
    )
  })

  test.each([-1, 5, 1.5])('refuses version %d', (version) => {
    expect(() => encodeRequest(Heartbeat, version, header, beat)).toThrow(coded('UNSUPPORTED_VERSION', 'use 0 to 4'))
  })
})

describe('decoding', () => {
  test('skips unknown tags in the header and around known ones', () => {
    const frame = hex('00000001 01 0502aabb 00000000 001b')
    expect(decodeResponse(Heartbeat, 4, Buffer.concat([frame, hex('02 0001ff 8001 00')])).body.errorCode).toBe(27)
    const versions = hex('00000001 0000 01 00000000 03 0108 0000000000000007 0902aabb 0301 01')
    expect(decodeResponse(ApiVersions, 3, versions).body).toMatchObject({
      finalizedFeaturesEpoch: 7n,
      zkMigrationReady: true,
    })
  })

  test('a tagged field cannot read past its own length', () => {
    const frame = hex('00000001 0000 01 00000000 01 0102 0000000000000007')
    expect(() => decodeResponse(ApiVersions, 3, frame)).toThrow(coded('MALFORMED_MESSAGE', '8 bytes are needed'))
  })

  test.each([
    [0, '00000001 7fffffff'],
    [12, '00000001 00 00000000 ffffffff0f'],
  ])('refuses a count that passes the end before reading any element (v%i)', (version, frame) => {
    expect(() => decodeResponse(Metadata, version, hex(frame))).toThrow(coded('MALFORMED_MESSAGE', 'passes the end'))
  })

  test('a huge count of tags ends with the bytes', () => {
    expect(() => decodeResponse(Heartbeat, 4, hex('00000001 ffffffff0f 0000'))).toThrow(coded('MALFORMED_MESSAGE', ''))
  })

  test.each([1, 2, 3, 4, 5])('reads the version 0 refusal of ApiVersions v%i', (version) => {
    const { body } = decodeResponse(ApiVersions, version, hex('00000001 0023 00000001 0012 0000 0002'))
    expect(body).toMatchObject({ errorCode: 35, apiKeys: [{ apiKey: 18, minVersion: 0, maxVersion: 2 }] })
    expect(decodeResponse(ApiVersions, version, hex('00000001 0023 00000000')).body.apiKeys).toEqual([])
  })

  test('gives every field in every version, and records as views of the frame', () => {
    const partitions = [{ partitionIndex: 0, errorCode: 0, highWatermark: 1n, records: Buffer.from('abc') }]
    const [old, recent] = [4, 18].map((version) => {
      const frame = encodeResponse(Fetch, version, 1, { responses: [{ topic: 't', partitions }] })
      const { body } = decodeResponse(Fetch, version, frame.subarray(4))
      frame.write('x', frame.indexOf('abc'))
      return body.responses[0]!
    })
    expect(old).toMatchObject({ topic: 't', topicId: ZERO_UUID })
    expect(old!.partitions[0]).toMatchObject({ preferredReadReplica: -1, currentLeader: { leaderId: -1 } })
    expect(Object.keys(old!.partitions[0]!)).toEqual(Object.keys(recent!.partitions[0]!))
    expect(recent!.partitions[0]!.records!.toString()).toBe('xbc')
  })

  test('reads the header of a request that it cannot decode', () => {
    const frame = hex('03e8 0002 00000009 ffff')
    expect(decodeRequestHeader(frame)).toEqual({ apiKey: 1000, version: 2, correlationId: 9 })
    expect(() => decodeRequest(frame)).toThrow(coded('UNSUPPORTED_VERSION', 'key 1000'))
  })
})

describe('consumer protocol', () => {
  const { MemberMetadata, MemberAssignment } = createRequire(import.meta.url)('kafkajs').AssignerProtocol

  test.each([0, 1, 7])('reads what kafkajs writes for an assigner of version %i', (version) => {
    expect(decodeSubscription(MemberMetadata.encode({ version, topics: ['a'] }))).toMatchObject({
      topics: ['a'],
      ownedPartitions: [],
      generationId: -1,
    })
    const assignment = decodeAssignment(MemberAssignment.encode({ version, assignment: { a: [0, 2] } }))
    expect(assignment.assignedPartitions).toEqual([{ topic: 'a', partitions: [0, 2] }])
  })

  test('kafkajs reads what we write', () => {
    expect(MemberMetadata.decode(encodeSubscription({ topics: ['a'], rackId: 'r' })).topics).toEqual(['a'])
    const bytes = encodeAssignment({ assignedPartitions: [{ topic: 'a', partitions: [1] }] })
    expect(MemberAssignment.decode(bytes).assignment).toEqual({ a: [1] })
  })

  test('reads a future version as the latest known', () => {
    const bytes = Buffer.concat([encodeSubscription({ topics: ['a'], rackId: 'r' }), hex('01020304')])
    bytes.writeInt16BE(9)
    expect(decodeSubscription(bytes)).toMatchObject({ topics: ['a'], rackId: 'r' })
  })

  test('reads an empty assignment, and sticky history without a generation', () => {
    expect(decodeAssignment(Buffer.alloc(0)).assignedPartitions).toEqual([])
    expect(decodeStickyUserData(hex('00000001 000161 00000001 00000005'))).toEqual({
      previousAssignment: [{ topic: 'a', partitions: [5] }],
      generation: -1,
    })
  })
})

describe('brokerError', () => {
  test.each([
    ['NOT_COORDINATOR', 'BROKER_ERROR', true],
    ['TOPIC_AUTHORIZATION_FAILED', 'AUTHORIZATION_FAILED', false],
    ['SASL_AUTHENTICATION_FAILED', 'AUTHENTICATION_FAILED', false],
    ['UNSUPPORTED_VERSION', 'UNSUPPORTED_VERSION', false],
    ['FENCED_INSTANCE_ID', 'FENCED', false],
    ['FENCED_LEADER_EPOCH', 'BROKER_ERROR', true],
  ] as const)('%s becomes %s', (kafkaCode, code, retriable) => {
    expect(brokerError(KafkaCode[kafkaCode], 'Fetch', { topic: 't' })).toMatchObject({
      code,
      kafkaCode,
      retriable,
      topic: 't',
    })
  })

  test("names an unknown code, and escapes the broker's text", () => {
    const { message } = brokerError(9999, 'Fetch', { message: 'no\nway' })
    expect(message).toBe('Fetch: the broker answered ERROR_CODE_9999 (no\\u000away)')
  })
})
