import { Coordinator } from '../cluster/index.ts'
import { OdradekError } from '../errors.ts'
import { dialects } from '../group/dialects.ts'
import { Member } from '../group/index.ts'
import { type TopicPartition, topicPartition } from '../partitions.ts'
import { HEARTBEAT_INTERVAL_MS, MAX_PROCESSING_MS, SESSION_TIMEOUT_MS } from '../processing/options.ts'
import type { Processing } from '../processing/processing.ts'
import { ShareGroupHeartbeat } from '../protocol/index.ts'
import type { Router } from './router.ts'
import type { AnyShareOptions, ShareConsumerEvents } from './types.ts'

/** Keeps the consumer in its share group, and gives the router its assignment. */
export class Membership {
  readonly #processing: Processing<ShareConsumerEvents>
  readonly #member: Member
  #suspended = false

  constructor(processing: Processing<ShareConsumerEvents>, router: Router, { groupId, rack }: AnyShareOptions) {
    const { cluster, reporter, lifecycle } = processing
    const revoke = async (partitions: TopicPartition[]): Promise<void> => {
      router.revoke(partitions)
      reporter.emit('revoked', { partitions: partitions.map(topicPartition) })
    }
    const options = {
      groupId,
      rack,
      protocol: 'share' as const,
      sessionTimeoutMs: SESSION_TIMEOUT_MS,
      heartbeatIntervalMs: HEARTBEAT_INTERVAL_MS,
      rebalanceTimeoutMs: MAX_PROCESSING_MS,
    }
    this.#processing = processing
    this.#member = new Member(cluster, new Coordinator(cluster, groupId), options, {
      assign: async (added) => {
        router.assign(added)
        reporter.info(`assigned ${added.length} partitions, and now has ${router.routes.size}`)
        reporter.emit('assigned', { partitions: added.map(topicPartition), assignment: router.assignment })
      },
      revoke,
      lose: revoke,
      // Locks, not membership, say which records are ours.
      fenced: () => {},
      warn: (error) => reporter.warn(error),
      fatal: lifecycle.fail,
    })
    lifecycle.on('stop', () => this.#member.freeze())
  }

  get info(): Member['info'] {
    return this.#member.info
  }

  async checkSupport(): Promise<void> {
    const channel = this.#processing.cluster.anyChannel()
    // If this broker has just gone, the first heartbeat finds out instead.
    const version = await channel.version(ShareGroupHeartbeat).catch(() => undefined)
    if (version === -1) throw new OdradekError('UNSUPPORTED_VERSION', dialects.share.unsupported)
  }

  /** For when a read begins: a member that does not read would only keep partitions from those that do. */
  join(): void {
    const { lifecycle, subscription } = this.#processing
    const subscribe = (): void => {
      subscription.onChange(subscribe)
      if (!lifecycle.stopping) this.#member.subscribe(subscription.topics)
    }
    lifecycle.connect().then(subscribe).catch(lifecycle.fail)
    subscription.warnIfEmpty()
  }

  /** A suspended member is out of the group. */
  suspend(suspended: boolean): void {
    if (suspended !== this.#suspended) this.#member[suspended ? 'suspend' : 'resume']()
    this.#suspended = suspended
  }

  leave(): Promise<void> {
    return this.#member.leave()
  }
}
