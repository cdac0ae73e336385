// The types of the methods that are left out. They are here so that a program which names them still compiles.
import type { TopicPartitions } from '../types.ts'
import type {
  AclOperationTypes,
  AclPermissionTypes,
  AclResourceTypes,
  ConfigResourceTypes,
  ResourcePatternTypes,
} from './constants.ts'

interface Outcome {
  errorCode: number
  errorMessage?: string
}

export interface Acl {
  principal: string
  host: string
  operation: AclOperationTypes
  permissionType: AclPermissionTypes
}
export interface AclResource {
  resourceType: AclResourceTypes
  resourceName: string
  resourcePatternType: ResourcePatternTypes
}
export type AclEntry = Acl & AclResource
type Names = 'resourceName' | 'principal' | 'host'
export type AclFilter = Omit<AclEntry, Names> & Partial<Pick<AclEntry, Names>>
export type MatchingAcl = AclEntry & Outcome
export type DescribeAclResource = AclResource & { acls: Acl[] }
export type DescribeAclResponse = Outcome & { throttleTime: number; resources: DescribeAclResource[] }
export type DeleteAclFilterResponses = Outcome & { matchingAcls: MatchingAcl[] }
export type DeleteAclResponse = { throttleTime: number; filterResponses: DeleteAclFilterResponses[] }

export type IResourceConfigEntry = { name: string; value: string }
export type IResourceConfig = { type: ConfigResourceTypes; name: string; configEntries: IResourceConfigEntry[] }

export type ReplicaAssignment = { partition: number; replicas: number[] }
export type PartitionReassignment = { topic: string; partitionAssignment: ReplicaAssignment[] }
export interface OngoingPartitionReassignment {
  partitionIndex: number
  replicas: number[]
  addingReplicas?: number[]
  removingReplicas?: number[]
}
export type OngoingTopicReassignment = { topic: string; partitions: OngoingPartitionReassignment[] }
export type ListPartitionReassignmentsResponse = { topics: OngoingTopicReassignment[] }

/** Each rejects with `KafkaJSNotImplemented`. */
export interface UnsupportedAdmin {
  // oxlint-disable-next-line typescript/no-explicit-any -- as kafkajs declares it
  alterConfigs(options: { validateOnly: boolean; resources: IResourceConfig[] }): Promise<any>
  createAcls(options: { acl: AclEntry[] }): Promise<boolean>
  describeAcls(filter: AclFilter): Promise<DescribeAclResponse>
  deleteAcls(options: { filters: AclFilter[] }): Promise<DeleteAclResponse>
  alterPartitionReassignments(options: { topics: PartitionReassignment[]; timeout?: number }): Promise<void>
  listPartitionReassignments(options: {
    topics?: TopicPartitions[]
    timeout?: number
  }): Promise<ListPartitionReassignmentsResponse>
}
