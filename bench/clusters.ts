import { execFileSync, fork } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import {
  attachKafka,
  freePort,
  type Kafka,
  obtainKafka,
  startKafka,
  temporaryFolder,
} from '../test/support/kafka/index.ts'

const ROUND_TRIP_MS = 5

export interface BenchCluster {
  kafka: Kafka
  /** Where the measured clients connect. */
  brokers: string
  caFile?: string
}

export type ClusterName = 'main' | 'three' | 'tls' | 'delayed'

const plain = (kafka: Kafka): BenchCluster => ({ kafka, brokers: kafka.brokers })

/** Starts clusters as rows ask for them. Only `main` can be one from KAFKA_BROKERS. */
export class Clusters {
  #main: BenchCluster | undefined
  #extra: Partial<Record<ClusterName, BenchCluster>> = {}
  #cleanUps: (() => unknown)[] = []

  async get(name: ClusterName = 'main'): Promise<BenchCluster> {
    const running = this.#extra[name]
    if (running) return running
    // Idle brokers would take CPU from the rows that follow.
    await this.#stopExtra()
    if (name === 'main') return (this.#main ??= plain(await obtainKafka({ tuned: true })))
    this.#extra = await (name === 'three' ? this.#startThree() : this.#startRemote())
    return this.#extra[name] as BenchCluster
  }

  async stop(): Promise<void> {
    await this.#stopExtra()
    await this.#main?.kafka.stop()
  }

  async #stopExtra(): Promise<void> {
    this.#extra = {}
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) await cleanUp()
  }

  async #startThree(): Promise<{ three: BenchCluster }> {
    // Topics have one replica, and the tests' quick failure detection would trip under this load.
    const properties = {
      'min.insync.replicas': 1,
      'broker.heartbeat.interval.ms': 2000,
      'broker.session.timeout.ms': 30_000,
      'replica.lag.time.max.ms': 30_000,
      'controller.quorum.fetch.timeout.ms': 5000,
    }
    const kafka = await startKafka({ nodes: 3, tuned: true, properties })
    this.#cleanUps.push(() => kafka.stop())
    return { three: plain(kafka) }
  }

  /** One broker with a TLS listener, and another behind the delaying proxy. */
  async #startRemote(): Promise<{ tls: BenchCluster; delayed: BenchCluster }> {
    const folder = temporaryFolder()
    this.#cleanUps.push(() => folder.remove())
    const [keyFile, caFile, storeFile] = ['key', 'crt', 'pem'].map((type) => join(folder.path, `broker.${type}`)) as [
      string,
      string,
      string,
    ]
    const request =
      'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1'
    execFileSync('openssl', [...request.split(' '), '-keyout', keyFile, '-out', caFile], { stdio: 'pipe' })
    writeFileSync(storeFile, readFileSync(keyFile, 'utf8') + readFileSync(caFile, 'utf8'))

    const proxy = fork(join(import.meta.dirname, 'delay-proxy.mjs'), [String(ROUND_TRIP_MS)], { execArgv: [] })
    this.#cleanUps.push(() => proxy.kill())
    const [proxyPort] = await once(proxy, 'message')
    // The ports are chosen here, since the broker has to advertise the proxy's in place of its own.
    const at = async (): Promise<string> => `127.0.0.1:${await freePort()}`
    const own = { PLAINTEXT: await at(), CONTROLLER: await at(), TLS: await at(), DELAYED: await at() }
    const advertised = { ...own, DELAYED: `127.0.0.1:${proxyPort}` }
    const list = (listeners: object): string =>
      Object.entries(listeners)
        .map((pair) => pair.join('://'))
        .join()
    const broker = await startKafka({
      tuned: true,
      listeners: { TLS: 'SSL', DELAYED: 'PLAINTEXT' },
      properties: {
        listeners: list(own),
        'advertised.listeners': list(advertised),
        'controller.quorum.voters': `1@${own.CONTROLLER}`,
        'ssl.keystore.type': 'PEM',
        'ssl.keystore.location': storeFile,
      },
    })
    const kafka = attachKafka(own.PLAINTEXT)
    this.#cleanUps.push(
      () => broker.stop(),
      () => kafka.stop(),
    )
    proxy.send(Number(own.DELAYED.split(':')[1]))
    return { tls: { kafka, brokers: own.TLS, caFile }, delayed: { kafka, brokers: advertised.DELAYED } }
  }
}
