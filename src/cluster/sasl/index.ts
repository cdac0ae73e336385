import { invalidOption, OdradekError, quote } from '../../errors.ts'
import {
  type Credentials,
  callbackFailed,
  checkText,
  type Mechanism,
  type Provided,
  provider,
  type SaslSession,
} from './mechanism.ts'
import { type OAuthToken, oauthBearer } from './oauth.ts'
import { scram } from './scram.ts'

/** How to log in. A credential may be a function, which is asked at each login. */
export type SaslOptions =
  | {
      /** Kafka's name for the SASL mechanism. */
      mechanism: 'PLAIN' | 'SCRAM-SHA-256' | 'SCRAM-SHA-512' | 'plain' | 'scram-sha-256' | 'scram-sha-512'
      username: Provided<string>
      password: Provided<string>
    }
  | {
      mechanism: 'OAUTHBEARER' | 'oauthbearer'
      token: Provided<string | OAuthToken>
      extensions?: Record<string, string>
    }
  | { mechanism: string; authenticate(session: SaslSession): Promise<unknown> }

type Given = Record<string, unknown>

interface Kind {
  keys: readonly string[]
  create(options: Given): Mechanism['authenticate']
}

const BUILT_IN = new Map<string, Kind>([
  ['PLAIN', withPassword(plain)],
  ['SCRAM-SHA-256', withPassword((credentials) => (attempt) => scram('sha256', credentials, attempt))],
  ['SCRAM-SHA-512', withPassword((credentials) => (attempt) => scram('sha512', credentials, attempt))],
  ['OAUTHBEARER', { keys: ['token', 'extensions'], create: ({ token, extensions }) => oauthBearer(token, extensions) }],
])

/** Checks the option. No message quotes a value, apart from the mechanism's name. */
export function createMechanism(option: unknown): Mechanism {
  if (typeof option !== 'object' || option === null) {
    throw invalidOption('sasl', "must be an object, such as { mechanism: 'SCRAM-SHA-512', username, password }")
  }
  const options = option as Given
  const names = [...BUILT_IN.keys()].join(', ')
  const name = typeof options.mechanism === 'string' ? options.mechanism.trim().toUpperCase() : ''
  if (!/^[A-Z0-9_-]{1,64}$/.test(name)) throw invalidOption('sasl.mechanism', `must be a name such as ${names}`)

  const kind = options.authenticate === undefined ? BUILT_IN.get(name) : { keys: ['authenticate'], create: custom }
  if (!kind) {
    throw invalidOption('sasl.mechanism', `is ${quote(name)}. Use one of ${names}, or supply "sasl.authenticate"`)
  }
  for (const [key, value] of Object.entries(options)) {
    if (value !== undefined && key !== 'mechanism' && !kind.keys.includes(key)) {
      throw invalidOption(`sasl.${key}`, `is unknown. ${name} takes ${kind.keys.join(' and ')}`)
    }
  }
  return { name, authenticate: kind.create(options) }
}

function withPassword(create: (credentials: Credentials) => Mechanism['authenticate']): Kind {
  return {
    keys: ['username', 'password'],
    create(options) {
      const text = (key: string): (() => Promise<string>) =>
        provider(`sasl.${key}`, options[key], (value) => checkText(`sasl.${key}`, value))
      const username = text('username')
      const password = text('password')
      return create(async () => ({ username: await username(), password: await password() }))
    },
  }
}

/** RFC 4616. */
function plain(credentials: Credentials): Mechanism['authenticate'] {
  return async (attempt) => {
    const { username, password } = await credentials()
    attempt.conceal(password)
    await attempt.exchange(Buffer.from(`\0${username}\0${password}`))
  }
}

function custom(options: Given): Mechanism['authenticate'] {
  const { authenticate } = options
  if (typeof authenticate !== 'function') throw invalidOption('sasl.authenticate', 'must be a function')
  return async ({ host, port, exchange }) => {
    try {
      await authenticate.call(options, { host, port, exchange })
    } catch (error) {
      throw error instanceof OdradekError ? error : callbackFailed('sasl.authenticate', error)
    }
  }
}
