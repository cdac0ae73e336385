export * from './assignors/index.ts'
export { describeGroup, type GroupDescription, type MemberDescription } from './describe.ts'
export { Member, type MemberListener } from './member.ts'
export {
  type CommittedOffset,
  type FetchOffsetsOptions,
  GroupOffsets,
  isMembershipCode,
  type OffsetToCommit,
} from './offsets.ts'
export { check } from './refusals.ts'
export type { MemberInfo, MemberOptions } from './types.ts'
