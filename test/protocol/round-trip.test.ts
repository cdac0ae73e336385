import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { OdradekError } from '../../src/errors.ts'
import { ConsumerProtocolAssignment, ConsumerProtocolSubscription } from '../../src/protocol/consumer-protocol.ts'
import {
  type Assignment,
  apis,
  decodeAssignment,
  decodeRequest,
  decodeResponse,
  decodeStickyUserData,
  decodeSubscription,
  encodeAssignment,
  encodeRequest,
  encodeResponse,
  encodeStickyUserData,
  encodeSubscription,
  type Subscription,
} from '../../src/protocol/index.ts'
import { valueOf, versionsOf } from './arbitraries.ts'

const seed = 20260
const HOSTILE = [[0xff], [0], [0x7f, 0xff, 0xff, 0xff], [0x80, 0, 0, 0], [0xff, 0xff, 0xff, 0xff, 0x0f], [0x80, 0x80]]
const mutation = fc.tuple(
  fc.nat(),
  fc.oneof(fc.constantFrom(...HOSTILE), fc.uint8Array({ minLength: 1, maxLength: 3 })),
)
const mutations = fc.sample(mutation, { seed, numRuns: 60 })

function outcome(decode: (bytes: Buffer) => unknown, bytes: Buffer): string {
  try {
    decode(bytes)
    return 'decoded'
  } catch (error) {
    if (error instanceof OdradekError) return error.code
    throw error
  }
}

/** What becomes of `bytes` when they are cut short, and when they are overwritten in places. */
function damage(decode: (bytes: Buffer) => unknown, bytes: Buffer) {
  const cuts = mutations.map(([at]) => bytes.subarray(0, at % bytes.length)).concat([bytes.subarray(0, -1)])
  const mutants = mutations.map(([at, patch]) => {
    const copy = Buffer.from(bytes)
    Buffer.from(patch).copy(copy, at % bytes.length)
    return copy
  })
  const outcomes = (inputs: Buffer[]) => [...new Set(inputs.map((input) => outcome(decode, input)))]
  return { cut: outcomes(cuts), mutated: outcomes(mutants) }
}

describe.each(apis)('$name', (api) => {
  const header = { correlationId: 7, clientId: 'k\u00e4fer' }

  test('requests and responses survive a round trip in every version', () => {
    for (const version of versionsOf(api)) {
      const property = fc.property(valueOf(api.request, version), valueOf(api.response, version), (ask, answer) => {
        const request = encodeRequest(api, version, header, ask)
        const response = encodeResponse(api, version, 7, answer)
        expect([request.readInt32BE(), response.readInt32BE()]).toEqual([request.length - 4, response.length - 4])
        const { api: found, ...decoded } = decodeRequest(request.subarray(4))
        expect(found).toBe(api)
        expect(decoded).toEqual({ version, ...header, body: ask })
        expect(decodeResponse(api, version, response.subarray(4))).toEqual({ correlationId: 7, body: answer })
      })
      fc.assert(property, { seed, numRuns: 10 })
    }
  })

  test('cut bytes are refused, and mutated bytes give a result or a coded error', () => {
    for (const version of versionsOf(api)) {
      const pair = fc.tuple(valueOf(api.request, version), valueOf(api.response, version))
      for (const [ask, answer] of fc.sample(pair, { seed, numRuns: 2, unbiased: true })) {
        const request = damage(decodeRequest, encodeRequest(api, version, header, ask).subarray(4))
        const frame = encodeResponse(api, version, 7, answer).subarray(4)
        const response = damage((bytes) => decodeResponse(api, version, bytes), frame)
        expect([request.cut, response.cut]).toEqual([['MALFORMED_MESSAGE'], ['MALFORMED_MESSAGE']])
        expect(['decoded', 'MALFORMED_MESSAGE', 'UNSUPPORTED_VERSION']).toEqual(expect.arrayContaining(request.mutated))
        expect(['decoded', 'MALFORMED_MESSAGE']).toEqual(expect.arrayContaining(response.mutated))
      }
    }
  })
})

test.each([0, 1, 2, 3])(
  'consumer protocol version %i survives a round trip, and damage gives coded errors',
  (version) => {
    const subscriptions = valueOf(ConsumerProtocolSubscription, version) as fc.Arbitrary<Subscription>
    const assignments = valueOf(ConsumerProtocolAssignment, version) as fc.Arbitrary<Assignment>
    const property = fc.property(subscriptions, assignments, (subscription, assignment) => {
      const sticky = { previousAssignment: assignment.assignedPartitions, generation: subscription.generationId }
      for (const [value, bytes, decode] of [
        [subscription, encodeSubscription(subscription, version), decodeSubscription],
        [assignment, encodeAssignment(assignment, version), decodeAssignment],
        [sticky, encodeStickyUserData(sticky), decodeStickyUserData],
      ] as const) {
        expect(decode(bytes)).toEqual(value)
        const { cut, mutated } = damage(decode, bytes)
        expect(['decoded', 'MALFORMED_MESSAGE']).toEqual(expect.arrayContaining([...cut, ...mutated]))
      }
    })
    fc.assert(property, { seed, numRuns: 15 })
  },
)
