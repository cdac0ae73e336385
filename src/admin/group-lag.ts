import { checkedElsewhere, fields, text } from '../client/checks.ts'
import { type ClientOptions, clientChecks, clientHints } from '../client/options.ts'
import { invalidOption } from '../errors.ts'
import { selectTopics } from '../processing/topics.ts'
import { Admin } from './admin.ts'
import * as checks from './checks.ts'
import type { GroupPartitionLag, IsolationOptions } from './types.ts'

/** What `groupLag` takes. */
export interface GroupLagOptions extends ClientOptions, IsolationOptions {
  /** The group to look at. It is not joined. */
  groupId: string
  /** Counted even if the group has never read them, as when it is scaled up from no members. */
  topics?: string | readonly string[]
}

const checkOptions = fields(
  { ...clientChecks, groupId: text, topics: checkedElsewhere, isolation: checks.isolation },
  clientHints,
)

/**
 * A group's lag in every partition of the topics that it has commits or members for. It does not join the group.
 * It connects for this one answer: to ask often, keep an `Admin` and call its `groupLag`.
 */
export async function groupLag(options: GroupLagOptions): Promise<GroupPartitionLag[]> {
  checkOptions(options, '')
  const { groupId, topics = [], isolation, ...connection } = options
  text(groupId, 'groupId')
  const { names, patterns } = selectTopics(topics)
  if (patterns.length > 0) throw invalidOption('topics', 'must be names here, not patterns')
  const admin = new Admin(connection)
  try {
    options.signal?.throwIfAborted()
    await admin.connect()
    return await admin.groupLag(groupId, { topics: names, isolation })
  } catch (error) {
    options.signal?.throwIfAborted()
    throw error
  } finally {
    await admin.close()
  }
}
