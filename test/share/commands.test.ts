import { expect, test } from 'vitest'
import { setGroupConfig } from '../../src/share/commands.ts'

test.each([
  ['jobs.v2', 'jobs.v2'],
  ['~/jobs', "'~/jobs'"],
  ["it's $HOME", `'it'\\''s $HOME'`],
])('the group id %s stays text in a command', (groupId, word) => {
  expect(setGroupConfig(groupId, 'a=b')).toContain(`--entity-name ${word} --add-config`)
})
