import type { KafkaConfig, Mechanism } from 'odradek/kafkajs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { certificates, PASSWORD, SCRAM_PASSWORD, startSecuredKafka, unsignedToken } from '../cluster/secured.ts'
import { describeJvm } from '../support/index.ts'
import type { LocalKafka } from '../support/kafka/index.ts'
import { libraries, Rig } from './harness.ts'

const trust = { ca: [certificates.ca.cert] }

const ownPlain: Mechanism = {
  mechanism: 'plain',
  authenticationProvider: ({ saslAuthenticate }) => ({
    async authenticate() {
      const message = Buffer.from(`\0alice\0${PASSWORD}`)
      const answer = await saslAuthenticate({
        request: { encode: () => Buffer.concat([Buffer.of(0, 0, 0, message.length), message]) },
        response: { decode: (raw) => raw, parse: (data) => data.toString('hex') },
      })
      expect(answer).toBe('00000000')
    },
  }),
}

const shapes: Record<string, [listener: string, Partial<KafkaConfig>]> = {
  'a client certificate': ['MTLS', { ssl: { ...trust, key: certificates.client.key, cert: certificates.client.cert } }],
  plain: ['SASL', { ssl: false, sasl: { mechanism: 'plain', username: 'alice', password: PASSWORD } }],
  scram: ['SASLTLS', { ssl: trust, sasl: { mechanism: 'scram-sha-512', username: 'alice', password: SCRAM_PASSWORD } }],
  oauthbearer: [
    'SASL',
    { sasl: { mechanism: 'oauthbearer', oauthBearerProvider: async () => ({ value: unsignedToken('alice') }) } },
  ],
  authenticationProvider: ['SASL', { sasl: ownPlain }],
}

describeJvm('the ssl and sasl options of kafkajs', () => {
  let kafka: LocalKafka
  beforeAll(async () => {
    kafka = await startSecuredKafka()
  }, 180_000)
  afterAll(() => kafka?.stop())

  // kafkajs goes first, and adds to the options that the two share.
  for (const [name, library] of Object.entries(libraries)) {
    test.each(Object.keys(shapes))(`%s connects: ${name}`, async (shape) => {
      const [listener, client] = shapes[shape]!
      const rig = new Rig(library, kafka.listeners[listener]!)
      const consumer = rig.consumer({}, client)
      await consumer.connect().finally(() => rig.close())
      expect(consumer.lifecycle).toEqual(['CONNECT', 'DISCONNECT'])
    })

    test(`a wrong password is refused: ${name}`, async () => {
      const rig = new Rig(library, kafka.listeners.SASL!)
      const consumer = rig.consumer({}, { sasl: { mechanism: 'plain', username: 'alice', password: 'wrong' } })
      const error: unknown = await consumer.connect().catch((thrown: unknown) => thrown)
      await rig.close()
      expect(error).toMatchObject({ name: 'KafkaJSSASLAuthenticationError', retriable: false })
    })
  }
})
