import { type AnyApi, KafkaCode, type RequestOf, type ResponseInput } from '../../protocol/index.ts'
import type { Group } from '../groups/group.ts'
import type { Client } from '../groups/membership.ts'
import type { PartitionLog } from '../log/partition-log.ts'
import type { Partition } from '../log/topic.ts'
import type { Broker } from '../network/broker.ts'
import type { Connection } from '../network/connection.ts'
import type { ClusterState, TopicRef } from '../state.ts'

export interface Context {
  cluster: ClusterState
  broker: Broker
  connection: Connection
  version: number
  clientId: string
  /** When not 0, change nothing and put this error code wherever the API reports errors. */
  fault: number
}

export interface Service<A extends AnyApi = AnyApi> {
  api: A
  answer(request: RequestOf<A>, context: Context): ResponseInput<A> | Promise<ResponseInput<A>>
}

export function service<A extends AnyApi>(api: A, answer: Service<A>['answer']): Service<A> {
  return { api, answer }
}

export function endpoint({ nodeId, host, port, rack }: Broker): Pick<Broker, 'nodeId' | 'host' | 'port' | 'rack'> {
  return { nodeId, host, port, rack }
}

/** The error code for a client whose idea of the leader epoch is `epoch`. */
export function checkLeaderEpoch(log: PartitionLog, epoch: number): number {
  if (epoch < 0 || epoch === log.leaderEpoch) return KafkaCode.NONE
  return epoch < log.leaderEpoch ? KafkaCode.FENCED_LEADER_EPOCH : KafkaCode.UNKNOWN_LEADER_EPOCH
}

/** The partition if this broker leads it, or else the error code. */
export function ledPartition(context: Context, topic: TopicRef, index: number, epoch = -1): Partition | number {
  const partition = context.fault || context.cluster.findPartition(topic, index)
  if (typeof partition === 'number') return partition
  const { log } = partition
  return (
    checkLeaderEpoch(log, epoch) ||
    (log.leader === context.broker.nodeId ? partition : KafkaCode.NOT_LEADER_OR_FOLLOWER)
  )
}

export function clientOf({ clientId }: Context): Client {
  return { clientId, clientHost: '/127.0.0.1' }
}

/** The group if this broker coordinates it, or else the error code. */
export function coordinated({ cluster, broker, fault }: Context, groupId: string): Group | number {
  if (fault) return fault
  const group = cluster.group(groupId)
  return group.coordinator === broker.nodeId ? group : KafkaCode.NOT_COORDINATOR
}

/** Resolves when `ready` says so, after `maxWaitMs`, or when the client has gone. */
export function longPoll({ cluster, connection }: Context, maxWaitMs: number, ready: () => boolean): Promise<void> {
  return new Promise((resolve) => {
    const finish = (): void => {
      clearTimeout(timer)
      cluster.watchers.delete(check)
      resolve()
    }
    const check = (): void => {
      if (!connection.open || ready()) finish()
    }
    const timer = setTimeout(finish, maxWaitMs)
    cluster.watchers.add(check)
    check()
  })
}
