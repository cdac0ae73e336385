import { expect, test } from 'vitest'
import { watchTable } from '../../src/cli/lag/tables.ts'
import { catchUpMs, Trend } from '../../src/cli/lag/trend.ts'

function trendOf(...samples: [seconds: number, committed: number | null, lag: number][]) {
  const trend = new Trend()
  for (const [seconds, committed, lag] of samples) trend.add({ atMs: seconds * 1000, committed, lag })
  return trend
}

test('the time to catch up allows for what is still being written', () => {
  const trend = trendOf([0, 0, 1000], [5, 0, 1200], [10, 1000, 400])
  expect([trend.rate, trend.gain, catchUpMs(400, trend.gain)]).toEqual([100, 60, 6667])
  expect(catchUpMs(1200, trendOf([0, 0, 1000], [5, 10, 1200]).gain)).toBeNull()
})

test('a rate forgets the distant past, a reset, and the time before the first commit', () => {
  expect(trendOf([0, 0, 0], [40, 5000, 0], [50, 5010, 0]).rate).toBe(1)
  expect(trendOf([0, 900, 0], [2, 100, 800]).rate).toBeNull()
  expect(trendOf([0, null, 900], [2, 800, 100]).rate).toBeNull()
})

test('the total has the oldest age and the slowest partition', () => {
  const row = { topic: 't', committed: 0, end: 70, owner: null }
  expect(
    watchTable([
      { ...row, partition: 0, lag: 10, ageMs: 3_720_000, rate: 2.5, catchUpMs: 4000, trend: [70, 40, 10] },
      { ...row, partition: 1, lag: 60, ageMs: 5000, rate: 20, catchUpMs: 61_000, trend: [70, 60] },
    ]).split('\n'),
  ).toEqual([
    'TOPIC  PARTITION  OWNER  COMMITTED  END  LAG   AGE   RATE  CATCH-UP  TREND',
    't              0  -              0   70   10  1h2m  2.5/s        4s  █▅▁',
    't              1  -              0   70   60    5s   20/s      1m1s  █▁',
    'TOTAL                                     70  1h2m   23/s      1m1s  █▁',
  ])
})
