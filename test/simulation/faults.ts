// What can happen to a simulated group. Every fault ends by itself.
import type { KafkaCode } from '../../src/protocol/index.ts'
import type { ApiName, Call } from '../../src/testing/index.ts'
import type { Member, Stage } from './member.ts'
import { GROUP } from './scenario.ts'

type Code = keyof typeof KafkaCode
const COORDINATOR: Code[] = ['NOT_COORDINATOR', 'COORDINATOR_NOT_AVAILABLE', 'COORDINATOR_LOAD_IN_PROGRESS']
const LEADER: Code[] = [
  'NOT_LEADER_OR_FOLLOWER',
  'FENCED_LEADER_EPOCH',
  'UNKNOWN_LEADER_EPOCH',
  'KAFKA_STORAGE_ERROR',
  'UNKNOWN_TOPIC_OR_PARTITION',
]
/** The passing errors that a broker gives. */
const ERRORS: Partial<Record<ApiName, Code[]>> = {
  Metadata: ['LEADER_NOT_AVAILABLE'],
  FindCoordinator: ['COORDINATOR_NOT_AVAILABLE'],
  Fetch: [...LEADER, 'OFFSET_NOT_AVAILABLE', 'REPLICA_NOT_AVAILABLE'],
  ListOffsets: [...LEADER, 'OFFSET_NOT_AVAILABLE', 'LEADER_NOT_AVAILABLE'],
  OffsetForLeaderEpoch: LEADER,
  Produce: ['NOT_LEADER_OR_FOLLOWER', 'NOT_ENOUGH_REPLICAS'],
  OffsetFetch: [...COORDINATOR, 'UNSTABLE_OFFSET_COMMIT'],
  OffsetCommit: [...COORDINATOR, 'REQUEST_TIMED_OUT'],
  JoinGroup: COORDINATOR,
  SyncGroup: COORDINATOR,
  Heartbeat: COORDINATOR,
  LeaveGroup: COORDINATOR,
  DescribeGroups: COORDINATOR,
  ConsumerGroupHeartbeat: COORDINATOR,
}

export class Faults {
  /** When the last fault will have ended. */
  healedAt = 0
  readonly #stage: Stage
  #flaky: { api: string; chance: number; until: number } | undefined

  constructor(stage: Stage) {
    this.#stage = stage
    stage.cluster.intercept('*', (call) => this.#disturb(call))
  }

  /** Changes that a healthy cluster goes through. */
  orderly(member: Member): Record<string, () => unknown> {
    const { cluster, random, scenario } = this.#stage
    const topic = random.pick(Object.keys(scenario.topics))
    const { length } = cluster.describeTopic(topic).partitions
    return {
      stop: () => member.act(({ consumer }) => consumer.stop()),
      close: () => member.act((application) => application.close()),
      break: () => member.act((application) => (application.breaks = true)),
      pause: () => {
        const some = random.chance(0.5) ? undefined : [{ topic, partition: random.int(0, length - 1) }]
        member.act((application) => application.pause(some))
        this.#healAfter(3000, () => member.act(({ consumer }) => consumer.resume(some)))
      },
      'move leader': () => cluster.moveLeader(topic, random.int(0, length - 1)),
      'move coordinator': () => cluster.moveCoordinator(GROUP),
      'evict fetch sessions': () => cluster.evictFetchSessions(),
      grow: () => {
        if (!(scenario.group.topics instanceof RegExp)) return cluster.addPartitions(topic, length + 1)
        const name = `orders.${Object.keys(scenario.topics).length}`
        scenario.topics[name] = 2
        cluster.createTopic(name, { partitions: 2 })
      },
    }
  }

  failures(member: Member): Record<string, () => unknown> {
    const { world, cluster, random, scenario } = this.#stage
    const longMs = scenario.group.sessionTimeoutMs * 2
    const flaky = (api: string, chance: number) => {
      this.#flaky = { api, chance, until: this.#healAfter(4000, () => {}) }
    }
    return {
      kill: () => member.kill(),
      freeze: () => {
        if (member.host.state !== 'running') return
        member.host.state = 'frozen'
        this.#healAfter(longMs, () => world.thaw(member.host))
      },
      hang: () => {
        const hangMs = random.int(1000, 8000)
        member.act((application) => (application.hangMs = hangMs))
      },
      expire: () => {
        const found = cluster.describeGroup(GROUP).members.find(({ clientId }) => clientId === member.name)
        if (!found) return
        member.tell({ type: 'excuse', excuse: 'expired' })
        cluster.expireMember(GROUP, found.memberId)
      },
      'cut off': () => {
        member.network.setCutOff(true)
        this.#healAfter(longMs, () => member.network.setCutOff(false))
      },
      'drop connections': () => cluster.dropConnections(random.chance(0.5) ? { clientId: member.name } : {}),
      'stop broker': () => {
        const { nodeId } = random.pick(cluster.nodes)
        this.#healAfter(longMs, () => void cluster.startBroker(nodeId))
        return cluster.stopBroker(nodeId, { failover: random.chance(0.7) })
      },
      'flaky requests': () => flaky('*', 0.15),
      'flaky API': () => flaky(random.pick([...Object.keys(ERRORS), 'OffsetCommit', 'Fetch']), 0.7),
    }
  }

  #healAfter(maxMs: number, heal: () => void): number {
    const { world, random } = this.#stage
    const ms = random.int(50, maxMs)
    world.post(world.outside, heal, ms)
    this.healedAt = Math.max(this.healedAt, world.now + ms)
    return world.now + ms
  }

  async #disturb(call: Call) {
    const { world, random, events } = this.#stage
    const { api, chance, until } = this.#flaky ?? { until: 0, chance: 0 }
    if (world.now >= until || (api !== '*' && api !== call.api) || !random.chance(chance)) return
    const codes = ERRORS[call.api]
    const how = random.pick(['drop', 'disconnect', 'hold request', 'hold reply', 'lose reply', ...(codes ?? [])])
    events.push({ at: world.now, member: call.clientId, type: 'note', text: `${call.api}: ${how}` })
    if (how === 'drop' || how === 'disconnect') return call[how]()
    if (how === 'hold reply' || how === 'lose reply') await call.next()
    if (how === 'lose reply') return call.disconnect()
    if (how === 'hold reply' || how === 'hold request') return world.sleep(random.pick([30, 500, 2500]))
    return call.fail(how)
  }
}
