import { callable } from '../client/checks.ts'
import type { SaslOptions, SocketFactory } from '../cluster/index.ts'
import { checkText } from '../cluster/sasl/mechanism.ts'
import type { ISocketFactory, ISocketFactoryArgs, Logger, Mechanism, SASLOptions } from './types.ts'

const LENGTH_BYTES = 4

export function toSasl(sasl: SASLOptions | Mechanism, logger: Logger): SaslOptions {
  const { mechanism } = sasl
  // kafkajs adds a provider of its own to options that it shares with us, so the built-in shapes go first.
  if ('oauthBearerProvider' in sasl) {
    callable(sasl.oauthBearerProvider, 'sasl.oauthBearerProvider')
    const token = async (): Promise<{ token: string; extensions?: Record<string, string> }> => {
      const { value, extensions } = await sasl.oauthBearerProvider()
      return { token: value, extensions }
    }
    return { mechanism: 'OAUTHBEARER', token }
  }
  if ('accessKeyId' in sasl) {
    const required = ['authorizationIdentity', 'accessKeyId', 'secretAccessKey'] as const
    const parts = [...required.map((name) => checkText(`sasl.${name}`, sasl[name])), sasl.sessionToken ?? '']
    return { mechanism, authenticate: (session) => session.exchange(Buffer.from(parts.join('\0'))) }
  }
  if ('authenticationProvider' in sasl && !('username' in sasl)) return custom(sasl, logger)
  const { username, password } = sasl as { username: string; password: string }
  return { mechanism: mechanism as 'plain', username, password }
}

/** A kafkajs provider writes and reads its messages with their length in front. */
function custom(sasl: Mechanism, logger: Logger): SaslOptions {
  callable(sasl.authenticationProvider, 'sasl.authenticationProvider')
  return {
    mechanism: sasl.mechanism,
    authenticate(session) {
      const provider = sasl.authenticationProvider({
        host: session.host,
        port: session.port,
        logger: logger.namespace(`SaslAuthenticator-${sasl.mechanism.toUpperCase()}`),
        async saslAuthenticate({ request, response }) {
          const answer = await session.exchange((await request.encode()).subarray(LENGTH_BYTES))
          const framed = Buffer.concat([Buffer.alloc(LENGTH_BYTES), answer])
          framed.writeInt32BE(answer.length)
          return response?.parse(await response.decode(framed))
        },
      })
      return provider.authenticate()
    },
  }
}

/** A kafkajs factory's socket may not be written to before it calls `onConnect`, as when it sets up a tunnel. */
export function toSocketFactory(factory: ISocketFactory): SocketFactory {
  callable(factory, 'socketFactory')
  return ({ host, port, tls }) => {
    const onConnect = (): void => queueMicrotask(() => socket.uncork())
    const socket = factory({ host, port, ssl: tls as ISocketFactoryArgs['ssl'], onConnect })
    socket.cork()
    return socket
  }
}
