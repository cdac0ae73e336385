import { parseArgs } from 'node:util'
import { show } from './show.ts'
import { onRealKafka, onTestBroker } from './stage.ts'

const USAGE = `Usage: npm run demo [-- OPTIONS]

Shows a consumer group at work on a six-partition topic, and checks what it shows.

  --real           Use Apache Kafka (KAFKA_BROKERS, else Docker, else Java and Maven), not the test broker
  --protocol NAME  The group protocol: classic (default) or consumer
  --help`

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      real: { type: 'boolean' },
      protocol: { type: 'string', default: 'classic' },
      help: { type: 'boolean', short: 'h' },
    },
  })
  if (values.help) return console.log(USAGE)
  const { protocol } = values
  if (protocol !== 'classic' && protocol !== 'consumer') throw new Error('--protocol takes classic or consumer')
  const stage = await (values.real ? onRealKafka() : onTestBroker())
  try {
    await show(stage, protocol)
  } finally {
    await stage.close()
  }
}

await main().catch((error: unknown) => {
  console.error(`\nThe demo failed: ${error instanceof Error ? error.message : String(error)}`)
  process.exitCode = 1
})
