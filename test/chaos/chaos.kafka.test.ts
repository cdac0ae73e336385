import { expect, test } from 'vitest'
import { describeJvm } from '../support/index.ts'
import { runChaos } from './run.ts'

describeJvm('three real brokers', () => {
  test('the promises hold through a short run of faults', { timeout: 600_000 }, async () => {
    const { violations, counts, faults } = await runChaos({ seed: 0, seconds: 20 })
    expect(violations).toEqual([])
    expect(counts.records).toBeGreaterThan(0)
    expect(counts.aborted).toBeGreaterThan(0)
    expect(Object.keys(faults).length).toBeGreaterThan(1)
  })
})
