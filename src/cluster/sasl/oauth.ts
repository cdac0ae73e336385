import { invalidOption, quote } from '../../errors.ts'
import { type Attempt, checkText, provider } from './mechanism.ts'

/** A bearer token with SASL extensions of its own. */
export interface OAuthToken {
  token: string
  /** Added to those in the options. */
  extensions?: Record<string, string>
}

const SEPARATOR = '\x01'

/** RFC 7628, with extensions (KIP-342). */
export function oauthBearer(givenToken: unknown, givenExtensions: unknown): (attempt: Attempt) => Promise<void> {
  const fixedExtensions = checkExtensions(givenExtensions)
  const nextToken = provider('sasl.token', givenToken, checkToken)
  return async (attempt) => {
    const { token, extensions } = await nextToken()
    attempt.conceal(token)
    const pairs = Object.entries({ auth: `Bearer ${token}`, ...fixedExtensions, ...extensions })
    const message = ['n,,', ...pairs.map((pair) => pair.join('=')), '', ''].join(SEPARATOR)
    const answer = await attempt.exchange(Buffer.from(message))
    if (answer.length === 0) return
    // Any answer is a refusal. The broker waits for this acknowledgement, and then only repeats itself.
    await attempt.exchange(Buffer.from(SEPARATOR)).catch(() => {})
    throw attempt.refusal(`it refused the token: ${answer.toString()}`)
  }
}

function checkToken(value: unknown): OAuthToken {
  const given = (typeof value === 'object' && value !== null ? value : { token: value }) as Partial<OAuthToken>
  if (given.token === undefined && value !== undefined) {
    throw invalidOption('sasl.token', 'must give a string or { token, extensions }')
  }
  // Tokens come from files that end in a newline, and from HTTP headers.
  const token = checkText('sasl.token', given.token)
    .trim()
    .replace(/^Bearer +/i, '')
  if (!/^[!-~]+$/.test(token)) throw invalidOption('sasl.token', 'must be printable ASCII without spaces')
  return { token, extensions: checkExtensions(given.extensions) }
}

function checkExtensions(extensions: unknown = {}): Record<string, string> {
  if (typeof extensions !== 'object' || extensions === null) {
    throw invalidOption('sasl.extensions', 'must be an object of strings')
  }
  for (const [name, value] of Object.entries(extensions)) {
    if (!/^[A-Za-z]+$/.test(name) || name === 'auth') {
      throw invalidOption('sasl.extensions', `has the name ${quote(name)}: names are letters only, and not "auth"`)
    }
    if (typeof value !== 'string' || !/^[ -~\t\r\n]+$/.test(value)) {
      throw invalidOption(`sasl.extensions.${name}`, 'must be a string of printable ASCII, and not empty')
    }
  }
  return { ...extensions }
}
