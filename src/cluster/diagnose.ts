import { type ErrorCode, messageOf, OdradekError } from '../errors.ts'

/** How far a socket has come. It is `greeting` until the first response. */
export type Stage = 'connecting' | 'handshaking' | 'greeting' | 'established'

const HTTP = 0x48545450
const TLS_ALERT = 0x1503
const TLS_HANDSHAKE = 0x1603

const CONNECT_PROBLEMS: Record<string, string> = {
  ECONNREFUSED: 'nothing listens on that port',
  ENOTFOUND: 'the host name is unknown',
  EAI_AGAIN: 'the host name could not be looked up',
  ETIMEDOUT: 'the host does not answer',
  EHOSTUNREACH: 'there is no route to the host',
  ENETUNREACH: 'there is no route to the network',
}

/** Whether a socket's error says that there never was a connection. */
export function isConnectFailure(cause: unknown): boolean {
  return Object.hasOwn(CONNECT_PROBLEMS, String((cause as NodeJS.ErrnoException | undefined)?.code))
}

/** Names the protocol whose first four bytes were taken for a size. */
export function foreignProtocol(broker: string, firstBytes: number): OdradekError {
  if (firstBytes >>> 16 === TLS_ALERT || firstBytes >>> 16 === TLS_HANDSHAKE) {
    return new OdradekError('TLS_FAILED', `${broker} expects TLS. Set the option "tls" to true`, { broker })
  }
  const what = firstBytes === HTTP ? 'speaks HTTP, not Kafka' : 'does not speak Kafka'
  return new OdradekError('NOT_KAFKA', `${broker} ${what}. Check the port: Kafka's usual one is 9092`, { broker })
}

/** Explains a socket that failed with `cause`, or that the peer closed. */
export function socketFailure(broker: string, stage: Stage, secure: boolean, cause?: unknown): OdradekError {
  const { code: given, syscall, reason } = (cause ?? {}) as NodeJS.ErrnoException & { reason?: string }
  const code = String(given ?? '')
  const failure = (errorCode: ErrorCode, retriable: boolean, message: string): OdradekError =>
    new OdradekError(errorCode, message, { broker, cause, retriable })

  const problem = CONNECT_PROBLEMS[code]
  if (stage === 'connecting') {
    const why = problem ? `${problem} (${code})` : messageOf(cause ?? 'the socket closed') || code
    return failure('CONNECTION_FAILED', true, `Cannot connect to ${broker}: ${why}`)
  }
  if (stage === 'established') {
    const why = cause === undefined ? 'the broker closed it' : messageOf(cause)
    return failure('CONNECTION_FAILED', true, `The connection to ${broker} was lost: ${why}`)
  }

  const hungUp = cause === undefined || code === 'ECONNRESET' || syscall !== undefined
  if (secure && !hungUp && (stage === 'handshaking' || /SSL|TLS|CERT/.test(code))) {
    const message = `TLS with ${broker} failed: ${messageOf(reason ?? cause)}. ${tlsAdvice(code)}`
    return failure('TLS_FAILED', code.endsWith('INTERNAL_ERROR'), message)
  }
  // A broker that is stopping hangs up too, so these guesses stay retriable.
  if (stage === 'handshaking') {
    const message = `${broker} hung up during the TLS handshake. If it is a plaintext listener, remove the option "tls"`
    return failure('TLS_FAILED', true, message)
  }
  const guess = secure ? 'require a client certificate ("tls.cert" and "tls.key")' : 'expect TLS (the option "tls")'
  return failure('CONNECTION_FAILED', true, `${broker} hung up without answering. It may ${guess}, or not be Kafka`)
}

function tlsAdvice(code: string): string {
  if (/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/.test(code)) {
    return 'The port answers in plaintext: check the port, or remove the option "tls"'
  }
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') return 'Connect by a host name that is in its certificate'
  if (/ALERT.*(CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)/.test(code)) {
    return 'It may require a client certificate that it trusts: check "tls.cert" and "tls.key"'
  }
  if (/SELF_SIGNED|UNABLE_TO|SIGNATURE/.test(code)) return 'Give the certificate of its authority in "tls.ca"'
  return 'Check its certificate and the option "tls"'
}
