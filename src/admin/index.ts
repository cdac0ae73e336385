export { type GroupLagOptions, type GroupPartitionLag, groupLag } from './lag.ts'
