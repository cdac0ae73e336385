import { type MetricName, metrics } from './metrics.ts'
import { bestBaseline, type Cell, medianOf, type Result } from './results.ts'

// Mid-tones on no background, which read on both light and dark pages.
const OURS = '#2f81f7'
const PEER = '#8b949e'
const TEXT = '#768390'
const WIDTH = 900
const LEFT = 195
const RIGHT = 620
const TOP = 76
const PITCH = 38

interface Line {
  title: string
  ours: Cell
  peer: Cell
}

/** Rounded down, so that the chart never claims more than was measured. */
const times = (ratio: number): string => `${(Math.floor(ratio * 10) / 10).toFixed(1)}x`

/** One metric of every line. Bars are scaled to each line's peer, so their lengths are the ratios. */
function panel(lines: Line[], name: MetricName, x: number, width: number, heading: string): string {
  const shares = lines.map(({ ours, peer }) => medianOf(ours, name) / medianOf(peer, name))
  const unit = width / Math.max(1, ...shares)
  const bar = (y: number, share: number, colour: string, label: string): string =>
    `<rect x="${x}" y="${y}" width="${(share * unit).toFixed(1)}" height="13" rx="2" fill="${colour}"/>` +
    `<text x="${(x + share * unit + 7).toFixed(1)}" y="${y + 11}" font-size="12">${label}</text>`
  const bars = lines.map(({ ours, peer }, index) => {
    const y = TOP + index * PITCH
    const share = shares[index] as number
    const figure = (cell: Cell): string => metrics[name].format(medianOf(cell, name))
    const ratio = name === 'rate' ? times(share) : share <= 1 ? `${times(1 / share)} less` : `${times(share)} more`
    return (
      bar(y, share, OURS, `<tspan fill="${OURS}" font-weight="700">${ratio}</tspan> ${figure(ours)}`) +
      bar(y + 15, 1, PEER, name === 'rate' ? `${figure(peer)} ${peer.label}` : figure(peer))
    )
  })
  return `<text x="${x}" y="${TOP - 14}" font-size="15" font-weight="700">${heading}</text>\n${bars.join('\n')}`
}

/** The workload matrix as an SVG: throughput, and the event loop's time for each record. */
export function chart(results: readonly Result[]): string {
  const lines = results.flatMap((result): Line[] => {
    const ours = result.cells.find(({ label, failure }) => label === 'odradek' && !failure)
    const peer = bestBaseline(result)
    return result.group === 'matrix' && ours && peer ? [{ title: result.title, ours, peer }] : []
  })
  if (lines.length === 0) throw new Error('The chart needs a row of the matrix with both Odradek and a peer')
  const height = TOP + lines.length * PITCH + 4
  const key = (x: number, colour: string, label: string): string =>
    `<rect x="${x}" y="12" width="11" height="11" rx="2" fill="${colour}"/><text x="${x + 17}" y="22">${label}</text>`
  const titles = lines.map(
    ({ title }, index) => `<text x="${LEFT - 12}" y="${TOP + index * PITCH + 18}" text-anchor="end">${title}</text>`,
  )
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" height="${height}" role="img" font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="${TEXT}">
<title>Throughput and event-loop time: Odradek and the fastest other Node client for each workload</title>
${key(LEFT, OURS, 'Odradek, on its defaults')}${key(LEFT + 190, PEER, 'Fastest other Node client, tuned')}
${titles.join('\n')}
${panel(lines, 'rate', LEFT, 300, 'Records per second')}
${panel(lines, 'main', RIGHT, 150, 'Event-loop time per record')}
</svg>
`
}
