import { expect, test } from 'vitest'
import { describeJvm } from '../support/index.ts'
import { runChaos } from './run.ts'

describeJvm('three real brokers', () => {
  test('the promises hold through a short run of faults', { timeout: 600_000 }, async () => {
    for (const { seed, violations, counts, faults, writes, threads } of await runChaos({
      seeds: [0, 3],
      seconds: 20,
    })) {
      expect(violations, `seed ${seed}`).toEqual([])
      expect(counts.records).toBeGreaterThan(0)
      expect(counts.aborted).toBeGreaterThan(0)
      expect(counts.sends > 0 && counts.outputs > 0).toBe(writes)
      expect(Number(faults['kill thread']) > 0).toBe(threads)
      expect(Object.keys(faults).length).toBeGreaterThan(1)
    }
  })
})
