export { builtInAssignors } from './built-in.ts'
export { runAssignor } from './run-assignor.ts'
export type { Assignment, Assignor, AssignorInput, AssignorMember, AssignorName } from './types.ts'
