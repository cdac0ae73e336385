import { type Assignor, builtInAssignors } from '../../group/index.ts'
import { flatten, nest } from '../../group/topic-lists.ts'
import type { TopicPartition } from '../../partitions.ts'
import { decodeAssignment, decodeSubscription, encodeAssignment, encodeSubscription } from '../../protocol/index.ts'
import type {
  Assigner,
  Assignment,
  MemberAssignment,
  MemberMetadata,
  PartitionAssigner,
  TopicPartitions,
} from '../types.ts'

type Encodable<T extends { userData: Buffer }> = Omit<T, 'userData'> & { userData?: Buffer | null }

const NO_BYTES = Buffer.alloc(0)

/** kafkajs always writes the layout of version 0, under the assigner's own version number. */
function withVersion(version: number, bytes: Buffer): Buffer {
  bytes.writeInt16BE(version)
  return bytes
}

function asVersion0(bytes: Buffer): Buffer {
  return withVersion(0, Buffer.from(bytes))
}

export const AssignerProtocol = {
  MemberMetadata: {
    encode({ version, topics, userData = NO_BYTES }: Encodable<MemberMetadata>): Buffer {
      return withVersion(version, encodeSubscription({ topics, userData }, 0))
    },
    decode(bytes: Buffer): MemberMetadata | null {
      if (bytes.length === 0) return null
      const { topics, userData } = decodeSubscription(asVersion0(bytes))
      return { version: bytes.readInt16BE(), topics, userData: userData ?? NO_BYTES }
    },
  },
  MemberAssignment: {
    encode({ version, assignment, userData = NO_BYTES }: Encodable<MemberAssignment>): Buffer {
      return withVersion(version, encodeAssignment({ assignedPartitions: listsOf(assignment), userData }, 0))
    },
    decode(bytes: Buffer): MemberAssignment | null {
      if (bytes.length === 0) return null
      const { assignedPartitions, userData } = decodeAssignment(asVersion0(bytes))
      const assignment = byName(assignedPartitions)
      return { version: bytes.readInt16BE(), assignment, userData: userData ?? NO_BYTES }
    },
  },
}

export function assignmentOf(partitions: readonly TopicPartition[]): Assignment {
  return byName(nest(partitions))
}

function byName(lists: readonly TopicPartitions[]): Assignment {
  return Object.fromEntries(lists.map(({ topic, partitions }) => [topic, partitions]))
}

function listsOf(assignment: Assignment): TopicPartitions[] {
  return Object.entries(assignment).map(([topic, partitions]) => ({ topic, partitions }))
}

/** The built-in assignor in kafkajs's shape, for programs that wrap it. */
const roundRobin: PartitionAssigner = ({ cluster }) => ({
  name: builtInAssignors.RoundRobinAssigner.name,
  version: 0,
  async assign({ members, topics }) {
    const plain = { instanceId: null, topics, owned: [], generation: -1, rack: null, userData: null }
    const shares = await builtInAssignors.RoundRobinAssigner.assign({
      members: members.map(({ memberId }) => ({ memberId, ...plain })),
      partitionCounts: new Map(topics.map((topic) => [topic, cluster.findTopicPartitionMetadata(topic).length])),
    })
    return Array.from(shares, ([memberId, partitions]) => {
      const share = { version: this.version, assignment: assignmentOf(partitions) }
      return { memberId, memberAssignment: AssignerProtocol.MemberAssignment.encode(share) }
    })
  },
  protocol({ topics }) {
    return { name: this.name, metadata: AssignerProtocol.MemberMetadata.encode({ version: this.version, topics }) }
  },
})

export const PartitionAssigners = { roundRobin }

/** Runs a kafkajs assigner as one of ours. */
export function toAssignor(assigner: Assigner): Assignor {
  let subscribed: string[] = []
  return {
    name: assigner.name,
    userData({ topics }) {
      subscribed = [...topics]
      return (
        AssignerProtocol.MemberMetadata.decode(assigner.protocol({ topics: [...topics] }).metadata)?.userData ?? null
      )
    },
    async assign(input) {
      const members = input.members.map(({ memberId, topics, userData }) => {
        const metadata = { version: assigner.version, topics: [...topics], userData }
        return { memberId, memberMetadata: AssignerProtocol.MemberMetadata.encode(metadata) }
      })
      const shares = await assigner.assign({ members, topics: subscribed })
      return new Map(
        shares.map(({ memberId, memberAssignment }) => {
          const assignment = AssignerProtocol.MemberAssignment.decode(memberAssignment)?.assignment ?? {}
          return [memberId, flatten(listsOf(assignment))]
        }),
      )
    },
  }
}
