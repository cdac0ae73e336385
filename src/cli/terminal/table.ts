import { printable } from '../../errors.ts'

/** Null shows as a dash. */
export type Cell = string | number | bigint | null

/** A title that begins with `>` makes its column one of figures, which are set to the right. */
export function table(titles: readonly string[], rows: readonly (readonly Cell[])[]): string {
  const head = titles.map((title) => title.replace(/^>/, ''))
  const lines = [head, ...rows.map((cells) => cells.map((cell) => printable(String(cell ?? '-'))))]
  const widths = head.map((_, column) => lines.reduce((most, cells) => Math.max(most, cells[column]?.length ?? 0), 0))
  const pad = (cell: string, column: number): string =>
    titles[column]?.startsWith('>') ? cell.padStart(widths[column] ?? 0) : cell.padEnd(widths[column] ?? 0)
  return lines.map((cells) => cells.map(pad).join('  ').trimEnd()).join('\n')
}

/** One line, with offsets as numbers. */
export function jsonLine(value: unknown): string {
  return `${printable(JSON.stringify(value, (_, each: unknown) => (typeof each === 'bigint' ? Number(each) : each)))}\n`
}

/** Paragraphs with an empty line between them. */
export function paragraphs(...texts: (string | false | undefined)[]): string {
  return `${texts.filter(Boolean).join('\n\n')}\n`
}
