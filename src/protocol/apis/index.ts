import type { AnyApi } from '../schema.ts'
import * as admin from './admin.ts'
import * as classicGroup from './classic-group.ts'
import * as connection from './connection.ts'
import * as consumerGroup from './consumer-group.ts'
import * as fetch from './fetch.ts'
import * as metadata from './metadata.ts'
import * as offsets from './offsets.ts'
import * as produce from './produce.ts'
import * as shareGroup from './share-group.ts'

export * from './admin.ts'
export * from './classic-group.ts'
export * from './connection.ts'
export * from './consumer-group.ts'
export * from './fetch.ts'
export * from './metadata.ts'
export * from './offsets.ts'
export * from './produce.ts'
export * from './share-group.ts'

/** Every declared API, in order of key. */
export const apis: readonly AnyApi[] = [
  admin,
  classicGroup,
  connection,
  consumerGroup,
  fetch,
  metadata,
  offsets,
  produce,
  shareGroup,
]
  .flatMap((module): AnyApi[] => Object.values(module))
  .sort((a, b) => a.key - b.key)

export function apiByKey(key: number): AnyApi | undefined {
  return apis.find((api) => api.key === key)
}
