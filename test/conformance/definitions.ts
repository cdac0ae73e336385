// Compares the declarations with the JSON definitions inside the kafka-clients jar.
import { ConsumerProtocolAssignment, ConsumerProtocolSubscription } from '../../src/protocol/consumer-protocol.ts'
import { type AnyApi, isRetriableCode, KafkaCode, ZERO_UUID } from '../../src/protocol/index.ts'
import { isInVersion, type Type } from '../../src/protocol/schema.ts'
import { versionsOf } from '../protocol/arbitraries.ts'
import type { OracleCheck } from './oracle.ts'
import { same } from './report.ts'

interface ApacheField {
  name: string
  type: string
  versions: string
  nullableVersions?: string
  flexibleVersions?: string
  taggedVersions?: string
  tag?: number
  default?: unknown
  ignorable?: boolean
  fields?: ApacheField[]
}

interface Definition {
  apiKey?: number
  validVersions: string
  flexibleVersions: string
  latestVersionUnstable?: boolean
  fields: ApacheField[]
  commonStructs?: ApacheField[]
}

interface Declared {
  key?: number
  minVersion: number
  maxVersion: number
  flexibleSince: number
}

function range(text = 'none'): [number, number] {
  if (text === 'none') return [Infinity, -1]
  const [first, last = first] = text.split('-')
  return [parseInt(first!), text.endsWith('+') ? Infinity : parseInt(last!)]
}

function covers(text: string | undefined, version: number): boolean {
  const [first, last] = range(text)
  return first <= version && version <= last
}

function apacheDefault({ type, default: given }: ApacheField): unknown {
  if (given === 'null') return null
  const text = String((given as string | number | boolean | undefined) ?? '')
  if (type === 'int64') return BigInt(text)
  if (type.startsWith('int')) return Number(text)
  if (type === 'bool') return text === 'true'
  if (type === 'uuid') return text || ZERO_UUID
  return type === 'string' ? text : 'empty'
}

// Both sides are reduced to the same outline: per field, what matters in one version.
function apacheOutline(definition: Definition, fields: ApacheField[], version: number, all: number[]): object {
  const used = fields.filter((field) => all.some((each) => covers(field.versions, each)))
  const entries = used.map((field, position) => {
    const name = field.name[0]!.toLowerCase() + field.name.slice(1)
    const always = { position, default: apacheDefault(field) }
    if (!covers(field.versions, version))
      return [name, { ...always, absent: true, ignorable: field.ignorable ?? false }]
    if (field.flexibleVersions) throw new Error(`${name} has flexible versions of its own, which cannot be declared`)
    const element = field.type.replace('[]', '')
    const nested = field.fields ?? definition.commonStructs?.find((struct) => struct.name === element)?.fields
    const outline = {
      ...always,
      type: nested ? field.type.replace(element, 'struct') : field.type,
      nullable: covers(field.nullableVersions, version),
      tag: covers(field.taggedVersions, version) ? field.tag : undefined,
      fields: nested && apacheOutline(definition, nested, version, all),
    }
    return [name, outline]
  })
  return Object.fromEntries(entries)
}

function ourOutline(struct: Type, version: number): object | undefined {
  if (struct.kind !== 'struct') return undefined
  const entries = Object.entries(struct.fields).map(([name, field], position) => {
    const { type, tag, ignorable } = field
    const isEmpty = typeof type.zero === 'object' && field.default === type.zero
    const always = { position, default: isEmpty ? 'empty' : field.default }
    if (!isInVersion(field, version)) return [name, { ...always, absent: true, ignorable }]
    const outline = {
      ...always,
      type: type.kind === 'array' ? `[]${type.element.kind}` : type.kind,
      nullable: version >= type.nullableSince,
      tag,
      fields: ourOutline(type.kind === 'array' ? type.element : type, version),
    }
    return [name, outline]
  })
  return Object.fromEntries(entries)
}

function judgeMessage(text: string, declared: Declared, type: Type, what: string): void {
  const definition: Definition = JSON.parse(text.replace(/^\s*\/\/.*$/gm, ''))
  const [minVersion, latest] = range(definition.validVersions)
  const { key, flexibleSince } = declared
  same(
    what,
    { key, flexibleSince, minVersion: declared.minVersion },
    { key: definition.apiKey, flexibleSince: range(definition.flexibleVersions)[0], minVersion },
  )
  // Only the request's definition says whether the latest version is released.
  if (what !== 'response') same('maxVersion', declared.maxVersion, latest - (definition.latestVersionUnstable ? 1 : 0))
  const all = versionsOf(declared)
  for (const version of all) {
    same(`v${version} ${what}`, ourOutline(type, version), apacheOutline(definition, definition.fields, version, all))
  }
}

const behaviour = "agrees with Apache's definition"

export function definitionCheck(api: AnyApi): OracleCheck {
  return {
    api: api.name,
    behaviour,
    questions: [`definition ${api.name}Request`, `definition ${api.name}Response`],
    judge([request, response]) {
      judgeMessage(request, api, api.request, 'request')
      judgeMessage(response, api, api.response, 'response')
    },
  }
}

export const consumerProtocolDefinitionChecks: OracleCheck[] = Object.entries({
  ConsumerProtocolSubscription,
  ConsumerProtocolAssignment,
}).map(([name, type]) => ({
  api: name,
  behaviour,
  questions: [`definition ${name}`],
  judge: ([text]) => judgeMessage(text, { minVersion: 0, maxVersion: 3, flexibleSince: Infinity }, type, 'message'),
}))

export const errorCodeCheck: OracleCheck = {
  api: 'Error codes',
  behaviour: "have Apache's names and retriability",
  questions: ['errors'],
  judge([errors]: { name: string; code: string; retriable: boolean }[][]) {
    const ours = Object.entries(KafkaCode).map(([name, code]) => [name, { code, retriable: isRetriableCode(code) }])
    const theirs = errors!.map(({ name, code, retriable }) => [name, { code: Number(code), retriable }])
    same('KafkaCode', Object.fromEntries(ours), Object.fromEntries(theirs))
  },
}
