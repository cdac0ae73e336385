// Never run: types.test.ts hands this file to the compiler.
import { expectTypeOf } from 'vitest'
import {
  ApiVersions,
  encodeRequest,
  encodeResponse,
  type Fetch,
  Heartbeat,
  type RequestInput,
  type ResponseOf,
} from '../../src/protocol/index.ts'

const header = { correlationId: 1 }
const beat = { groupId: 'g', generationId: 2, memberId: 'm' }

type Partition = ResponseOf<typeof Fetch>['responses'][number]['partitions'][number]
expectTypeOf<Partition['highWatermark']>().toEqualTypeOf<bigint>()
expectTypeOf<Partition['records']>().toEqualTypeOf<Buffer | null>()
expectTypeOf<Partition['currentLeader']>().toEqualTypeOf<{ leaderId: number; leaderEpoch: number }>()
expectTypeOf<RequestInput<typeof Heartbeat>>().toEqualTypeOf<{
  groupId: string
  generationId: number
  memberId: string
  groupInstanceId?: string | null
}>()
// @ts-expect-error a required field is missing
encodeRequest(Heartbeat, 4, header, { groupId: 'g', memberId: 'm' })
// @ts-expect-error a field is misspelled
encodeRequest(Heartbeat, 4, header, { ...beat, groupInstanceID: 'i' })
// @ts-expect-error the field is not nullable
encodeRequest(Heartbeat, 4, header, { ...beat, groupId: null })
// @ts-expect-error an int64 takes a bigint
encodeResponse(ApiVersions, 3, 1, { errorCode: 0, apiKeys: [], finalizedFeaturesEpoch: 1 })
