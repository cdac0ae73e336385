export { type GroupLagOptions, type GroupPartitionLag, groupLag, type PartitionLag } from './lag.ts'
