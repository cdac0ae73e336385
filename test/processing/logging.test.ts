import { expect, test } from 'vitest'
import { fail, setUp } from '../consumer/support.ts'

async function failOnce(logger) {
  const { member } = await setUp({ partitions: 2, records: 1 })
  await expect(member({ logger }).run({ retry: { attempts: 1 }, eachRecord: () => fail() })).rejects.toThrow('boom')
}

test('a plain logger gets one string, which names the group', async () => {
  const calls: unknown[][] = []
  const log = (...args: unknown[]) => void calls.push(args)
  await failOnce({ info: log, warn: log, error: log })
  expect(calls).toEqual([
    ['odradek: assigned 2 partitions, and now has 2: orders [0, 1] (group "billing")'],
    [expect.stringMatching(/^odradek: HANDLER_FAILED: .* \(group "billing"\)$/)],
  ])
})

test('a logger with children, such as pino, gets fields too', async () => {
  const lines: object[] = []
  const create = (fields = {}) => {
    const log = () => void lines.push(fields)
    return { info: log, warn: log, error: log, child: create }
  }
  await failOnce(create())
  expect(lines).toMatchObject([
    { groupId: 'billing', assignment: { orders: [0, 1] } },
    { groupId: 'billing', code: 'HANDLER_FAILED', topic: 'orders', offset: '0' },
  ])
})
