import type { Event } from '../history.ts'

/** docs/verification.md says what each means. */
export type Rule =
  | ('lost' | 'aborted' | 'value' | 'order' | 'commit' | 'duplicate' | 'owner' | 'lag' | 'replay' | 'gap')
  | ('time' | 'starving' | 'budget' | 'health' | 'given up' | 'send' | 'output')
  | ('leak' | 'fatal' | 'stall' | 'rejection')

export interface Violation {
  rule: Rule
  message: string
}

/** How much there was to judge. */
export const noCounts = () => ({
  records: 0,
  aborted: 0,
  repeats: 0,
  ownerships: 0,
  commits: 0,
  doneLists: 0,
  seeks: 0,
  gaps: 0,
  outages: 0,
  sends: 0,
  outputs: 0,
})
export type Counts = ReturnType<typeof noCounts>

/** Sees each event in turn, and reports to the verdict. */
export interface Judge {
  see(event: Event): void
  conclude?(): void
}

export class Verdict {
  readonly violations: Violation[] = []
  readonly counts = noCounts()
  /** The one that is being judged. */
  event: Event | undefined

  violation(rule: Rule, message: string): Violation {
    return { rule, message: this.event ? `at ${this.event.at}, ${this.event.member}: ${message}` : message }
  }

  report(rule: Rule, message: string): void {
    this.violations.push(this.violation(rule, message))
  }
}

/** The first violation of each rule comes first. */
export function describeViolations(violations: readonly Violation[], most = 5): string {
  const firsts = violations.filter((each) => violations.find(({ rule }) => rule === each.rule) === each)
  const shown = [...new Set([...firsts, ...violations])].slice(0, Math.max(most, firsts.length))
  const rest = violations.length - shown.length
  const lines = shown.map(({ rule, message }) => `  ${rule}: ${message}`)
  return [...lines, ...(rest > 0 ? [`  and ${rest} more`] : [])].join('\n')
}
