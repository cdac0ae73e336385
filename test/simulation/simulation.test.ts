import { expect, test } from 'vitest'
import { THEME_NAMES } from './scenario.ts'
import { simulate } from './simulate.ts'

const SEEDS_PER_THEME = 10

test.for(THEME_NAMES)('the promises hold in histories of the theme %s', { timeout: 180_000 }, async (theme) => {
  let records = 0
  for (let index = 0; index < SEEDS_PER_THEME; index++) {
    const seed = THEME_NAMES.indexOf(theme) * SEEDS_PER_THEME + index
    const { violations, counts } = await simulate(seed, { theme })
    expect(violations, `npm run simulate -- --seed ${seed} --theme '${theme}'`).toEqual([])
    records += counts.records
  }
  expect(records).toBeGreaterThan(500)
})

test('a seed replays exactly', async () => {
  for (const seed of [1, 2, 3, 4]) expect((await simulate(seed)).history).toEqual((await simulate(seed)).history)
}, 180_000)
