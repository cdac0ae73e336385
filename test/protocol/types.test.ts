import { spawnSync } from 'node:child_process'
import { expect, test } from 'vitest'

test('declarations give the types that types.fixture.ts expects', () => {
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --allowImportingTsExtensions --module nodenext'
  const args = [
    'node_modules/typescript/bin/tsc',
    ...flags.split(' '),
    '--types',
    'node',
    'test/protocol/types.fixture.ts',
  ]
  const { stdout, status } = spawnSync(process.execPath, args, { encoding: 'utf8' })
  expect({ stdout, status }).toEqual({ stdout: '', status: 0 })
}, 60_000)
