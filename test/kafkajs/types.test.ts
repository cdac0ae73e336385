import { spawnSync } from 'node:child_process'
import { expect, test } from 'vitest'

test.each([
  ['tsconfig.json', 'node_modules/kafkajs/types/index.d.ts'],
  ['tsconfig.odradek.json', 'src/kafkajs/index.ts'],
])('a kafkajs program compiles under %s', (config, types) => {
  const args = ['tsc', '--listFiles', '--project', `test/kafkajs/typed/${config}`]
  const { status, stdout } = spawnSync('npx', args, { encoding: 'utf8' })
  expect(stdout.split('\n').filter((line) => line.includes('error TS'))).toEqual([])
  expect(stdout).toContain(types)
  expect(status).toBe(0)
})
