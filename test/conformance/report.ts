import { inspect, isDeepStrictEqual } from 'node:util'
import { printable } from '../../src/errors.ts'

export interface Result {
  api: string
  version?: number
  behaviour: string
  outcome: 'pass' | 'FAIL' | 'skip'
  detail?: string
}

const show = (value: unknown) => inspect(value, { depth: 3, breakLength: Infinity, maxStringLength: 80 })
const isTree = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !(value instanceof Uint8Array)

/** Throws a one-line error that names the first place where the two differ. */
export function same(what: string, actual: unknown, expected: unknown): void {
  if (isDeepStrictEqual(actual, expected)) return
  if (isTree(actual) && isTree(expected)) {
    for (const key of Object.keys({ ...expected, ...actual })) same(`${what}.${key}`, actual[key], expected[key])
  }
  throw new Error(`${what} is ${show(actual)}, expected ${show(expected)}`)
}

export function failures(results: Result[]): Result[] {
  return results.filter(({ outcome }) => outcome === 'FAIL')
}

/** A table in which neighbouring versions with the same result share a row, and a line of totals. */
export function formatResults(results: Result[]): string {
  const rows = [['API', 'Versions', 'Behaviour', 'Result']]
  for (const { api, version, behaviour, outcome, detail } of results) {
    const result = detail ? `${outcome}: ${printable(detail)}` : outcome
    const last = rows.at(-1)!
    if (last[0] === api && last[2] === behaviour && last[3] === result) last[1] = `${parseInt(last[1]!)}-${version}`
    else rows.push([api, String(version ?? 'all'), behaviour, result])
  }
  const widths = [0, 1, 2].map((column) => Math.max(...rows.map((row) => row[column]!.length)))
  const lines = rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  '))
  const count = (outcome: Result['outcome']) => results.filter((result) => result.outcome === outcome).length
  return `${lines.join('\n')}\n\n${count('pass')} passed, ${count('FAIL')} failed, ${count('skip')} skipped`
}
