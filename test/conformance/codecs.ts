import { apis } from '../../src/protocol/index.ts'
import { consumerProtocolDefinitionChecks, definitionCheck, errorCodeCheck } from './definitions.ts'
import type { OracleCheck } from './oracle.ts'
import { consumerProtocolRoundTripChecks, roundTripChecks, type Sampling } from './round-trips.ts'

/** Everything that holds Odradek's codecs against Apache's. */
export function codecChecks(sampling: Sampling): OracleCheck[] {
  return [
    ...apis.flatMap((api) => [definitionCheck(api), ...roundTripChecks(api, sampling)]),
    ...consumerProtocolDefinitionChecks,
    ...consumerProtocolRoundTripChecks(sampling),
    errorCodeCheck,
  ]
}
