import type { SaslOptions } from '../../src/cluster/index.ts'
import { type LocalKafka, startKafka } from '../support/kafka/index.ts'
import { makeCertificates } from './helpers.ts'

const MODULES = 'org.apache.kafka.common.security'

export const certificates = makeCertificates()
export const SCRAM_PASSWORD = 'hunter2-scram'
export const PASSWORD = 'hunter2-plain'
/** Kafka refuses renewals less than a second apart. */
const SESSION_MS = 1500

/** What Kafka's validator for tests accepts: a token without a signature. */
export function unsignedToken(subject: string, lifetimeSeconds = 3600): string {
  const now = Math.floor(Date.now() / 1000)
  const parts = [{ alg: 'none' }, { sub: subject, iat: now - 7200, exp: now + lifetimeSeconds }]
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')}.`
}

export const mechanisms: Record<string, SaslOptions> = {
  PLAIN: { mechanism: 'PLAIN', username: 'alice', password: PASSWORD },
  'SCRAM-SHA-256': { mechanism: 'scram-sha-256', username: 'alice', password: SCRAM_PASSWORD },
  'SCRAM-SHA-512': { mechanism: 'SCRAM-SHA-512', username: 'alice', password: SCRAM_PASSWORD },
  OAUTHBEARER: { mechanism: 'OAUTHBEARER', token: async () => unsignedToken('alice'), extensions: { pool: 'a' } },
  custom: {
    mechanism: 'PLAIN',
    authenticate: ({ exchange }) => exchange(Buffer.from(`\0alice\0${PASSWORD}`)),
  },
}

/** A broker with the listeners TLS, MTLS, SASL and SASLTLS. Everyone may do anything until an ACL names a resource. */
export function startSecuredKafka(): Promise<LocalKafka> {
  const { ca, broker } = certificates
  const scram = `${MODULES}.scram.ScramLoginModule required;`
  const logins = {
    plain: `${MODULES}.plain.PlainLoginModule required user_alice="${PASSWORD}" user_bob="${PASSWORD}";`,
    'scram-sha-256': scram,
    'scram-sha-512': scram,
    oauthbearer: `${MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
  }
  const jaas = ['sasl', 'sasltls'].flatMap((listener) =>
    Object.entries(logins).map(([name, login]) => [`listener.name.${listener}.${name}.sasl.jaas.config`, login]),
  )
  return startKafka({
    // Older releases read neither PEM settings nor SCRAM users from the format step.
    version: process.env.KAFKA_VERSION === '3.9.1' ? '3.9.1' : '4.4.0',
    listeners: { TLS: 'SSL', MTLS: 'SSL', SASL: 'SASL_PLAINTEXT', SASLTLS: 'SASL_SSL' },
    formatArgs: [256, 512].flatMap((bits) => ['--add-scram', scramUser(bits)]),
    properties: {
      ...Object.fromEntries(jaas),
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.key': broker.key,
      'ssl.keystore.certificate.chain': broker.cert,
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.certificates': ca.cert,
      'listener.name.mtls.ssl.client.auth': 'required',
      'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
      'connections.max.reauth.ms': SESSION_MS,
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'super.users': 'User:ANONYMOUS',
      'allow.everyone.if.no.acl.found': true,
    },
  })
}

function scramUser(bits: number): string {
  return `SCRAM-SHA-${bits}=[name=alice,password=${SCRAM_PASSWORD}]`
}
