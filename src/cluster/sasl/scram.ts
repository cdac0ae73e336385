import { promisify } from 'node:util'
import type { Attempt, Credentials } from './mechanism.ts'

const MIN_ITERATIONS = 4096
/** Kafka allows 16,384. The limit keeps a false broker from occupying a thread for hours. */
const MAX_ITERATIONS = 1_000_000

/** RFC 5802. Like Kafka, it takes the password as plain UTF-8, without SASLprep. */
export async function scram(hash: 'sha256' | 'sha512', credentials: Credentials, attempt: Attempt): Promise<void> {
  const { createHash, createHmac, pbkdf2, randomBytes, timingSafeEqual } = process.getBuiltinModule('node:crypto')
  const hmac = (key: Buffer, text: string): Buffer => createHmac(hash, key).update(text).digest()
  const ask = async (message: string): Promise<{ text: string; fields: Map<string, string> }> => {
    const text = (await attempt.exchange(Buffer.from(message))).toString()
    const fields = new Map(text.split(',').map((field) => [field.slice(0, 2), field.slice(2)]))
    if (fields.has('e=')) throw attempt.refusal(`it answered ${fields.get('e=')}`)
    return { text, fields }
  }

  const { username, password } = await credentials()
  attempt.conceal(password)
  const clientNonce = randomBytes(24).toString('hex')
  const clientFirst = `n=${username.replaceAll('=', '=3D').replaceAll(',', '=2C')},r=${clientNonce}`
  const serverFirst = await ask(`n,,${clientFirst}`)

  const nonce = serverFirst.fields.get('r=')
  const salt = serverFirst.fields.get('s=')
  const iterations = Number(serverFirst.fields.get('i='))
  if (!nonce?.startsWith(clientNonce)) throw attempt.refusal('its nonce does not begin with ours')
  if (!salt) throw attempt.refusal('it sent no salt')
  if (!Number.isInteger(iterations) || iterations < MIN_ITERATIONS || iterations > MAX_ITERATIONS) {
    throw attempt.refusal(`it asked for ${iterations} iterations, outside ${MIN_ITERATIONS} to ${MAX_ITERATIONS}`)
  }

  const keyBytes = hash === 'sha256' ? 32 : 64
  const salted = await promisify(pbkdf2)(password, Buffer.from(salt, 'base64'), iterations, keyBytes, hash)
  const clientFinal = `c=biws,r=${nonce}`
  const transcript = `${clientFirst},${serverFirst.text},${clientFinal}`
  const clientKey = hmac(salted, 'Client Key')
  const signature = hmac(createHash(hash).update(clientKey).digest(), transcript)
  const proof = Buffer.from(clientKey.map((byte, index) => byte ^ signature.readUInt8(index))).toString('base64')
  attempt.conceal(proof)
  const serverFinal = await ask(`${clientFinal},p=${proof}`)

  const claimed = Buffer.from(serverFinal.fields.get('v=') ?? '', 'base64')
  if (claimed.length !== keyBytes || !timingSafeEqual(claimed, hmac(hmac(salted, 'Server Key'), transcript))) {
    throw attempt.refusal('its server signature is wrong, so it does not know the password and may be an impostor')
  }
}
