// Tells the history what the brokers hold, whatever the members believe.
import type { Call } from '../../src/testing/index.ts'
import { doneListOf } from '../chaos/checkpoint.ts'
import { nameOf, type Output } from '../chaos/history.ts'
import type { Member } from './member.ts'
import { DEAD_LETTERS, DELIVERY_LIMIT, GROUP } from './scenario.ts'
import type { Stage } from './stage.ts'
import type { Writer } from './writer.ts'

const ACCEPT = 1

export class Recorder {
  /** A commit has gone back, or has gone, so that only a later one can bring it to the end. */
  setBack = false
  readonly #stage: Stage
  readonly #writer: Writer
  readonly #known = new Map<string, { offset: bigint; text: string }>()
  #letters = 0

  constructor(stage: Stage, writer: Writer, live: () => Member[]) {
    const { cluster, scenario } = stage
    this.#stage = stage
    this.#writer = writer
    const after = (note: (member: string) => void) => async (call: Call) => {
      await call.next()
      note(call.clientId)
    }
    cluster.intercept('OffsetCommit', (call) => {
      this.#forgetMissing()
      return after((member) => this.#noteCommits(member))(call)
    })
    cluster.intercept(
      'Produce',
      after((member) => this.#noteLetters(member)),
    )
    cluster.intercept(
      'EndTxn',
      after((member) => this.#noteCommits(member)),
    )
    for (const api of ['ShareFetch', 'ShareAcknowledge'] as const)
      cluster.intercept(api, (call) => this.#noteAccepted(call))
    // A member that is cut off may close without ever learning that the group has thrown it out.
    // Every new owner asks for the offsets first.
    cluster.intercept('OffsetFetch', () => {
      if (scenario.direct) return
      const present = cluster.describeGroup(GROUP).members.map(({ clientId }) => clientId)
      for (const member of live()) {
        if (member.ownsAny && !present.includes(member.name)) member.tell({ type: 'excuse', excuse: 'expired' })
      }
    })
  }

  read(topic: string, isolation?: 'read_uncommitted'): Output[] {
    return this.#stage.cluster.read(topic, { isolation }).map((record) => {
      const [id, member = ''] = String(record.value).split(' ')
      return { partition: nameOf(record), offset: Number(record.offset), id: Number(id), member }
    })
  }

  /** Every delivery counts towards Kafka's limit, even one that a failure kept from the member. */
  noteSpentRecords(): void {
    for (const { records, ...tp } of this.#stage.cluster.describeSharePartitions(GROUP)) {
      for (const { offset, state, deliveryCount } of records) {
        if (state !== 'archived' || deliveryCount < DELIVERY_LIMIT) continue
        this.#stage.tell({ type: 'skipped', partition: nameOf(tp), offset: Number(offset) })
      }
    }
  }

  #noteAccepted({ request, clientId }: Call<'ShareFetch' | 'ShareAcknowledge'>): void {
    const { cluster, scenario } = this.#stage
    for (const { topicId, partitions } of request.topics) {
      for (const { partitionIndex: partition, acknowledgementBatches } of partitions) {
        const offsets = acknowledgementBatches.flatMap(({ firstOffset, lastOffset, acknowledgeTypes: types }) => {
          const all = Array.from(
            { length: Number(lastOffset - firstOffset) + 1 },
            (_, index) => Number(firstOffset) + index,
          )
          return all.filter((_, index) => (types[index] ?? types[0]) === ACCEPT)
        })
        if (offsets.length === 0) continue
        const topic = Object.keys(scenario.topics).find((name) => cluster.describeTopic(name).id === topicId) ?? topicId
        this.#stage.tell({ type: 'accepted', partition: nameOf({ topic, partition }), offsets }, clientId)
      }
    }
  }

  #forgetMissing(): void {
    const present = new Set(this.#stage.cluster.committed(GROUP).map(nameOf))
    for (const name of this.#known.keys()) if (!present.has(name)) this.#known.delete(name)
  }

  #noteCommits(member: string): void {
    const { cluster, scenario } = this.#stage
    for (const { offset, leaderEpoch, metadata, ...tp } of cluster.committed(GROUP)) {
      const partition = nameOf(tp)
      const known = this.#known.get(partition)
      const text = `${offset} ${leaderEpoch} ${metadata}`
      if (known?.text === text) continue
      this.setBack ||= offset < (known?.offset ?? 0n)
      this.#known.set(partition, { offset, text })
      const { endOffset } = cluster.describeTopic(tp.topic).partitions[tp.partition]!
      // A commit may be on its way while its log is cut.
      const end = scenario.theme === 'truncation' ? undefined : Number(endOffset)
      const done = doneListOf(metadata, Number(offset))
      this.#stage.tell({ type: 'stored', partition, offset: Number(offset), leaderEpoch, done, end }, member)
    }
  }

  #noteLetters(member: string): void {
    const end = Number(this.#stage.cluster.describeTopic(DEAD_LETTERS).partitions[0]!.endOffset)
    if (end === this.#letters) return
    // Another member's open transaction may hide a letter that is committed. The rule on outputs finds one that never is.
    const letters = this.read(DEAD_LETTERS, 'read_uncommitted').filter(({ offset }) => offset >= this.#letters)
    this.#letters = end
    for (const { id } of letters) {
      const original = this.#writer.written.find((record) => record.id === id)
      if (original)
        this.#stage.tell({ type: 'skipped', partition: original.partition, offset: original.offset, id }, member)
      else this.#stage.violations.push({ rule: 'value', message: `a dead letter holds ${id}, which nobody wrote` })
    }
  }
}
