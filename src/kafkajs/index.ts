// Programs use kafkajs through named imports and through its default export, so both are given.
import * as api from './api.ts'

export type * from './admin/types.ts'
export type * from './admin/unsupported-types.ts'
export * from './api.ts'
export type * from './consumer/types.ts'
export type * from './event-types.ts'
export type * from './producer/types.ts'
export type * from './types.ts'

const kafkajs: typeof api = { ...api }
export default kafkajs
