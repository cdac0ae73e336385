export * from './apis/index.ts'
export {
  type Assignment,
  type AssignmentInput,
  decodeAssignment,
  decodeStickyUserData,
  decodeSubscription,
  encodeAssignment,
  encodeStickyUserData,
  encodeSubscription,
  type StickyUserData,
  type Subscription,
  type SubscriptionInput,
} from './consumer-protocol.ts'
export * from './error-codes.ts'
export * from './framing.ts'
export {
  type AnyApi,
  type Api,
  type RequestInput,
  type RequestOf,
  type ResponseInput,
  type ResponseOf,
  ZERO_UUID,
} from './schema.ts'
