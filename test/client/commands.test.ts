import { execFileSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { recordCommands } from '../../src/client/commands.ts'

const place = { topic: 'orders', partition: 2, offset: 5n }

test('names the record, the brokers and the group', () => {
  expect(recordCommands({ brokers: ['a:1', 'b:2'], groupId: 'billing' }, place)).toBe(
    "To see it, run `odradek consume -b 'a:1,b:2' -t orders -p 2 -o 5 -n 1 -f pretty`. To skip it, stop the group's " +
      "members and run `odradek skip -g billing -b 'a:1,b:2' -t orders -p 2 -o 5 --execute`",
  )
})

test('leaves out what does not apply', () => {
  expect(recordCommands({ brokers: () => 'a:1' }, place)).toBe(
    'To see it, run `odradek consume -t orders -p 2 -o 5 -n 1 -f pretty`',
  )
  expect(recordCommands({ brokers: 'a:1', groupId: 'g' }, place, false)).toMatch(/^To skip it/)
  expect(recordCommands({ brokers: 'a:1' }, place, false)).toBe('')
})

test('asks for the same security, and gives no secret', () => {
  const sasl = { mechanism: 'PLAIN', username: 'hunter1', password: 'hunter2' } as const
  const text = recordCommands({ brokers: 'a:1', groupId: 'g', tls: { passphrase: 'hunter3' }, sasl }, place)
  expect(text).toContain('--tls --mechanism PLAIN')
  expect(text).not.toContain('hunter')
})

test.each([
  [`it's $(echo a) "b"; *`, ['-g', `it's $(echo a) "b"; *`]],
  ['-x y', ['--group=-x y']],
])('a shell passes the group %s on as it is', (groupId, words) => {
  const [, args] = /`odradek skip (.*) -b /.exec(recordCommands({ brokers: 'a:1', groupId }, place))!
  expect(String(execFileSync('sh', ['-c', `printf '%s\\n' ${args}`]))).toBe(`${words.join('\n')}\n`)
})
