// Real Kafka for tests, the demo and benchmarks. Nothing in this folder imports the test runner.
import { Kafka } from './client.ts'
import { dockerAnswers, startContainer } from './docker.ts'
import { defaultVersion, type KafkaVersion } from './jvm.ts'
import { type KafkaOptions, startKafka } from './local.ts'

export type * from './client.ts'
export { defaultVersion, type KafkaVersion, kafkaClasspath, MissingToolError, missingJvm, spawnJava } from './jvm.ts'
export { missingKcat, produceWithKcat } from './kcat.ts'
export { outputOf, temporaryFolder, tieToParent } from './lifetime.ts'
export { type KafkaNode, type KafkaOptions, type LocalKafka, startKafka } from './local.ts'
export { freePort } from './ports.ts'
export { waitFor } from './wait.ts'

/** A cluster that someone else runs: `stop` leaves it alone. */
export function attachKafka(brokers: string, version: KafkaVersion = defaultVersion()): Kafka {
  return new Kafka(brokers, version)
}

/** The cluster at KAFKA_BROKERS, else one in Docker, else one in local JVMs. */
export async function obtainKafka(options: KafkaOptions = {}): Promise<Kafka> {
  const { version = defaultVersion(), nodes = 1, listeners, formatArgs, properties } = options
  const brokers = process.env.KAFKA_BROKERS?.trim()
  if (brokers) return attachKafka(brokers, version)
  // Apache publishes no image of 2.1.
  const fitsContainer = version !== '2.1.1' && nodes === 1 && !listeners && !formatArgs
  return fitsContainer && (await dockerAnswers()) ? startContainer(version, properties) : startKafka(options)
}
