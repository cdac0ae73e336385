// Kafka's numbers, which kafkajs declares as enums. An enum takes any `number`, and so do these types.

export const ConfigResourceTypes = { UNKNOWN: 0, TOPIC: 2, BROKER: 4, BROKER_LOGGER: 8 } as const
export type ConfigResourceTypes = number

export const ConfigSource = numbered(
  'UNKNOWN',
  'TOPIC_CONFIG',
  'DYNAMIC_BROKER_CONFIG',
  'DYNAMIC_DEFAULT_BROKER_CONFIG',
  'STATIC_BROKER_CONFIG',
  'DEFAULT_CONFIG',
  'DYNAMIC_BROKER_LOGGER_CONFIG',
)
export type ConfigSource = number

export const AclResourceTypes = numbered(
  'UNKNOWN',
  'ANY',
  'TOPIC',
  'GROUP',
  'CLUSTER',
  'TRANSACTIONAL_ID',
  'DELEGATION_TOKEN',
)
export type AclResourceTypes = number

export const AclPermissionTypes = numbered('UNKNOWN', 'ANY', 'DENY', 'ALLOW')
export type AclPermissionTypes = number

export const AclOperationTypes = numbered(
  'UNKNOWN',
  'ANY',
  'ALL',
  'READ',
  'WRITE',
  'CREATE',
  'DELETE',
  'ALTER',
  'DESCRIBE',
  'CLUSTER_ACTION',
  'DESCRIBE_CONFIGS',
  'ALTER_CONFIGS',
  'IDEMPOTENT_WRITE',
)
export type AclOperationTypes = number

export const ResourcePatternTypes = numbered('UNKNOWN', 'ANY', 'MATCH', 'LITERAL', 'PREFIXED')
export type ResourcePatternTypes = number

function numbered<Name extends string>(...names: Name[]): Readonly<Record<Name, number>> {
  return Object.fromEntries(names.map((name, index) => [name, index])) as Record<Name, number>
}
