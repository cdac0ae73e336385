import type { Cluster } from '../cluster/index.ts'
import { isRetriable, OdradekError } from '../errors.ts'
import { byTopic, groupBy, partitionKey } from '../partitions.ts'
import { brokerError, KafkaCode, OffsetForLeaderEpoch } from '../protocol/index.ts'
import type { Cursor, Gap, Position } from './cursor.ts'
import type { OffsetFinder } from './offset-finder.ts'

/** Below this version the request needs a permission that consumers do not have. */
const FIRST_CONSUMER_VERSION = 3
/** Enough refreshes of metadata for a second broker to be asked. */
const STALE_METADATA_ATTEMPTS = 8

/** A cursor as it was when its check began. */
interface Subject {
  cursor: Cursor
  topic: string
  version: number
  position: Position
}

/** Asks leaders whether positions still exist: after a leader change (KIP-320), and after OFFSET_OUT_OF_RANGE. */
export class PositionChecks {
  readonly #cluster: Cluster
  readonly #fatal: (error: unknown) => void
  readonly #finder: OffsetFinder
  #waiting: Subject[] = []

  constructor(cluster: Cluster, finder: OffsetFinder, fatal: (error: unknown) => void) {
    this.#cluster = cluster
    this.#fatal = fatal
    this.#finder = finder
  }

  begin(cursor: Cursor, position: Position): void {
    cursor.setChecking(true)
    if (this.#waiting.length === 0) queueMicrotask(() => this.#send())
    this.#waiting.push({ cursor, topic: cursor.topic, version: cursor.version, position })
  }

  #send(): void {
    const groups = groupBy(this.#waiting, ({ cursor }) => `${cursor.leader} ${cursor.check}`)
    this.#waiting = []
    for (const subjects of groups.values()) this.#check(subjects).catch(this.#fatal)
  }

  async #check(subjects: Subject[]): Promise<void> {
    const { leader, check } = (subjects[0] as Subject).cursor
    try {
      const validated = await this.#checkEpochs(leader, subjects.filter(isCurrent))
      if (check === 'range') await Promise.all(validated.map((subject) => this.#checkRange(subject)))
      else for (const { cursor } of validated.filter(isCurrent)) cursor.passCheck('epoch')
    } catch (error) {
      if (!isRetriable(error)) throw error
      this.#cluster.metadata.requestRefresh()
      for (const { cursor } of subjects.filter(isCurrent)) cursor.retryLater(error)
    }
    for (const { cursor } of subjects) cursor.setChecking(false)
  }

  /** Gives the subjects whose log is not known to have been cut. */
  async #checkEpochs(leader: number, subjects: Subject[]): Promise<Subject[]> {
    const hasEpoch = ({ cursor, position }: Subject): boolean => position.leaderEpoch >= 0 && cursor.leaderEpoch >= 0
    const asked = subjects.filter(hasEpoch)
    if (asked.length === 0) return subjects
    const channel = this.#cluster.channel(leader, 'admin')
    if ((await channel.version(OffsetForLeaderEpoch)) < FIRST_CONSUMER_VERSION) return subjects
    const { topics } = await channel.send(OffsetForLeaderEpoch, {
      replicaId: -1,
      topics: byTopic(asked, (topic, group) => ({
        topic,
        partitions: group.map(({ cursor, position }) => ({
          partition: cursor.partition,
          currentLeaderEpoch: cursor.leaderEpoch,
          leaderEpoch: position.leaderEpoch,
        })),
      })),
    })
    const answers = new Map(
      topics.flatMap(({ topic, partitions }) => partitions.map((end) => [partitionKey({ ...end, topic }), end])),
    )
    const intact = subjects.filter((subject) => !hasEpoch(subject))
    const replaced: Subject[] = []
    for (const subject of asked.filter(isCurrent)) {
      const { cursor, position } = subject
      const end = answers.get(partitionKey(cursor))
      if (end?.errorCode !== 0) this.#refused(cursor, end?.errorCode ?? KafkaCode.UNKNOWN_SERVER_ERROR, channel.address)
      else if (end.endOffset >= position.offset) intact.push(subject)
      else if (end.endOffset >= 0n && end.leaderEpoch >= 0)
        this.#move(subject, { offset: end.endOffset, leaderEpoch: end.leaderEpoch }, 'truncated')
      // A log in an old message format keeps no epochs.
      else if (position.leaderEpoch <= cursor.leaderEpoch) intact.push(subject)
      // An epoch that the leader has never heard of is from another log, unless that leader has been deposed.
      else if (cursor.failures < STALE_METADATA_ATTEMPTS) {
        this.#refused(cursor, KafkaCode.UNKNOWN_LEADER_EPOCH, channel.address)
      } else replaced.push(subject)
    }
    await Promise.all(
      replaced.map(async (subject) => this.#move(subject, await this.#find(subject, 'earliest'), 'truncated')),
    )
    return intact
  }

  async #checkRange(subject: Subject): Promise<void> {
    const { cursor, position } = subject
    const [start, end] = await Promise.all([this.#find(subject, 'earliest'), this.#find(subject, 'latest')])
    if (position.offset < start.offset) this.#move(subject, start, 'deleted')
    // With no epoch to say where the logs part, any record may be unread.
    else if (position.offset > end.offset) this.#move(subject, cursor.sought ? end : start, 'out-of-range')
    else if (isCurrent(subject)) cursor.passCheck('range')
  }

  async #find({ cursor }: Subject, spec: 'earliest' | 'latest'): Promise<Position> {
    const position = await this.#finder.findPosition(cursor, spec, false)
    if (position) return position
    throw new OdradekError('TOPIC_NOT_FOUND', `Partition ${partitionKey(cursor)} does not exist`, { retriable: true })
  }

  #move(subject: Subject, { offset: to, leaderEpoch }: Position, reason: Gap['reason']): void {
    if (!isCurrent(subject)) return
    const { cursor, position } = subject
    const { topic, partition } = cursor
    if (!cursor.hasChunks) cursor.owner.outOfRange({ topic, partition, from: position.offset, to, reason }, leaderEpoch)
    // Unread chunks may come from the part that was cut. The check runs again from the read position.
    else cursor.moveTo(cursor.position)
  }

  #refused(cursor: Cursor, errorCode: number, broker: string): void {
    const { topic, partition } = cursor
    const what = `Checking the position in ${partitionKey(cursor)}`
    const error = brokerError(errorCode, what, { topic, partition, broker })
    if (error.code === 'AUTHORIZATION_FAILED') throw error
    this.#cluster.metadata.requestRefresh()
    cursor.retryLater(error)
  }
}

function isCurrent({ cursor, version }: Subject): boolean {
  return cursor.version === version
}
