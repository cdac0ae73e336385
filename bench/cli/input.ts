import { closeSync, openSync, writeSync } from 'node:fs'

export interface Input {
  lines: number
  /** Without the newline. */
  lineBytes: number
}

/** One line in this many has the text that the searches look for. */
export const MATCH_EVERY = 1000
export const MATCH = 'order-A1042'

const WORDS = 'order paid shipped refund basket customer invoice amount status region warehouse item'.split(' ')
const POOL = 997

/** Writes lines of JSON whose words share letters with `MATCH`, so that a search cannot stride over them. */
export function writeInput(path: string, { lines, lineBytes }: Input): void {
  let seed = 1
  const random = (below: number): number => (seed = (seed * 48_271) % 0x7fffffff) % below
  const line = (start: string): string => {
    let text = `{"note":"${start}`
    while (text.length < lineBytes) text += ` ${WORDS[random(WORDS.length)]}-${random(100_000)}`
    return `${text.slice(0, lineBytes - 2)}"}\n`
  }
  const pool = Array.from({ length: POOL }, () => line(''))
  const block = (from: number): string =>
    Array.from({ length: MATCH_EVERY }, (_, n) => (n === 0 ? line(MATCH) : pool[(from + n) % POOL])).join('')
  const file = openSync(path, 'w')
  for (let written = 0; written < lines; written += MATCH_EVERY) writeSync(file, block(written))
  closeSync(file)
}
