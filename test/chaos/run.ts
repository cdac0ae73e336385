// A chaos run: seeds side by side on three real brokers, under faults, then healed, drained and judged.
import { setTimeout as sleep } from 'node:timers/promises'
import { type LocalKafka, startKafka, temporaryFolder } from '../support/kafka/index.ts'
import { Deck } from './deck.ts'
import { buildMember } from './members.ts'
import { Random } from './random.ts'
import { PARTITIONS, SESSION_MS, Seed, type SeedResult, type Setup } from './seed.ts'
import { writeUntil } from './writer.ts'

export const FULL_SECONDS = 60

export interface ChaosOptions extends Partial<Setup> {
  /** The first also chooses the faults of the brokers, which all share. */
  seeds: number[]
  /** How long faults go on. */
  seconds: number
}

/** One broker at a time, since each is also one of three controllers. */
function brokerFaults(kafka: LocalKafka, seeds: Seed[], deck: Deck, random: Random): Record<string, () => unknown> {
  const restart = async (how: 'kill' | 'stop') => {
    const node = random.pick(kafka.nodes)
    await node[how]()
    await sleep(random.int(500, 4000))
    await node.start()
  }
  // A replica that is still catching up cannot lead, and the next fault need not wait for it.
  const attempt = (move: Promise<unknown>) =>
    Promise.race([move.catch((error) => deck.note(String(error))), sleep(5000, undefined, { ref: false })])
  const moveLeader = ([topic, partitions]: [string, number]) =>
    kafka.moveLeader(topic, random.int(0, partitions - 1), random.int(1, 3))
  return {
    'kill broker': () => restart('kill'),
    'restart broker': () => restart('stop'),
    'freeze broker': async () => {
      const node = random.pick(kafka.nodes)
      node.freeze()
      await sleep(random.int(1000, 9000))
      node.thaw()
    },
    'move leader': () => attempt(Promise.all(seeds.map(({ usedTopics }) => moveLeader(random.pick(usedTopics))))),
    // One partition holds all groups, and one all transactions.
    'move coordinator': () => {
      return attempt(
        Promise.all([kafka.moveCoordinator(seeds[0]!.group, random.int(1, 3)), moveLeader(['__transaction_state', 1])]),
      )
    },
  }
}

async function runSeeds(kafka: LocalKafka, seeds: Seed[], seconds: number): Promise<SeedResult[]> {
  const { seed: first } = seeds[0]!
  const deck = new Deck()
  const creating = seeds.flatMap(({ usedTopics }) => usedTopics)
  await Promise.all(
    creating.map(([topic, partitions]) => kafka.createTopic(topic, { partitions, replicationFactor: 3 })),
  )
  const injectFaults = async () => {
    await Promise.all(seeds.map((seed) => seed.start()))
    const endsAt = performance.now() + seconds * 1000
    const faults = brokerFaults(kafka, seeds, deck, new Random(first + 2e6))
    // On a slow machine, a full run goes on until the brokers have had each of their faults.
    const isShort = () => seconds >= FULL_SECONDS && Object.keys(faults).some((name) => !deck.counts[name])
    let brokersBusy = true
    const goOn = () => performance.now() < endsAt || isShort()
    const brokers = deck.dealWhile(goOn, faults, new Random(first + 3e6)).finally(() => (brokersBusy = false))
    await Promise.all([brokers, ...seeds.map((seed) => seed.injectWhile(() => brokersBusy))])
  }
  const injected = injectFaults()
  const inputs = seeds.map(({ topics }) => topics.input)
  const [ledgers] = await Promise.all([writeUntil(injected, kafka.brokers, first, PARTITIONS, inputs), injected])
  await Promise.all(seeds.map((seed) => seed.drain()))
  const offsets = await kafka.readWithJava('__consumer_offsets')
  return Promise.all(seeds.map((seed) => seed.judge(ledgers.get(seed.topics.input)!, offsets, deck)))
}

export async function runChaos({ seeds: numbers, seconds, ...chosen }: ChaosOptions): Promise<SeedResult[]> {
  const folder = temporaryFolder()
  await buildMember(folder.path)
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
  const seeds = numbers.map((seed) => new Seed(kafka, seed, chosen, folder.path))
  try {
    return await runSeeds(kafka, seeds, seconds)
  } finally {
    await Promise.all(seeds.map((seed) => seed.kill()))
    await kafka.stop()
    await folder.remove()
  }
}
