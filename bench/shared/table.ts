/** An aligned Markdown table, which reads as well in a terminal. The first `textColumns` are flush left. */
export function table(head: readonly string[], rows: readonly (readonly string[])[], textColumns = 1): string {
  const widths = head.map((title, column) => Math.max(3, title.length, ...rows.map((row) => row[column]?.length ?? 0)))
  const line = (cell: (column: number, width: number) => string): string =>
    `| ${widths.map((width, column) => cell(column, width)).join(' | ')} |`
  const padded = (cells: readonly string[]): string =>
    line((column, width) => (cells[column] ?? '')[column < textColumns ? 'padEnd' : 'padStart'](width))
  const rule = line((column, width) => (column < textColumns ? '-' : ':').padStart(width, '-'))
  return [padded(head), rule, ...rows.map(padded)].join('\n')
}

/** Three significant digits: 9.21M, 25.3k, 187. */
export function compact(value: number): string {
  const rounded = Number(value.toPrecision(3))
  if (rounded >= 1e6) return `${(rounded / 1e6).toPrecision(3)}M`
  return rounded >= 1e3 ? `${(rounded / 1e3).toPrecision(3)}k` : rounded.toPrecision(3)
}

export function plusMinus(share: number): string {
  return `±${Math.round(share * 100)}%`
}
