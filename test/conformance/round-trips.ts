// Sends generated messages through Java's classes. Bytes must come back unchanged, and Java must see the values we meant.
import fc from 'fast-check'
import { ConsumerProtocolAssignment, ConsumerProtocolSubscription } from '../../src/protocol/consumer-protocol.ts'
import {
  type AnyApi,
  encodeAssignment,
  encodeRequest,
  encodeResponse,
  encodeSubscription,
} from '../../src/protocol/index.ts'
import { isInVersion, type Type } from '../../src/protocol/schema.ts'
import { valueOf, versionsOf } from '../protocol/arbitraries.ts'
import type { OracleCheck } from './oracle.ts'
import { same } from './report.ts'

export interface Sampling {
  seed: number
  /** Messages per version and direction. */
  numRuns: number
}

/** What Apache's JsonConverter gives for a value: numbers as text, no default tags, and only the size of records. */
function asJava(type: Type, version: number, value: any): unknown {
  if (value === null) return null
  if (type.kind === 'array') return value.map((item: unknown) => asJava(type.element, version, item))
  if (type.kind === 'bool') return value
  if (type.kind === 'bytes') return value.toString('base64')
  if (type.kind !== 'struct') return String(value)
  const json: Record<string, unknown> = {}
  for (const [name, field] of Object.entries(type.fields)) {
    if (!isInVersion(field, version)) continue
    if (field.type.kind === 'records' && value[name] !== null) {
      json[`${name}SizeInBytes`] = String(value[name].length)
      continue
    }
    const converted = asJava(field.type, version, value[name])
    const isDefault = () => JSON.stringify(converted) === JSON.stringify(asJava(field.type, version, field.default))
    if (field.tag === undefined || !isDefault()) json[name] = converted
  }
  return json
}

function roundTrip(
  subject: { api: string; version: number; kind: string; className: string; type: Type },
  encode: (value: any) => Buffer,
  sampling: Sampling,
): OracleCheck {
  const { api, version, kind, className, type } = subject
  const values = fc.sample(valueOf(type, version), sampling)
  const encoded = values.map((value) => encode(value).toString('hex'))
  return {
    api,
    version,
    behaviour: `${kind} makes the round trip through Java`,
    questions: encoded.map((hex) => `${kind} ${className} ${version} ${hex}`),
    judge(answers) {
      for (const [index, { hex, fields }] of answers.entries()) {
        same(`Java's view of the ${kind}`, fields, asJava(type, version, values[index]))
        same("Java's encoding", hex, encoded[index])
      }
    },
  }
}

export function roundTripChecks(api: AnyApi, sampling: Sampling): OracleCheck[] {
  const header = { correlationId: 0x01020304, clientId: 'conformance' }
  const encoders = [
    ['request', 'RequestData', (version: number, body: unknown) => encodeRequest(api, version, header, body)],
    ['response', 'ResponseData', (version: number, body: unknown) => encodeResponse(api, version, 5, body)],
  ] as const
  return encoders.flatMap(([kind, suffix, encode]) =>
    versionsOf(api).map((version) => {
      const subject = { api: api.name, version, kind, className: api.name + suffix, type: api[kind] }
      return roundTrip(subject, (body) => encode(version, body).subarray(4), sampling)
    }),
  )
}

export function consumerProtocolRoundTripChecks(sampling: Sampling): OracleCheck[] {
  const encoders = [
    ['ConsumerProtocolSubscription', ConsumerProtocolSubscription, encodeSubscription],
    ['ConsumerProtocolAssignment', ConsumerProtocolAssignment, encodeAssignment],
  ] as const
  return encoders.flatMap(([name, type, encode]) =>
    [0, 1, 2, 3].map((version) => {
      const subject = { api: name, version, kind: 'message', className: name, type }
      return roundTrip(subject, (value) => encode(value, version).subarray(2), sampling)
    }),
  )
}
