// What can happen to a simulated group. Every fault ends by itself.
import type { Call } from '../../src/testing/index.ts'
import { type Code, ERROR_CODES } from './error-codes.ts'
import type { Member } from './member.ts'
import { GROUP, OUTPUTS, SENT } from './scenario.ts'
import type { Stage } from './stage.ts'

export type Choices = Record<string, () => unknown>

export class Faults {
  /** When the last fault will have ended. */
  healedAt = 0
  readonly #stage: Stage
  /** Those that members have used so far. */
  readonly #apis = new Set(['Fetch'])
  readonly #transactionalIds = new Map<string, string>()
  #flaky: { api: string; chance: number; until: number } | undefined

  constructor(stage: Stage) {
    this.#stage = stage
    if (!stage.scenario.calm) stage.cluster.intercept('*', (call) => this.#disturb(call))
  }

  /** Changes that a healthy cluster goes through. */
  orderly(member: Member): Choices {
    const { cluster, random, scenario } = this.#stage
    const tp = this.#anyPartition()
    return {
      stop: () => member.act(({ application }) => application.stop()),
      close: () => member.act(({ application }) => application.close()),
      break: () => member.act(({ work }) => (work.breaks = true)),
      'slow handler': () => member.act(({ work }) => (work.hangMs = 3000)),
      pause: () => {
        let resume: (() => void) | undefined
        const some = random.chance(0.5) ? undefined : [tp]
        member.act(({ application }) => (resume = application.pause?.(some)))
        this.healAfter(3000, () => member.act(() => resume?.()))
      },
      'move leader': () => {
        // A share group's locks do not move with the leader.
        if (scenario.share && scenario.calm) return
        const { topic, partition } = this.#anyPartition(true)
        cluster.moveLeader(topic, partition)
      },
      'move coordinator': () => {
        const id = this.#transactionalIds.get(member.name)
        return id && random.chance(0.5) ? cluster.moveTransactionCoordinator(id) : cluster.moveCoordinator(GROUP)
      },
      'evict fetch sessions': () => cluster.evictFetchSessions(),
    }
  }

  failures(member: Member): Choices {
    const { world, cluster, random, scenario } = this.#stage
    const longMs = scenario.exactlyOnce ? 25_000 : scenario.group.sessionTimeoutMs * 2
    const flaky = (api: string, chance: number) => {
      this.#flaky = { api, chance, until: this.healAfter(4000, () => {}) }
    }
    const transactionalId = this.#transactionalIds.get(member.name)
    return {
      kill: () => member.kill(),
      freeze: () => {
        if (member.host.state !== 'running') return
        member.host.state = 'frozen'
        this.healAfter(longMs, () => world.thaw(member.host))
      },
      hang: () => {
        const hangMs = random.int(1000, 8000)
        member.act(({ work }) => Object.assign(work, { hangMs, dozeMs: hangMs * 6 }))
      },
      expire: () => this.#evict(member.name),
      'cut off': () => {
        member.network.setCutOff(true)
        this.healAfter(longMs, () => member.network.setCutOff(false))
      },
      'drop connections': () => cluster.dropConnections(random.chance(0.5) ? { clientId: member.name } : {}),
      'stop broker': () => {
        const { nodeId } = random.pick(cluster.nodes)
        this.healAfter(longMs, () => void cluster.startBroker(nodeId))
        return cluster.stopBroker(nodeId, { failover: random.chance(0.7) })
      },
      // It is left behind for good, so only the consumer can end this.
      'follower out of sync': () => {
        const { topic, partition } = this.#anyPartition()
        const { nodeId } = random.pick(cluster.nodes)
        const { leader } = cluster.describeTopic(topic).partitions[partition]!
        if (nodeId !== leader && leader >= 0) cluster.setInSync(topic, partition, nodeId, false)
      },
      'flaky requests': () => flaky('*', 0.15),
      'flaky API': () => flaky(random.pick([...this.#apis]), 0.7),
      'flaky commits': () =>
        flaky(scenario.exactlyOnce ? random.pick(['EndTxn', 'TxnOffsetCommit']) : 'OffsetCommit', 0.7),
      ...(this.#apis.has('Produce') && { 'flaky writes': () => flaky('Produce', 0.5) }),
      ...(scenario.share && { 'expire locks': () => cluster.expireLocks(GROUP) }),
      ...(transactionalId && { 'expire transaction': () => cluster.expireTransaction(transactionalId) }),
    }
  }

  /** Gives the time at which it does. */
  healAfter(maxMs: number, heal: () => void): number {
    const { world, random } = this.#stage
    const ms = random.int(50, maxMs)
    world.post(world.outside, heal, ms)
    this.healedAt = Math.max(this.healedAt, world.now + ms)
    return world.now + ms
  }

  #anyPartition(orWritten = false): { topic: string; partition: number } {
    const { cluster, random, scenario } = this.#stage
    const written = orWritten && this.#apis.has('Produce') ? [OUTPUTS, SENT] : []
    const topic = random.pick([...Object.keys(scenario.topics), ...written])
    return { topic, partition: random.int(0, cluster.describeTopic(topic).partitions.length - 1) }
  }

  #evict(name: string): void {
    const { cluster } = this.#stage
    const found = cluster.describeGroup(GROUP).members.find(({ clientId }) => clientId === name)
    if (!found) return
    this.#stage.tell({ type: 'excuse', excuse: 'expired' }, name)
    cluster.expireMember(GROUP, found.memberId)
  }

  #disturb(call: Call) {
    const { world, random } = this.#stage
    const { transactionalId } = call.request as { transactionalId?: string | null }
    if (call.api in ERROR_CODES) this.#apis.add(call.api)
    if (transactionalId && call.api === 'EndTxn') this.#transactionalIds.set(call.clientId, transactionalId)
    const { api, chance, until } = this.#flaky ?? { until: 0, chance: 0 }
    if (world.now >= until || (api !== '*' && api !== call.api) || !random.chance(chance)) return undefined
    return random.chance(0.5) && call.api in ERROR_CODES ? this.#refuse(call) : this.#mishandle(call)
  }

  #refuse(call: Call) {
    const stage = this.#stage
    const { random } = stage
    const { passing, evicting, fatal } = ERROR_CODES[call.api]!
    const codes = random.chance(0.15) ? evicting : random.chance(0.1) ? fatal : undefined
    const code = random.pick((codes ?? passing).filter((each) => this.#fits(call, each)))
    stage.tell({ type: 'note', text: `${call.api}: ${code}` }, call.clientId)
    if (codes && codes === evicting) this.#evict(call.clientId)
    if (codes && codes === fatal) stage.refusals.add(`${call.clientId} ${code}`)
    // Kafka refuses a commit that is too large for its log with the second code, so the client tries without its checkpoint.
    const mayMeanMetadata = code === 'OFFSET_METADATA_TOO_LARGE' || code === 'UNKNOWN_SERVER_ERROR'
    if (call.api === 'OffsetCommit' && mayMeanMetadata) stage.tell({ type: 'metadata refused' })
    return call.fail(code)
  }

  #fits({ api, request, version }: Call, code: Code): boolean {
    if (code === 'FENCED_INSTANCE_ID') return this.#stage.scenario.staticMembers
    if (api === 'Fetch' && /SESSION|TOPIC_ID/.test(code)) return version >= 13
    if (api !== 'OffsetCommit') return true
    if (code === 'STALE_MEMBER_EPOCH') return this.#stage.scenario.group.groupProtocol === 'consumer'
    const { topics } = request as Call<'OffsetCommit'>['request']
    return (
      code !== 'OFFSET_METADATA_TOO_LARGE' ||
      topics.every(({ partitions }) => partitions.every((each) => each.committedMetadata))
    )
  }

  async #mishandle(call: Call) {
    const { world, random } = this.#stage
    const how = random.pick(['drop', 'disconnect', 'hold request', 'hold reply', 'lose reply', 'time out'])
    this.#stage.tell({ type: 'note', text: `${call.api}: ${how}` }, call.clientId)
    if (how === 'drop' || how === 'disconnect') return call[how]()
    if (how !== 'hold request') await call.next()
    // The leader has the records, and its followers are slow to confirm them.
    if (how === 'time out' && call.api === 'Produce')
      return call.fail(random.pick(['REQUEST_TIMED_OUT', 'NOT_ENOUGH_REPLICAS_AFTER_APPEND']))
    if (how === 'lose reply' || how === 'time out') return call.disconnect()
    return world.sleep(random.pick([30, 500, 2500]))
  }
}
