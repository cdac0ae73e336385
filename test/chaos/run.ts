// One chaos run: real brokers and consumer processes under faults, then healed, drained and judged.
import { setTimeout as sleep } from 'node:timers/promises'
import { type JavaRecord, type LocalKafka, startKafka, temporaryFolder, waitFor } from '../support/kafka/index.ts'
import { MODES, type Mode, nameOf, type Plan } from './application.ts'
import { check, type Verdict, type Violation } from './checker.ts'
import type { Event, History } from './history.ts'
import { MemberProcess } from './members.ts'
import { Random } from './random.ts'
import { Writer } from './writer.ts'

const TOPIC = 'numbers'
const GROUP = 'chaos'
const PARTITIONS = 6
const MEMBERS = 3
const SESSION_MS = 6000
const DRAIN_MS = 120_000
const EXIT_MS = 60_000

export interface ChaosOptions {
  seed: number
  /** How long faults go on. */
  seconds: number
  protocol?: 'classic' | 'consumer'
  /** `mixed` draws a way to read for each member. */
  mode?: Mode | 'mixed'
}

export interface ChaosResult extends Verdict, Required<ChaosOptions> {
  history: History
  /** How often each fault was injected. */
  faults: Record<string, number>
}

/** Reads an offset commit out of the broker's own log. Other records there describe the group. */
function storedCommit({ key, value, timestamp }: JavaRecord): Event[] {
  if (!key || !value || key.readInt16BE(0) > 1) return []
  const partition = nameOf({ topic: TOPIC, partition: key.readInt32BE(key.length - 4) })
  return [{ at: timestamp, member: 'broker', type: 'stored', partition, offset: Number(value.readBigInt64BE(2)) }]
}

class ChaosRun {
  readonly #kafka: LocalKafka
  readonly #options: Required<ChaosOptions>
  readonly #folder: string
  readonly #random: Random
  readonly #shared: Partial<Plan['options']>
  readonly #static: boolean
  readonly #everyMember: MemberProcess[] = []
  readonly #seats: MemberProcess[] = []
  readonly #notes: Event[] = []
  readonly #faults: Record<string, number> = {}
  readonly #stalls: Violation[] = []
  #endsAt = Infinity

  constructor(kafka: LocalKafka, options: Required<ChaosOptions>, folder: string) {
    this.#kafka = kafka
    this.#options = options
    this.#folder = folder
    this.#random = new Random(options.seed)
    const assignor = this.#random.pick([undefined, undefined, 'range', 'roundrobin', 'sticky'])
    this.#static = this.#random.chance(0.25)
    this.#shared = options.protocol === 'classic' && assignor ? { assignors: [assignor] } : {}
  }

