// Programs use kafkajs through named imports and through its default export, so both are given.
import * as api from './api.ts'

export * from './api.ts'
export type * from './event-types.ts'
export type * from './types.ts'

const kafkajs: typeof api = { ...api }
export default kafkajs
