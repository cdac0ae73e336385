import { randomBytes } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { type Config, Kafka } from './client.ts'
import { defaultVersion, type JavaOptions, kafkaClasspath, type KafkaVersion, spawnJava } from './jvm.ts'
import { outputOf, temporaryFolder } from './lifetime.ts'
import { freePort } from './ports.ts'
import { JavaServer, PortTakenError } from './server.ts'
import { testSettings } from './settings.ts'

const HOST = '127.0.0.1'
const START_ATTEMPTS = 4

export interface KafkaOptions {
  /** Default: KAFKA_VERSION, or else the latest. */
  version?: KafkaVersion
  /** Node n has the id n, from 1, and the rack `rack-n`. Each is also a controller: keep a majority running. */
  nodes?: number
  properties?: Config
  /** Listeners besides PLAINTEXT, by name. */
  listeners?: Record<string, 'PLAINTEXT' | 'SSL' | 'SASL_PLAINTEXT' | 'SASL_SSL'>
  /** More arguments for formatting the storage, such as --add-scram. */
  formatArgs?: readonly string[]
  /** Full JIT, for benchmarks. */
  tuned?: boolean
}

export type KafkaNode = JavaServer & { id: number; port: number; rack: string; dataDir: string }

export interface LocalKafka extends Kafka {
  /** The bootstrap addresses of each listener, by name. */
  listeners: Record<string, string>
  nodes: KafkaNode[]
}

async function writeProperties(file: string, properties: Config): Promise<string> {
  // Java reads the file as Latin-1, with backslash escapes.
  const escape = (char: string) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`
  const lines = Object.entries(properties).map(
    ([key, value]) => `${key}=${String(value).replace(/[^ -~]|\\/g, escape)}\n`,
  )
  await writeFile(file, lines.join(''))
  return file
}

async function prepareZooKeeper(folder: string, java: JavaOptions): Promise<{ server: JavaServer; address: string }> {
  const clientPort = await freePort()
  const file = await writeProperties(join(folder, 'zookeeper.properties'), {
    dataDir: join(folder, 'zookeeper'),
    clientPort,
    clientPortAddress: HOST,
    'admin.enableServer': false,
  })
  const server = new JavaServer('org.apache.zookeeper.server.ZooKeeperServerMain', file, /Snapshotting/, java)
  return { server, address: `${HOST}:${clientPort}` }
}

async function startOnce(options: KafkaOptions): Promise<LocalKafka> {
  const { version = defaultVersion(), nodes: count = 1, formatArgs = [], tuned } = options
  await kafkaClasspath(version)
  const folder = temporaryFolder()
  const java = { version, tuned, jvmArgs: [`-Djava.io.tmpdir=${folder.path}`] }
  const zooKeeper = version === '2.1.1' ? await prepareZooKeeper(folder.path, java) : undefined
  const protocols = { PLAINTEXT: 'PLAINTEXT', ...options.listeners, ...(!zooKeeper && { CONTROLLER: 'PLAINTEXT' }) }
  const names = Object.keys(protocols)
  const plans = await Promise.all(
    Array.from({ length: count }, async (_, index) => ({
      id: index + 1,
      ports: Object.fromEntries(await Promise.all(names.map(async (name) => [name, await freePort()] as const))),
    })),
  )
  // In hex, the id cannot begin with a dash and pass for an option.
  const clusterId = `${randomBytes(11).toString('hex').slice(1)}A`
  const nodes: KafkaNode[] = []

  async function prepareNode({ id, ports }: (typeof plans)[number]): Promise<void> {
    const facts = { id, port: ports.PLAINTEXT as number, rack: `rack-${id}`, dataDir: join(folder.path, `data-${id}`) }
    const file = await writeProperties(join(folder.path, `node-${id}.properties`), {
      ...(zooKeeper
        ? { 'broker.id': id, 'zookeeper.connect': zooKeeper.address, 'zookeeper.connection.timeout.ms': 60_000 }
        : {
            'node.id': id,
            'process.roles': 'broker,controller',
            'controller.listener.names': 'CONTROLLER',
            'controller.quorum.voters': plans.map((plan) => `${plan.id}@${HOST}:${plan.ports.CONTROLLER}`).join(),
          }),
      listeners: names.map((name) => `${name}://${HOST}:${ports[name]}`).join(),
      'listener.security.protocol.map': Object.entries(protocols)
        .map((entry) => entry.join(':'))
        .join(),
      'inter.broker.listener.name': 'PLAINTEXT',
      'broker.rack': facts.rack,
      'log.dirs': facts.dataDir,
      ...testSettings(version, count),
      ...options.properties,
    })
    if (!zooKeeper) {
      const args = ['format', '--cluster-id', clusterId, '--config', file, ...formatArgs]
      await outputOf(await spawnJava('kafka.tools.StorageTool', args, { version }), 'Formatting the storage')
    }
    const ready = /Kafka Server started|\[KafkaServer id=\d+\] started/
    nodes[id - 1] = Object.assign(new JavaServer('kafka.Kafka', file, ready, java), facts)
  }

  async function stop(): Promise<void> {
    await Promise.all([...nodes, zooKeeper?.server].map(async (server) => server?.kill()))
    await folder.remove()
  }

  try {
    await Promise.all([zooKeeper?.server.start(), ...plans.map(prepareNode)])
    // No node is ready before a majority runs.
    await Promise.all(nodes.map((node) => node.start()))
  } catch (error) {
    await stop()
    throw error
  }
  const addresses = (name: string) => plans.map(({ ports }) => `${HOST}:${ports[name]}`).join()
  const listeners = Object.fromEntries(names.map((name) => [name, addresses(name)]))
  return Object.assign(new Kafka(addresses('PLAINTEXT'), version, stop), { listeners, nodes })
}

/** Starts Apache Kafka in local JVMs, on loopback. Processes and data go with `stop`, or with this process. */
export async function startKafka(options: KafkaOptions = {}): Promise<LocalKafka> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await startOnce(options)
    } catch (error) {
      // Another process can take a port between our check and the broker's bind.
      if (!(error instanceof PortTakenError) || attempt === START_ATTEMPTS) throw error
    }
  }
}
