import type { Admin } from '../../admin/index.ts'
import type { ClusterOptions } from '../../cluster/index.ts'
import type { OdradekError } from '../../errors.ts'
import { describeGroup } from '../admin/groups.ts'
import type { Link } from '../link.ts'
import { autoCreate } from '../topics.ts'
import type { GroupDescription } from '../types.ts'

/** What a consumer asks the brokers outside a run. It stays connected only from `connect` to `run`. */
export class Lookups {
  readonly #link: Link<Admin>
  readonly #options: ClusterOptions
  #keep = false
  #asking = 0

  constructor(link: Link<Admin>, options: ClusterOptions) {
    this.#link = link
    this.#options = options
  }

  connect(keep: boolean): Promise<void> {
    this.#keep = keep
    return this.#ask(async () => {})
  }

  /** Lets the broker create missing topics, or else refuses them. */
  checkTopics(names: readonly string[], allowAutoTopicCreation: boolean): Promise<void> {
    return this.#ask(async (admin) => {
      await admin.describeTopics(names).catch((error: OdradekError) => {
        if (error.code !== 'TOPIC_NOT_FOUND' || !allowAutoTopicCreation) throw error
        return autoCreate(this.#options, names)
      })
    })
  }

  describeGroup(groupId: string): Promise<GroupDescription> {
    return this.#ask((admin) => describeGroup(admin, groupId))
  }

  /** Hangs up once no question is open. */
  release(): void {
    this.#keep = false
    if (this.#asking === 0) void this.#link.close()
  }

  /** Hangs up now, and open questions reject. */
  close(): Promise<void> {
    this.#keep = false
    return this.#link.close()
  }

  async #ask<Answer>(question: (admin: Admin) => Promise<Answer>): Promise<Answer> {
    this.#asking++
    try {
      return await this.#link.use(question)
    } finally {
      if (--this.#asking === 0 && !this.#keep) void this.#link.close()
    }
  }
}
