import { type AnyApi, apis, ShareFetch } from '../../src/protocol/index.ts'
import type { Type } from '../../src/protocol/schema.ts'
import { consumerProtocolDefinitionChecks, definitionCheck, errorCodeCheck } from './definitions.ts'
import type { OracleCheck } from './oracle.ts'
import { consumerProtocolRoundTripChecks, roundTripChecks, type Sampling } from './round-trips.ts'

function withoutNullRecords(type: Type): Type {
  if (type.kind === 'records') return { ...type, nullableSince: Infinity }
  if (type.kind === 'array') return { ...type, element: withoutNullRecords(type.element) }
  if (type.kind !== 'struct') return type
  const fields = Object.entries(type.fields).map(([name, own]) => [
    name,
    { ...own, type: withoutNullRecords(own.type) },
  ])
  return { ...type, fields: Object.fromEntries(fields) }
}

/** The one place where a declaration allows more than Apache's: null `records` in a ShareFetch response. */
function asApacheHasIt(api: AnyApi): AnyApi {
  return api === ShareFetch ? { ...api, response: withoutNullRecords(api.response) } : api
}

/** Everything that holds Odradek's codecs against Apache's. */
export function codecChecks(sampling: Sampling): OracleCheck[] {
  return [
    ...apis.map(asApacheHasIt).flatMap((api) => [definitionCheck(api), ...roundTripChecks(api, sampling)]),
    ...consumerProtocolDefinitionChecks,
    ...consumerProtocolRoundTripChecks(sampling),
    errorCodeCheck,
  ]
}
