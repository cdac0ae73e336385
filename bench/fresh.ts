import { createHash } from 'node:crypto'
import { type Dataset, dataset } from './datasets.ts'
import { drain, type Row } from './row.ts'

/** The matrix row most like a dataset, whose swept settings the peers borrow. */
function nearestRow({ compression, valueBytes, headers }: Dataset): string {
  if (compression !== 'none') return compression
  if (valueBytes > 10_000) return '100kb'
  if (valueBytes > 300) return '1kb'
  return headers > 0 ? 'headers' : '100b'
}

/** Shapes that nothing was tuned to: small records, larger ones, and compressed ones. */
export function freshRows(seed: number): Row[] {
  let draws = 0
  const random = (): number => createHash('sha256').update(`${seed}/${draws++}`).digest().readUInt32BE() / 2 ** 32
  const between = (low: number, high: number): number => Math.round(low * (high / low) ** random())
  const pick = <T>(...choices: T[]): T => choices[Math.floor(random() * choices.length)] as T

  const kinds = [
    { valueBytes: between(50, 300), compression: 'none' },
    { valueBytes: between(400, 8000), compression: 'none' },
    { valueBytes: between(150, 1500), compression: pick('gzip', 'snappy', 'lz4', 'zstd') },
  ] as const
  return kinds.map(({ valueBytes, compression }, index) => {
    const keyBytes = pick(0, between(8, 16), between(17, 64))
    const headers = pick(0, 1, 2, 3, 5)
    const partitions = between(2, 48)
    const records = Math.round((compression === 'none' ? 2e9 : 1e9) / (valueBytes + keyBytes + 60 * headers + 100))
    const data = dataset(records, valueBytes, {
      keyBytes,
      headers,
      partitions,
      compression,
      varyPercent: pick(0, 20, 50),
    })
    const parts = [
      `${valueBytes} B${data.varyPercent > 0 ? ` ±${data.varyPercent}%` : ''}${compression === 'none' ? '' : ` ${compression}`}`,
      keyBytes > 0 ? `${keyBytes} B keys` : 'no keys',
      `${headers} header${headers === 1 ? '' : 's'}`,
      `${partitions} partitions (seed ${seed})`,
    ]
    return drain('fresh', `fresh-${index + 1}`, parts.join(', '), data, 2, { tunedAs: nearestRow(data), once: true })
  })
}
