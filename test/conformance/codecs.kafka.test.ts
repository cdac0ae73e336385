import { expect, test } from 'vitest'
import { type AnyApi, Heartbeat } from '../../src/protocol/index.ts'
import { field, int16, int32, nullable, string, struct } from '../../src/protocol/schema.ts'
import { describeJvm } from '../support/index.ts'
import { codecChecks } from './codecs.ts'
import { definitionCheck } from './definitions.ts'
import { askOracle } from './oracle.ts'
import { failures } from './report.ts'
import { roundTripChecks } from './round-trips.ts'

const sampling = { seed: 1, numRuns: 12 }

describeJvm("Apache Kafka's own classes", () => {
  test('agree with every declaration', async () => {
    const results = await askOracle(codecChecks(sampling))
    expect(failures(results)).toEqual([])
    expect(results.length).toBeGreaterThan(300)
  }, 120_000)

  test('expose a field that is declared wrongly', async () => {
    const groupInstanceId = field(nullable(string), { since: 3, default: null })
    const right = { groupId: string, generationId: int32, memberId: string, groupInstanceId }
    const variants = {
      right,
      narrow: { ...right, generationId: int16 },
      late: { ...right, groupInstanceId: { ...groupInstanceId, since: 4 } },
      // The bytes of this one come back unchanged: only the values show the mistake.
      swapped: { memberId: string, generationId: int32, groupId: string, groupInstanceId },
      wrongDefault: { ...right, groupInstanceId: { ...groupInstanceId, default: '' } },
      ignorable: { ...right, groupInstanceId: { ...groupInstanceId, ignorable: true } },
    }
    const checks = Object.entries(variants).flatMap(([name, fields]) => {
      const api: AnyApi = { ...Heartbeat, request: struct(fields) }
      const label = (behaviour: string) => (check: ReturnType<typeof definitionCheck>) => ({
        ...check,
        api: name,
        behaviour,
      })
      return [label('definition')(definitionCheck(api)), ...roundTripChecks(api, sampling).map(label('round trip'))]
    })
    const failed = failures(await askOracle(checks))
    expect([...new Set(failed.map(({ api, behaviour }) => `${api}: ${behaviour}`))]).toEqual([
      'narrow: definition',
      'narrow: round trip',
      'late: definition',
      'late: round trip',
      'swapped: definition',
      'swapped: round trip',
      'wrongDefault: definition',
      'ignorable: definition',
    ])
    expect(failed[0]!.detail).toBe("v0 request.generationId.type is 'int16', expected 'int32'")
  }, 120_000)
})
