import { parseArgs } from 'node:util'
import { messageOf } from '../../src/errors.ts'
import type { SaslOptions } from '../../src/protocol.ts'
import { checkBroker } from './broker/index.ts'
import { codecChecks } from './codecs.ts'
import { askOracle } from './oracle.ts'
import { failures, formatResults, type Result } from './report.ts'

const USAGE = `Usage: npm run conformance [-- OPTIONS]

Checks Odradek's message codecs against Apache Kafka's own definitions and classes. Needs Java.

  --brokers HOST:PORT  Also check how this broker behaves, in topics and groups named odradek-conformance-*
  --tls                Connect to it with TLS
  --sasl MECHANISM     Log in with PLAIN or SCRAM, as KAFKA_USERNAME with KAFKA_PASSWORD from the environment
  --skip-codecs        Check only the broker, which needs no Java
  --seed N             Seed for the generated messages (default 1)
  --samples N          Messages per API, version and direction, 1 to 1000 (default 25)
  --json               Print the results as JSON
  --help`

function wholeNumber(name: string, text: string, min: number, max: number): number {
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text)
  throw new Error(`--${name} takes a whole number from ${min} to ${max}`)
}

function login(mechanism: string): SaslOptions {
  const { KAFKA_USERNAME: username, KAFKA_PASSWORD: password } = process.env
  if (!username || !password) throw new Error('--sasl needs KAFKA_USERNAME and KAFKA_PASSWORD in the environment')
  return { mechanism, username, password } as SaslOptions
}

async function main(): Promise<number> {
  const { values } = parseArgs({
    options: {
      brokers: { type: 'string' },
      tls: { type: 'boolean' },
      sasl: { type: 'string' },
      'skip-codecs': { type: 'boolean' },
      seed: { type: 'string', default: '1' },
      samples: { type: 'string', default: '25' },
      json: { type: 'boolean' },
      help: { type: 'boolean', short: 'h' },
    },
  })
  if (values.help) {
    console.log(USAGE)
    return 0
  }
  if (values['skip-codecs'] && values.brokers === undefined) throw new Error('--skip-codecs needs --brokers')
  const seed = wholeNumber('seed', values.seed, 0, 2 ** 31 - 1)
  const numRuns = wholeNumber('samples', values.samples, 1, 1000)
  const sasl = values.sasl === undefined ? undefined : login(values.sasl)

  // The broker goes first, so that a wrong address shows at once.
  const broker = values.brokers === undefined ? [] : await checkBroker(values.brokers, { tls: values.tls, sasl })
  const codecs: Result[] = values['skip-codecs'] ? [] : await askOracle(codecChecks({ seed, numRuns }))
  if (values.json) console.log(JSON.stringify({ codecs, broker }, null, 2))
  else {
    if (codecs.length > 0) console.log(`Odradek's codecs against Apache Kafka's\n\n${formatResults(codecs)}\n`)
    if (broker.length > 0) console.log(`The broker's behaviour\n\n${formatResults(broker)}`)
  }
  return failures([...codecs, ...broker]).length > 0 ? 1 : 0
}

process.exitCode = await main().catch((error: unknown) => {
  console.error(`conformance: ${messageOf(error)}`)
  return 2
})
