import type { Consumer } from '../../../src/index.ts'
import { nameOf } from '../history.ts'
import type { Surroundings } from './plan.ts'
import type { Work } from './work.ts'

/** Tells the history of a group member's events, whichever way they are had. */
export function observe(
  on: (...args: Parameters<Consumer['on']>) => unknown,
  { tell }: Surroundings,
  work: Work,
): void {
  const listen = on as Consumer['on']
  for (const type of ['assigned', 'revoked', 'lost'] as const) {
    listen(type, ({ partitions }) => tell({ type, partitions: partitions.map(nameOf) }))
  }
  listen('rebalancing', () => tell({ type: 'rebalancing' }))
  listen('gap', (gap) => {
    tell({ type: 'gap', partition: nameOf(gap), from: Number(gap.from), to: Number(gap.to), reason: gap.reason })
  })
  listen('request', ({ api, error }) => {
    if (api !== 'OffsetCommit' || !error) return
    tell({ type: 'commit in doubt' })
    // That is fatal and gives no warning, and the adapter reports its crash only after the partitions have gone.
    if (error.code === 'AUTHORIZATION_FAILED') work.excuse('commit failed')
  })
  listen('warning', ({ code, message }) => {
    if (code === 'COMMIT_FAILED')
      work.excuse(/transaction.*ILLEGAL_GENERATION/.test(message) ? 'overtaken' : 'commit failed')
    if (code === 'CLOSE_TIMED_OUT' || code === 'MAX_PROCESSING_EXCEEDED') work.excuse('deadline')
  })
}

export function sample(
  consumer: Pick<Consumer, 'health'> & { stats(): { bufferedBytes: number } },
  partitions: { paused: string[]; positions?: Record<string, number> },
  { tell }: Surroundings,
): void {
  const { reason, ready } = consumer.health()
  tell({ type: 'sample', reason, ready, bufferedBytes: consumer.stats().bufferedBytes, ...partitions })
}