  async run(): Promise<ChaosResult> {
    const { seed, seconds } = this.#options
    const kafka = this.#kafka
    await kafka.createTopic(TOPIC, { partitions: PARTITIONS, replicationFactor: 3 })
    const writer = new Writer(kafka, TOPIC, PARTITIONS, new Random(seed + 1e6))
    const faulty = () => performance.now() < this.#endsAt
    const writing = writer.writeWhile(faulty)
    try {
      this.#fillSeats()
      const reading = () => this.#seats.some((member) => member.events().some(({ type }) => type === 'done'))
      await waitFor(reading, 'a first record to be handled', DRAIN_MS)
      this.#endsAt = performance.now() + seconds * 1000
      await Promise.all([
        this.#inject(faulty, this.#brokerFaults(new Random(seed + 2e6)), new Random(seed + 3e6)),
        this.#inject(faulty, this.#memberFaults(new Random(seed + 4e6)), new Random(seed + 5e6)),
        writing,
      ])
      await this.#drain()
      await Promise.all(this.#seats.map((member) => this.#retire(member, 'stop')))
    } finally {
      this.#endsAt = 0
      for (const member of this.#everyMember) member.signal('SIGKILL')
      await Promise.all([writing, ...this.#everyMember.map(({ exited }) => exited)])
    }
    const history = await this.#history(writer)
    const { violations, counts } = check(history)
    violations.push(...this.#stalls, ...this.#everyMember.flatMap((member) => member.violations()))
    return { ...this.#options, violations, counts, history, faults: this.#faults }
  }

  /** Deals the faults like cards, so that even a short run meets most kinds. Each heals before the next. */
  async #inject(goOn: () => boolean, faults: Record<string, () => unknown>, random: Random): Promise<void> {
    for (let deck: string[] = []; goOn(); ) {
      if (deck.length === 0) deck = Object.keys(faults)
      const [name = ''] = deck.splice(random.int(0, deck.length - 1), 1)
      this.#faults[name] = (this.#faults[name] ?? 0) + 1
      this.#note(name)
      await faults[name]?.()
      await sleep(random.int(500, 2500))
    }
  }

  /** One broker at a time, since each is also one of three controllers. */
  #brokerFaults(random: Random): Record<string, () => unknown> {
    const kafka = this.#kafka
    const restart = async (how: 'kill' | 'stop') => {
      const node = random.pick(kafka.nodes)
      await node[how]()
      await sleep(random.int(500, 4000))
      await node.start()
    }
    // A replica that is still catching up cannot lead, and the next fault need not wait for it.
    const attempt = (move: Promise<void>) =>
      Promise.race([move.catch((error) => this.#note(String(error))), sleep(5000, undefined, { ref: false })])
    return {
      'kill broker': () => restart('kill'),
      'restart broker': () => restart('stop'),
      'freeze broker': async () => {
        const node = random.pick(kafka.nodes)
        node.freeze()
        await sleep(random.int(1000, 9000))
        node.thaw()
      },
      'move leader': () => attempt(kafka.moveLeader(TOPIC, random.int(0, PARTITIONS - 1), random.int(1, 3))),
      'move coordinator': () => attempt(kafka.moveCoordinator(GROUP, random.int(1, 3))),
    }
  }

  #memberFaults(random: Random): Record<string, () => unknown> {
    const on = (fault: (member: MemberProcess) => unknown) => async () => {
      await fault(random.pick(this.#seats))
      this.#fillSeats()
    }
    return {
      'kill member': on((member) => {
        member.signal('SIGKILL')
        return member.exited
      }),
      'stop member': on((member) => this.#retire(member, 'stop')),
      'close member': on((member) => this.#retire(member, 'close')),
      'freeze member': on(async (member) => {
        member.signal('SIGSTOP')
        await sleep(random.int(1000, SESSION_MS * 1.7))
        member.signal('SIGCONT')
      }),
      'cut connections': on((member) => member.order('cut')),
      'deafen connections': on((member) => member.order('deafen')),
    }
  }

  async #retire(member: MemberProcess, order: 'stop' | 'close'): Promise<void> {
    // A process that is still loading would miss a single order.
    const ended = () => {
      member.order(order)
      return !member.running
    }
    await waitFor(ended, `${member.name} to end after ${order}()`, EXIT_MS).catch(({ message }) => {
      this.#stalls.push({ rule: 'stall', message })
      member.signal('SIGKILL')
      return member.exited
    })
  }

  #fillSeats(): void {
    const random = this.#random
    const { protocol, mode } = this.#options
    for (let seat = 0; seat < MEMBERS; seat++) {
      if (this.#seats[seat]?.running) continue
      const name = `member-${this.#everyMember.length}`
      const plan: Plan = {
        mode: mode === 'mixed' ? random.pick(MODES) : mode,
        options: {
          ...this.#shared,
          brokers: this.#kafka.brokers,
          groupId: GROUP,
          topics: TOPIC,
          clientId: name,
          groupProtocol: protocol,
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
        outcome: 'stop',
        poisonEvery: 0,
        asyncDeserializer: random.chance(0.25),
        hookMs: random.pick([undefined, 100]),
      }
      this.#seats[seat] = new MemberProcess(name, random.int(0, 1e9), plan, this.#folder)
      this.#everyMember.push(this.#seats[seat]!)
    }
  }

  /** Waits until the group's commits, as the Java client sees them, are at the ends. */
  async #drain(): Promise<void> {
    const drained = async () => {
      this.#fillSeats()
      for (const member of this.#seats) member.order('behave')
      await sleep(500)
      const [ends, commits] = await Promise.all([this.#kafka.endOffsets(TOPIC), this.#kafka.groupOffsets(GROUP)])
      return ends.every((end, partition) => commits[partition]?.offset === end)
    }
    this.#note('healed')
    await waitFor(() => drained().catch(() => false), 'the lag to reach 0', DRAIN_MS).catch(({ message }) => {
      this.#stalls.push({ rule: 'stall', message })
    })
  }

  async #history(writer: Writer): Promise<History> {
    const kafka = this.#kafka
    const inLog = (await kafka.readWithJava(TOPIC)).map((record) => {
      const id = Number.parseInt(String(record.value), 10)
      return { partition: nameOf(record), offset: Number(record.offset), key: String(record.key), id }
    })
    const commits = (await kafka.readWithJava('__consumer_offsets')).flatMap(storedCommit)
    const ends = (await kafka.endOffsets(TOPIC)).map((end, partition) => [
      nameOf({ topic: TOPIC, partition }),
      Number(end),
    ])
    // All share one clock. The sort is stable, so within a millisecond a commit comes after the work that it covers.
    const events = [...this.#notes, ...this.#everyMember.flatMap((member) => member.events()), ...commits]
    return {
      from: 'earliest',
      written: [...writer.acknowledged, ...inLog],
      aborted: writer.aborted,
      events: events.sort((a, b) => a.at - b.at),
      ends: Object.fromEntries(ends),
    }
  }

  #note(text: string): void {
    this.#notes.push({ at: Date.now(), member: 'chaos', type: 'note', text })
  }
}

export async function runChaos({ seed, seconds, ...chosen }: ChaosOptions): Promise<ChaosResult> {
  // Consecutive seeds go through every pairing of protocol and mode.
  const modes = ['mixed', 'key', ...MODES] as const
  const { protocol = seed % 2 === 0 ? 'classic' : 'consumer', mode = modes[(seed >> 1) % modes.length]! } = chosen
  const folder = temporaryFolder()
  const kafka = await startKafka({
    nodes: 3,
    properties: {
      'group.consumer.session.timeout.ms': SESSION_MS,
      'group.consumer.heartbeat.interval.ms': 500,
      'broker.session.timeout.ms': 4000,
      'controller.quorum.fetch.timeout.ms': 2500,
      'controller.quorum.election.timeout.ms': 1000,
      'transaction.abort.timed.out.transaction.cleanup.interval.ms': 1000,
    },
  })
  try {
    return await new ChaosRun(kafka, { seed, seconds, protocol, mode }, folder.path).run()
  } finally {
    await kafka.stop()
    await folder.remove()
  }
}
