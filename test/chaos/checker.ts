// Judges a history against the promises in docs/guarantees.md. It knows nothing of how the consumer works.
import type { History } from './history.ts'
import { Delivery } from './rules/delivery.ts'
import { GivenUp } from './rules/given-up.ts'
import { Group } from './rules/group.ts'
import { type Judge, Verdict } from './rules/judge.ts'
import { Progress } from './rules/progress.ts'
import { Resources } from './rules/resources.ts'
import { ShareDelivery } from './rules/share.ts'
import { Time } from './rules/time.ts'
import { Writes } from './rules/writes.ts'

export { type Counts, describeViolations, noCounts, type Rule, type Violation } from './rules/judge.ts'
export type Judged = Pick<Verdict, 'violations' | 'counts'>

export function check(history: History): Judged {
  const verdict = new Verdict()
  const judges: Judge[] = [Resources, Time, GivenUp, Writes].map((Rules) => new Rules(history, verdict))
  if (history.share) judges.push(new ShareDelivery(history, verdict))
  else {
    const group = new Group(history, verdict)
    judges.push(new Delivery(history, verdict, group), new Progress(history, verdict, group))
  }
  for (const event of history.events) {
    verdict.event = event
    for (const judge of judges) judge.see(event)
  }
  verdict.event = undefined
  for (const judge of judges) judge.conclude?.()
  verdict.counts.records = new Set(history.written.map(({ id }) => id)).size
  verdict.counts.aborted = history.aborted.length
  return { violations: verdict.violations, counts: verdict.counts }
}
