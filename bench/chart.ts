import { bestBaseline, medianOf, type Result, ratioOf } from './results.ts'
import { compact } from './shared/table.ts'

// Mid-tones on no background, which read on both light and dark pages.
const OURS = '#2f81f7'
const PEER = '#8b949e'
const TEXT = '#768390'
const WIDTH = 800
const LEFT = 215
const BAR_SPACE = 440
const TOP = 58
const PITCH = 38

/** The workload matrix as an SVG. Bars are scaled to each row's best peer, so their lengths are the ratios. */
export function chart(results: readonly Result[]): string {
  const lines = results.flatMap((result) => {
    const cell = result.cells.find(({ label, failure }) => label === 'odradek' && !failure)
    const peer = bestBaseline(result)
    return result.group === 'matrix' && cell && peer
      ? [{ title: result.title, cell, peer, ratio: ratioOf(result, cell) }]
      : []
  })
  if (lines.length === 0) throw new Error('The chart needs a row of the matrix with both Odradek and a peer')
  const unit = BAR_SPACE / Math.max(1, ...lines.map((line) => line.ratio))
  const bar = (y: number, ratio: number, colour: string, label: string): string =>
    `<rect x="${LEFT}" y="${y}" width="${(ratio * unit).toFixed(1)}" height="13" rx="2" fill="${colour}"/>` +
    `<text x="${(LEFT + ratio * unit + 7).toFixed(1)}" y="${y + 11}" font-size="12">${label}</text>`
  const body = lines.map(({ title, cell, peer, ratio }, index) => {
    const y = TOP + index * PITCH
    const ours = `<tspan fill="${OURS}" font-weight="700">${ratio.toFixed(1)}x</tspan> ${compact(medianOf(cell, 'rate'))}`
    return [
      `<text x="${LEFT - 12}" y="${y + 18}" text-anchor="end">${title}</text>`,
      bar(y, ratio, OURS, ours),
      bar(y + 15, 1, PEER, `${compact(medianOf(peer, 'rate'))} ${peer.label}`),
    ].join('')
  })
  const height = TOP + lines.length * PITCH + 4
  const key = (x: number, colour: string, label: string): string =>
    `<rect x="${x}" y="32" width="11" height="11" rx="2" fill="${colour}"/><text x="${x + 17}" y="42">${label}</text>`
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" height="${height}" role="img" font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="${TEXT}">
<title>Records per second: Odradek and the fastest other Node client for each workload</title>
<text x="${LEFT}" y="19" font-size="15" font-weight="700">Records per second, from Apache Kafka</text>
${key(LEFT, OURS, 'Odradek, on its defaults')}${key(LEFT + 190, PEER, 'Fastest other Node client, tuned')}
${body.join('\n')}
</svg>
`
}
