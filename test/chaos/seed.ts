// One seed of a chaos run: a group of consumer processes on topics of its own, and the faults that hit them.
import { setTimeout as sleep } from 'node:timers/promises'
import { type JavaRecord, type Kafka, waitFor } from '../support/kafka/index.ts'
import { HANDLERS, MODES, type Mode, type Plan } from './applications/index.ts'
import { check, type Judged, type Violation } from './checker.ts'
import { storedCommit } from './commits.ts'
import { Deck } from './deck.ts'
import { type History, nameOf, type Output } from './history.ts'
import { MemberProcess } from './members.ts'
import { Random } from './random.ts'
import type { Ledger } from './writer.ts'

export const PARTITIONS = 6
export const SESSION_MS = 6000
const MEMBERS = 3
const DRAIN_MS = 120_000
/** A transaction's timeout, and the time that a coordinator takes to act on it. */
const TRANSACTION_MS = 15_000
const EXIT_MS = 60_000
/** The writer's largest batch, with what its records' objects take. */
const BATCH_BYTES = 200 * 400

export interface Setup {
  protocol: 'classic' | 'consumer'
  /** `mixed` draws a way to read for each member. */
  mode: Mode | 'mixed'
  /** Handlers write under `exactlyOnce`, and each member also has a `Producer`. */
  writes: boolean
  /** Members fetch on threads, which are killed now and then. */
  threads: boolean
}

export interface SeedResult extends Judged, Setup {
  seed: number
  history: History
  faults: Record<string, number>
}

/** Any eight consecutive seeds have each pairing of protocol, writes and threads. */
function setupOf(seed: number, chosen: Partial<Setup>): Setup {
  const { protocol = seed % 2 === 0 ? 'classic' : 'consumer', threads = ((seed >> 1) + (seed >> 2)) % 2 === 1 } = chosen
  const canWrite = chosen.mode === undefined || chosen.mode === 'mixed' || HANDLERS.includes(chosen.mode)
  const { writes = (seed >> 1) % 2 === 1 && canWrite } = chosen
  const modes = ['mixed', 'key', 'mixed', ...(writes ? HANDLERS : MODES)] as const
  return { protocol, mode: chosen.mode ?? modes[(seed >> 2) % modes.length]!, writes, threads }
}

export class Seed {
  readonly seed: number
  readonly group: string
  readonly topics: { input: string; outputs: string; sent: string }
  readonly #kafka: Kafka
  readonly #setup: Setup
  readonly #folder: string
  readonly #random: Random
  readonly #assignors: Plan['options']['assignors']
  readonly #static: boolean
  readonly #deck = new Deck()
  readonly #everyMember: MemberProcess[] = []
  readonly #seats: MemberProcess[] = []
  readonly #stalls: Violation[] = []
  #healedAt = 0

  constructor(kafka: Kafka, seed: number, chosen: Partial<Setup>, folder: string) {
    this.seed = seed
    this.group = `chaos-${seed}`
    this.topics = { input: `numbers.${seed}`, outputs: `outputs.${seed}`, sent: `sent.${seed}` }
    this.#kafka = kafka
    this.#setup = setupOf(seed, chosen)
    this.#folder = folder
    this.#random = new Random(seed)
    const assignor = this.#random.pick([undefined, undefined, 'range', 'roundrobin', 'sticky'])
    this.#static = this.#random.chance(0.25)
    this.#assignors = this.#setup.protocol === 'classic' && assignor ? [assignor] : undefined
  }

  /** With their partition counts. */
  get usedTopics(): [string, number][] {
    const { input, outputs, sent } = this.topics
    const written: [string, number][] = this.#setup.writes
      ? [
          [outputs, 2],
          [sent, 2],
        ]
      : []
    return [[input, PARTITIONS], ...written]
  }

  /** Resolves once a record has been handled. */
  async start(): Promise<void> {
    this.#fillSeats()
    const reading = async () => {
      await sleep(500)
      return this.#seats.some((member) => member.events().some(({ type }) => type === 'done'))
    }
    await waitFor(reading, `seed ${this.seed} to handle a first record`, DRAIN_MS)
  }

