// Draws docs/command.svg: the built command, run against the in-process broker.
import { execFile } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { startCluster } from '../src/testing/index.ts'

const COMMANDS = [
  'lag -g billing',
  'consume -t orders -p 1 -o 5 -n 1 -f pretty',
  'skip -g billing -t orders -p 1 -o 5 --execute',
]
const LINE_PX = 19
const CHARACTER_PX = 8.5
const MARGIN_PX = 18

const path = (name: string): string => fileURLToPath(new URL(name, import.meta.url))
const escaped = (text: string): string => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;')

const cluster = await startCluster()
cluster.createTopic('orders', { partitions: 2 })
const orders = Array.from({ length: 2400 }, (_, id) => ({
  partition: id % 2,
  key: `customer-${id % 97}`,
  value: JSON.stringify({ id, cents: id === 11 ? 'NaN' : 100 + id }),
  timestamp: Date.UTC(2026, 2, 1, 14, 30) + id * 1000,
}))
cluster.produce('orders', orders)
cluster.setCommitted('billing', [
  { topic: 'orders', partition: 0, offset: 1200 },
  { topic: 'orders', partition: 1, offset: 5 },
])

const lines: { text: string; typed: boolean }[] = []
for (const command of COMMANDS) {
  const env = { KAFKA_BROKERS: cluster.brokers, TZ: 'UTC' }
  const args = [path('../dist/cli/main.js'), ...command.split(' ')]
  const { stdout } = await promisify(execFile)(process.execPath, args, { env })
  lines.push({ text: `$ odradek ${command}`, typed: true })
  for (const text of `${stdout.trimEnd()}\n`.split('\n')) lines.push({ text, typed: false })
}
lines.pop()
await cluster.close()

const width = Math.ceil(Math.max(...lines.map(({ text }) => text.length)) * CHARACTER_PX) + 2 * MARGIN_PX
const height = lines.length * LINE_PX + 2 * MARGIN_PX
const drawn = lines.flatMap(({ text, typed }, index) => {
  const style = typed ? ' fill="#7ee787" font-weight="700"' : ''
  const y = MARGIN_PX + 14 + index * LINE_PX
  return text ? `<text x="${MARGIN_PX}" y="${y}" xml:space="preserve"${style}>${escaped(text)}</text>` : []
})
writeFileSync(
  path('../docs/command.svg'),
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" height="${height}" role="img" font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="14" fill="#e6edf3">
<title>The odradek command finds the record that a group is stuck at, shows it, and skips it</title>
<rect width="${width}" height="${height}" rx="8" fill="#161b22"/>
${drawn.join('\n')}
</svg>
`,
)
