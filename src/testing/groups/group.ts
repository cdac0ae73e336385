import { KafkaCode } from '../../protocol/index.ts'
import type { Config } from '../configs.ts'
import type { Partition } from '../log/topic.ts'
import { Commits } from './commits.ts'
import type { MemberClaim, Membership } from './membership.ts'

/** All that goes by one group id. It has a coordinator and a config even before the group exists. */
export class Group {
  readonly id: string
  readonly config: Config
  readonly commits = new Commits()
  #coordinator: number
  #membership: Membership | undefined

  constructor(id: string, coordinator: number, config: Config) {
    this.id = id
    this.#coordinator = coordinator
    this.config = config
  }

  /** A node id, or -1 while there is none. */
  get coordinator(): number {
    return this.#coordinator
  }

  /** Undefined until a member joins. */
  get membership(): Membership | undefined {
    return this.#membership
  }

  get exists(): boolean {
    return this.#membership !== undefined || !this.commits.empty
  }

  moveCoordinator(nodeId: number): void {
    this.#coordinator = nodeId
    this.#membership?.handOver()
  }

  /** A group speaks one protocol, and can change it only while empty. A share group never changes. */
  adopt<M extends Membership>(kind: new (...args: never[]) => M, create: () => M): M | undefined {
    const old = this.#membership
    if (old instanceof kind) return old
    const membership = create()
    const shares = membership.protocol === 'share' || old?.protocol === 'share'
    if (shares ? this.exists : old?.empty === false) return undefined
    old?.close()
    this.#membership = membership
    return membership
  }

  /** The error code for a commit by this member. */
  checkCommit(claim: MemberClaim): number {
    if (this.#membership) return this.#membership.checkCommit(claim)
    if (claim.generation < 0) return KafkaCode.NONE
    return this.exists ? KafkaCode.UNKNOWN_MEMBER_ID : KafkaCode.GROUP_ID_NOT_FOUND
  }

  /** Applies `offsets.retention.minutes` to what dates from `cutoff` or before. A group goes with its last commit. */
  expireCommits(cutoff: number): Partition[] {
    const { commits } = this
    const membership = this.#membership
    const emptySince = membership?.emptySince
    const old = commits.partitions().filter((each) => (emptySince ?? commits.writtenAt(each)) <= cutoff)
    const subscribed = old.length > 0 && membership ? membership.subscribedTopics() : new Set()
    const expired = subscribed ? old.filter((each) => !subscribed.has(each.topic.name) && !commits.isPending(each)) : []
    for (const partition of expired) commits.delete(partition)
    const abandoned = expired.length > 0 || (emptySince !== undefined && emptySince <= cutoff)
    if (abandoned && commits.empty && membership?.empty) this.delete()
    return expired
  }

  delete(): void {
    this.#membership?.close()
    this.#membership = undefined
    this.commits.clear()
  }
}
