import { expect, onTestFinished, test } from 'vitest'
import { startCluster } from '../../src/testing/index.ts'
import { spawnNode } from '../support/index.ts'
import { checkBroker } from './broker/index.ts'
import { failures, formatResults } from './report.ts'

async function cluster(brokers: number) {
  const started = await startCluster({ brokers })
  onTestFinished(() => started.close())
  return started
}

test('the test broker conforms', async () => {
  const results = await checkBroker((await cluster(3)).brokers)
  expect(failures(results)).toEqual([])
  expect(results.filter(({ outcome }) => outcome === 'pass').length).toBeGreaterThan(280)
})

test('the command names the API, versions and behaviour that a broker gets wrong, and exits with 1', async () => {
  const broken = await cluster(1)
  broken.intercept('Fetch', async (call) => {
    const response = await call.next()
    if (call.version === 7 || call.version === 8) {
      for (const partition of response.responses.flatMap((topic) => topic.partitions)) partition.highWatermark++
    }
    return response
  })
  const command = spawnNode('test/conformance/main.ts', ['--brokers', broken.brokers, '--skip-codecs'])
  expect((await command.exited).code).toBe(1)
  expect(command.lines.filter((line) => line.includes('FAIL'))).toEqual([
    expect.stringMatching(/^Fetch +7-8 +returns keys.* FAIL: highWatermark is 7n, expected 6n$/),
  ])
})

test("the table escapes a broker's text", () => {
  const table = formatResults([{ api: 'Fetch', version: 4, behaviour: 'b', outcome: 'FAIL', detail: '\x1b[2J' }])
  expect(table).toContain('FAIL: \\u001b[2J')
})
