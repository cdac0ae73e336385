import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { apis } from '../../src/protocol.ts'

test('the manual lists every API with its versions', () => {
  const manual = readFileSync(new URL('../../docs/protocol.md', import.meta.url), 'utf8')
  const listed = [...manual.matchAll(/`([A-Z]\w+)` (\d+)(?:-(\d+))?/g)].map(
    ([, name, min, max]) => `${name} ${min}-${max ?? min}`,
  )
  expect(listed.sort()).toEqual(apis.map((api) => `${api.name} ${api.minVersion}-${api.maxVersion}`).sort())
})
