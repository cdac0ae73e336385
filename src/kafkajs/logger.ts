import { messageOf, printable } from '../errors.ts'
import { logLevel } from './log-level.ts'
import type { LogEntry, Logger, logCreator } from './types.ts'

type Label = keyof typeof logLevel

const CONSOLE_METHODS = { ERROR: 'error', WARN: 'warn', INFO: 'info', DEBUG: 'log' } as const

function toConsole({ namespace, label, log }: LogEntry): void {
  const message = namespace ? `[${namespace}] ${log.message}` : log.message
  // What a handler throws may refer to itself, or hold a request's secrets.
  const line = JSON.stringify({ level: label, ...log, message }, (key, value: unknown) => {
    return key === 'error' ? messageOf(value) : typeof value === 'bigint' ? value.toString() : value
  })
  console[CONSOLE_METHODS[label as keyof typeof CONSOLE_METHODS]](printable(line))
}

function fromEnvironment(): logLevel | undefined {
  return logLevel[process.env.KAFKAJS_LOG_LEVEL?.toUpperCase() as Label]
}

export function createLogger(given: logLevel = logLevel.INFO, create: logCreator = () => toConsole): Logger {
  let rootLevel = fromEnvironment() ?? given
  const write = create(rootLevel)
  const named = (namespace: string, ownLevel?: logLevel): Logger => {
    const at = (label: Label): Logger['info'] => {
      const level = logLevel[label]
      return (message, extra) => {
        if (level > (ownLevel ?? rootLevel)) return
        const log = { timestamp: new Date().toISOString(), logger: 'kafkajs', message, ...extra }
        try {
          write({ namespace, level, label, log })
        } catch {
          // A broken logger must not break a commit or a restart.
        }
      }
    }
    return {
      error: at('ERROR'),
      warn: at('WARN'),
      info: at('INFO'),
      debug: at('DEBUG'),
      namespace: (name, level) => named(name, level === undefined ? undefined : (fromEnvironment() ?? level)),
      setLogLevel(level) {
        rootLevel = level
      },
    }
  }
  return named('')
}
