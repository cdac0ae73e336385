import { byTopic } from '../../partitions.ts'
import { decodeStickyUserData, encodeStickyUserData } from '../../protocol/consumer-protocol.ts'
import type { Claim } from './claims.ts'
import { assignRange } from './range.ts'
import { assignRoundRobin } from './round-robin.ts'
import { assignSticky } from './sticky.ts'
import type { Assignor, AssignorMember, AssignorName } from './types.ts'

const GENERATION_BYTES = 4

export const builtInAssignors: Record<AssignorName, Assignor> = {
  'cooperative-sticky': {
    name: 'cooperative-sticky',
    cooperative: true,
    userData({ generation }) {
      const bytes = Buffer.alloc(GENERATION_BYTES)
      bytes.writeInt32BE(generation)
      return bytes
    },
    assign: (input) => assignSticky(input, cooperativeClaim),
  },
  sticky: {
    name: 'sticky',
    userData({ lastAssignment, generation }) {
      if (lastAssignment.length === 0) return null
      const previousAssignment = byTopic(lastAssignment, (topic, partitions) => {
        return { topic, partitions: partitions.map(({ partition }) => partition) }
      })
      return encodeStickyUserData({ previousAssignment, generation })
    },
    // An eager member has given everything up before it joins, so its history is normally in the user data.
    assign: (input) => assignSticky(input, (member) => (member.owned.length > 0 ? member : recordedClaim(member))),
  },
  range: { name: 'range', assign: assignRange },
  roundrobin: { name: 'roundrobin', assign: assignRoundRobin },
  // kafkajs knows round robin by this name only. Its members need no user data.
  RoundRobinAssigner: { name: 'RoundRobinAssigner', assign: assignRoundRobin },
}

/** Subscriptions before v2 have no generation. Java then sends it alone as user data, librdkafka in the sticky form. */
function cooperativeClaim(member: AssignorMember): Claim {
  const { owned, generation, userData } = member
  if (generation >= 0) return member
  if (userData?.length === GENERATION_BYTES) return { owned, generation: userData.readInt32BE() }
  return { owned, generation: recordedClaim(member).generation }
}

const NO_HISTORY: Claim = { owned: [], generation: -1 }

function recordedClaim({ userData }: AssignorMember): Claim {
  if (!userData?.length) return NO_HISTORY
  try {
    const { previousAssignment, generation } = decodeStickyUserData(userData)
    const owned = previousAssignment.flatMap(({ topic, partitions }) => {
      return partitions.map((partition) => ({ topic, partition }))
    })
    return { owned, generation }
  } catch {
    // One member's bad bytes must not stop the whole group from rebalancing.
    return NO_HISTORY
  }
}