  async injectWhile(goOn: () => boolean): Promise<void> {
    const random = new Random(this.seed + 4e6)
    const on = (fault: (member: MemberProcess) => unknown) => async () => {
      await fault(random.pick(this.#seats))
      this.#fillSeats()
    }
    const faults = {
      'kill member': on((member) => {
        member.signal('SIGKILL')
        return member.exited
      }),
      'stop member': on((member) => this.#retire(member, 'stop')),
      'close member': on((member) => this.#retire(member, 'close')),
      'freeze member': on(async (member) => {
        member.signal('SIGSTOP')
        // Also for longer than a transaction may stay open.
        await sleep(random.int(1000, this.#setup.writes ? 13_000 : SESSION_MS * 1.7))
        member.signal('SIGCONT')
      }),
      'cut connections': on((member) => member.order('cut')),
      'deafen connections': on((member) => member.order('deafen')),
    }
    await Promise.all([this.#deck.dealWhile(goOn, faults, new Random(this.seed + 5e6)), this.#killThreadsWhile(goOn)])
  }

  /** Waits until the group's commits, as the Java client sees them, are at the ends, and stops the members. */
  async drain(): Promise<void> {
    const drained = async () => {
      this.#fillSeats()
      for (const member of this.#seats) member.order('behave')
      await sleep(2000)
      const [ends, commits] = await Promise.all([
        this.#kafka.endOffsets(this.topics.input),
        this.#kafka.groupOffsets(this.group),
      ])
      return ends.every((end, partition) => commits[partition]?.offset === end)
    }
    this.#deck.note('healed')
    this.#healedAt = performance.now()
    await waitFor(() => drained().catch(() => false), 'the lag to reach 0', DRAIN_MS).catch(({ message }) => {
      this.#stalls.push({ rule: 'stall', message })
    })
    await Promise.all(this.#seats.map((member) => this.#retire(member, 'stop')))
    // The open transaction of a killed member would hide later outputs.
    if (this.#setup.writes) await sleep(Math.max(0, this.#healedAt + TRANSACTION_MS - performance.now()))
  }

  async kill(): Promise<void> {
    for (const member of this.#everyMember) member.signal('SIGKILL')
    await Promise.all(this.#everyMember.map(({ exited }) => exited))
  }

  /** `offsets` is all of `__consumer_offsets`, and `shared` has the faults of the brokers. */
  async judge({ acknowledged, aborted }: Ledger, offsets: JavaRecord[], shared: Deck): Promise<SeedResult> {
    const { input, outputs, sent } = this.topics
    const { writes } = this.#setup
    const ends = (await this.#kafka.endOffsets(input)).map((end, partition) => [
      nameOf({ topic: input, partition }),
      Number(end),
    ])
    const commits = offsets.flatMap((record) => storedCommit(record, this.group))
    // All share one clock. The sort is stable, so within a millisecond a commit comes after the work that it covers.
    const events = [
      shared.notes,
      this.#deck.notes,
      ...this.#everyMember.map((member) => member.events()),
      commits,
    ].flat()
    const history: History = {
      ...{ from: 'earliest', brokers: 3, batchBytes: BATCH_BYTES, aborted, ends: Object.fromEntries(ends) },
      written: [...acknowledged, ...(await this.#read(input))],
      ...(writes && { outputs: await this.#read(outputs), sent: await this.#read(sent) }),
      events: events.sort((a, b) => a.at - b.at),
    }
    const { violations, counts } = check(history)
    violations.push(...this.#stalls, ...this.#everyMember.flatMap((member) => member.violations()))
    const killed = events.filter(({ type }) => type === 'thread killed').length
    const faults = { ...shared.counts, ...this.#deck.counts, ...(this.#setup.threads && { 'kill thread': killed }) }
    return { seed: this.seed, ...this.#setup, violations, counts, history, faults }
  }

  async #killThreadsWhile(goOn: () => boolean): Promise<void> {
    const random = new Random(this.seed + 6e6)
    while (this.#setup.threads && goOn()) {
      await sleep(random.int(1000, 6000))
      random.pick(this.#seats).order('kill thread')
    }
  }

  async #read(topic: string): Promise<(Output & { key: string })[]> {
    return (await this.#kafka.readWithJava(topic)).map((record) => {
      const [id, member = ''] = String(record.value).split(' ')
      return {
        partition: nameOf(record),
        offset: Number(record.offset),
        key: String(record.key),
        id: Number(id),
        member,
      }
    })
  }

  async #retire(member: MemberProcess, order: 'stop' | 'close'): Promise<void> {
    // A process that is still loading would miss a single order.
    const ended = async () => {
      member.order(order)
      await Promise.race([member.exited, sleep(200)])
      return !member.running
    }
    await waitFor(ended, `${member.name} to end after ${order}()`, EXIT_MS).catch(({ message }) => {
      this.#stalls.push({ rule: 'stall', message })
      member.signal('SIGKILL')
      return member.exited
    })
  }

  #fillSeats(): void {
    for (let seat = 0; seat < MEMBERS; seat++) {
      if (this.#seats[seat]?.running) continue
      const name = `member-${this.seed}.${this.#everyMember.length}`
      this.#seats[seat] = new MemberProcess(
        name,
        this.#random.int(0, 1e9),
        this.#drawPlan(name, seat),
        this.#folder,
        this.#setup.threads,
      )
      this.#everyMember.push(this.#seats[seat]!)
    }
  }

  #drawPlan(name: string, seat: number): Plan {
    const random = this.#random
    const { protocol, mode, writes } = this.#setup
    const { input, outputs, sent } = this.topics
    return {
      client: 'consumer',
      mode: mode === 'mixed' ? random.pick(writes ? HANDLERS : MODES) : mode,
      options: {
        brokers: this.#kafka.brokers,
        groupId: this.group,
        topics: input,
        clientId: name,
        groupProtocol: protocol,
        assignors: this.#assignors,
        instanceId: this.#static ? `seat-${seat}` : undefined,
        rack: random.pick([undefined, `rack-${seat + 1}`]),
        sessionTimeoutMs: SESSION_MS,
        heartbeatIntervalMs: 500,
        requestTimeoutMs: 5000,
        maxProcessingMs: 20_000,
        autoCommitIntervalMs: random.pick([200, 1000, 5000]),
        maxBufferedBytes: random.pick([undefined, 65_536]),
      },
      fill: random.pick([{}, { maxRecords: 20 }, { minRecords: 50, maxWaitMs: 200 }]),
      concurrency: random.pick([1, 4, 32]),
      awaitChance: 0.2,
      workMs: 20,
      throwChance: 0.01,
      attempts: 3,
      outcome: 'stop',
      poisonEvery: 0,
      asyncDeserializer: random.chance(0.25),
      hookMs: random.pick([undefined, 100]),
      edits: random.chance(0.25),
      ...(writes && {
        writes: { topic: outputs, exactlyOnce: true },
        sends: {
          topic: sent,
          partitions: 2,
          compression: random.pick(['none', 'gzip', 'snappy', 'lz4']),
          pauseMs: 600,
        },
      }),
    }
  }
}
