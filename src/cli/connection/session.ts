import { Admin, type IsolationOptions } from '../../admin/index.ts'
import type { ClientOptions } from '../../client/options.ts'
import type { TopicPartition } from '../../partitions.ts'
import { logger } from '../messages.ts'
import { connectionOptions } from './options.ts'
import type { Settings } from './settings.ts'

/** A partition's first offset, and the one after its last. */
export interface Extent extends TopicPartition {
  start: bigint
  end: bigint
}

/** A command's way to the cluster. Its `Admin` connects only if it is used. */
export class Session {
  readonly admin: Admin
  /** For the command's consumers and producers. */
  readonly options: ClientOptions & { signal: AbortSignal }
  readonly isolation: IsolationOptions['isolation']

  private constructor(settings: Settings, signal: AbortSignal) {
    const { isolation, ...connection } = connectionOptions(settings)
    this.options = { ...connection, logger, signal }
    this.isolation = isolation
    this.admin = new Admin(this.options)
  }

  static async run(settings: Settings, signal: AbortSignal, work: (session: Session) => Promise<void>): Promise<void> {
    const session = new Session(settings, signal)
    try {
      await work(session)
    } finally {
      await session.admin.close()
    }
  }

  /** These partitions of each topic, or all of them. */
  async partitions(topics: readonly string[], numbers?: readonly number[]): Promise<TopicPartition[]> {
    return (await this.admin.describeTopics(topics)).flatMap(({ topic, partitions }) =>
      (numbers ?? partitions.map(({ partition }) => partition)).map((partition) => ({ topic, partition })),
    )
  }

  /** In the order of `partitions`. */
  async offsets(partitions: readonly TopicPartition[], at: 'earliest' | 'latest' | Date): Promise<bigint[]> {
    return (await this.admin.listOffsets(partitions, at, { isolation: this.isolation })).map(({ offset }) => offset)
  }

  /** In the order of `partitions`. Each ends at `until`. */
  async extents(partitions: readonly TopicPartition[], until: 'latest' | Date = 'latest'): Promise<Extent[]> {
    const [starts, ends] = await Promise.all([this.offsets(partitions, 'earliest'), this.offsets(partitions, until)])
    return partitions.map(({ topic, partition }, index) => {
      return { topic, partition, start: starts[index] as bigint, end: ends[index] as bigint }
    })
  }
}
