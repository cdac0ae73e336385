import { expect, test } from 'vitest'
import { simulate } from './simulate.ts'

const SEEDS = 200
const PER_TEST = 25

test.each(Array.from({ length: SEEDS / PER_TEST }, (_, index) => index * PER_TEST))(
  `the promises hold in ${PER_TEST} histories from seed %i`,
  async (first) => {
    let records = 0
    for (let seed = first; seed < first + PER_TEST; seed++) {
      const { violations, counts } = await simulate(seed)
      expect(violations, `npm run simulate -- --seed ${seed}`).toEqual([])
      records += counts.records
    }
    expect(records).toBeGreaterThan(1000)
  },
  180_000,
)

test.each([220, 239, 240, 376, 2231, 2893, 3174, 3922, 4792])('seed %i, which has failed before', async (seed) => {
  expect((await simulate(seed)).violations).toEqual([])
})

test('a seed replays exactly', async () => {
  for (const seed of [1, 2, 3, 4]) expect((await simulate(seed)).history).toEqual((await simulate(seed)).history)
}, 180_000)
