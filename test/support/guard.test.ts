import { basename } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { spawnNode } from './index.ts'

test('a leaked handle or an unhandled rejection fails its test file', async () => {
  const root = fileURLToPath(new URL('fixtures/guard', import.meta.url))
  const vitest = new URL('../../node_modules/vitest/vitest.mjs', import.meta.url)
  const run = spawnNode(vitest, ['run', '--root', root, '--reporter=json', '--no-cache'])
  const { testResults } = JSON.parse(await run.waitForLine('testResults'))
  const files = Object.fromEntries(testResults.map((file) => [basename(file.name), file]))

  expect(await run.exited).toMatchObject({ code: 1 })
  expect(files['tidy.case.ts'].status).toBe('passed')
  expect(files['rejects.case.ts']).toMatchObject({
    status: 'failed',
    message: expect.stringContaining('nobody caught this'),
  })
  expect(files['leaks.case.ts'].status).toBe('failed')
  for (const handle of ['socket', 'server', 'timer', 'child']) expect(files['leaks.case.ts'].message).toContain(handle)
})
