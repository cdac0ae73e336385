import { spawn } from 'node:child_process'
import { type Config, Kafka } from './client.ts'
import type { KafkaVersion } from './jvm.ts'
import { afterParentEnds, outputOf } from './lifetime.ts'
import { freePort } from './ports.ts'
import { testSettings } from './settings.ts'

export function dockerAnswers(): Promise<boolean> {
  return outputOf(spawn('docker', ['version', '--format', '{{.Server.Version}}'], { timeout: 5000 }), 'docker').then(
    (version) => version.trim() !== '',
    () => false,
  )
}

/** One node of Apache's own image, published on loopback only. */
export async function startContainer(version: KafkaVersion, properties: Config = {}): Promise<Kafka> {
  // The clean-up container of testcontainers listens on every interface. `afterParentEnds` does its job here.
  process.env.TESTCONTAINERS_RYUK_DISABLED ??= 'true'
  const { GenericContainer, Wait } = await import('testcontainers')
  const port = await freePort()
  class LoopbackContainer extends GenericContainer {
    protected override async beforeContainerCreated(): Promise<void> {
      this.hostConfig.PortBindings = { [`${port}/tcp`]: [{ HostIp: '127.0.0.1', HostPort: String(port) }] }
    }
  }
  const settings = {
    'node.id': 1,
    'process.roles': 'broker,controller',
    'controller.listener.names': 'CONTROLLER',
    'controller.quorum.voters': '1@127.0.0.1:9093',
    listeners: `PLAINTEXT://:${port},CONTROLLER://127.0.0.1:9093`,
    'advertised.listeners': `PLAINTEXT://127.0.0.1:${port}`,
    ...testSettings(version, 1),
    ...properties,
  }
  const variables = Object.entries(settings).map(([key, value]) => [
    `KAFKA_${key.replaceAll('.', '_').toUpperCase()}`,
    String(value),
  ])
  const container = await new LoopbackContainer(`apache/kafka:${version}`)
    .withExposedPorts({ container: port, host: port })
    .withEnvironment(Object.fromEntries(variables))
    .withWaitStrategy(Wait.forLogMessage('Kafka Server started'))
    .withStartupTimeout(120_000)
    .start()
  const callOff = afterParentEnds('docker rm --force --volumes "$1"', container.getId())
  return new Kafka(`127.0.0.1:${port}`, version, () => container.stop().then(callOff))
}
