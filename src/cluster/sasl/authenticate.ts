import { OdradekError, printable } from '../../errors.ts'
import { KafkaCode, kafkaCodeName, SaslAuthenticate, SaslHandshake } from '../../protocol/index.ts'
import { type Address, formatAddress } from '../address.ts'
import type { Sender } from '../wire.ts'
import type { Mechanism } from './mechanism.ts'

const MAX_REASON_LENGTH = 500

/** Runs one authentication, first or repeated. Gives the time at which to repeat it (KIP-368), or Infinity. */
export async function authenticate(sender: Sender, address: Address, mechanism: Mechanism): Promise<number> {
  const broker = formatAddress(address)
  const secrets: string[] = []
  const refusal = (reason: string, code?: number): OdradekError => {
    const shown = secrets.some((secret) => reason.includes(secret))
      ? 'it refused the credentials'
      : printable(reason.slice(0, MAX_REASON_LENGTH))
    const padded = secrets.some((secret) => secret !== secret.trim())
    const hint = padded ? ': the password begins or ends with white space, such as the last line break of a file' : ''
    const message = `SASL ${mechanism.name} authentication with ${broker} failed: ${shown}. Check the option "sasl"${hint}`
    return new OdradekError('AUTHENTICATION_FAILED', message, {
      broker,
      kafkaCode: code === undefined ? undefined : kafkaCodeName(code),
    })
  }

  // Version 0 would be followed by bare tokens, outside Kafka's framing.
  const { errorCode, mechanisms } = await sender
    .send(SaslHandshake, { mechanism: mechanism.name }, { minVersion: 1 })
    .catch((error: OdradekError) => {
      throw error.code === 'UNSUPPORTED_VERSION'
        ? refusal('this broker has no SASL, or is older than Kafka 1.0')
        : error
    })
  if (errorCode === KafkaCode.ILLEGAL_SASL_STATE) throw refusal('this listener does not use SASL', errorCode)
  if (errorCode !== 0) throw refusal(`this listener offers only ${mechanisms.join(', ')}`, errorCode)

  let renewAt: number | undefined
  let refused: OdradekError | undefined
  await mechanism.authenticate({
    ...address,
    refusal,
    conceal: (secret) => secrets.push(secret),
    async exchange(message) {
      const sentAt = performance.now()
      const answer = await sender.send(SaslAuthenticate, { authBytes: Buffer.from(message) })
      if (answer.errorCode !== 0) {
        refused = refusal(answer.errorMessage ?? kafkaCodeName(answer.errorCode), answer.errorCode)
        throw refused
      }
      const lifetimeMs = Number(answer.sessionLifetimeMs)
      renewAt = lifetimeMs > 0 ? sentAt + lifetimeMs * (0.75 + 0.1 * Math.random()) : Infinity
      return answer.authBytes
    },
  })
  // A custom mechanism may have swallowed it.
  if (refused) throw refused
  if (renewAt === undefined) throw refusal('"sasl.authenticate" returned without calling exchange()')
  return renewAt
}

/** For a listener that hung up on a client without SASL: the error to raise if SASL is the reason. */
export async function missingSasl(sender: Sender, broker: string): Promise<OdradekError | undefined> {
  const { errorCode, mechanisms } = await sender.send(SaslHandshake, { mechanism: '' }, { minVersion: 1 })
  if (errorCode !== KafkaCode.UNSUPPORTED_SASL_MECHANISM || mechanisms.length === 0) return undefined
  const offered = printable(mechanisms.join(', ').slice(0, MAX_REASON_LENGTH))
  const message = `${broker} requires SASL authentication (${offered}). Set the option "sasl"`
  return new OdradekError('AUTHENTICATION_FAILED', message, { broker })
}
