export const logLevel = { NOTHING: 0, ERROR: 1, WARN: 2, INFO: 4, DEBUG: 5 } as const
/** An enum in kafkajs, and so it takes any `number`. */
export type logLevel = number
