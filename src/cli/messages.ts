import type { Logger } from '../client/reporter.ts'
import { messageOf, OdradekError, printable } from '../errors.ts'

export const CLEAR_LINE = '\r\x1b[K'

/** The library's messages name its options, where a person at a prompt needs flags. */
const REWORDINGS: [RegExp, string][] = [
  [/\. To wait for brokers that are starting.*/, ''],
  [/; a pattern must be a RegExp/, ''],
  [/Set the option "tls" to true/g, 'Add --tls'],
  [/Set the option "sasl"/g, 'Give --mechanism, --username and --password, or --config'],
  [/Check the option "sasl"/g, 'Check the mechanism and the credentials'],
  [/the option "sasl"/g, '--username and --password'],
  [/Option "sasl"/g, 'SASL (--mechanism, --username and --password)'],
  [/(?:the o|O)ption "(tls|brokers)"/g, '--$1'],
  [/Option "(topic|group|to)(?:s|Id)?(?:\[\d+\])?"/g, '--$1'],
  [/Option "sasl\.(\w+)"/g, '--$1'],
  [/(?:Option )?"tls\.(ca|cert|key)"/g, '--tls-$1'],
]

/** A mistake in the arguments or settings: exit code 2. */
export function usageError(message: string): OdradekError {
  return new OdradekError('INVALID_OPTION', message)
}

export function explain(thrown: unknown): string {
  return REWORDINGS.reduce((message, [from, to]) => message.replace(from, to), messageOf(thrown))
}

/** One line on standard error, in place of any progress that is shown there. */
export function tell(message: string): void {
  process.stderr.write(`${process.stderr.isTTY ? CLEAR_LINE : ''}odradek: ${printable(message)}\n`)
}

export const logger: Logger = {
  warn: (line) => tell(`warning: ${explain(line.replace(/^odradek: /, ''))}`),
  // A fatal error also ends the command, and is shown then.
  error: () => {},
}
