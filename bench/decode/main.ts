// Record decoding alone, with no broker: `npm run bench:decode -- [--only 100b,lz4] [--runs 3] [--ms 500]`.
import { execFileSync, spawn } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { cpus, tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { parseArgs } from 'node:util'
import zlib from 'node:zlib'
import { kafkaClasspath } from '../../test/support/kafka/jvm.ts'
import { resultOf, runChild } from '../shared/child.ts'
import { installPeers, tooOldFor } from '../shared/peers.ts'
import { median, spread } from '../shared/stats.ts'
import { compact, plusMinus, table } from '../shared/table.ts'

interface Shape {
  title: string
  valueBytes: number
  compression?: string
  headers?: number
  batchBytes?: number
  json?: boolean
}

interface Run {
  count: number
  wallMs: number
  cpuMs: number
  peakRssBytes: number
}

const SHAPES: Record<string, Shape> = {
  '100b': { title: '100 B', valueBytes: 100 },
  headers: { title: '100 B, two headers', valueBytes: 100, headers: 2 },
  single: { title: '100 B, one per batch', valueBytes: 100, batchBytes: 0 },
  json: { title: '100 B, parsed as JSON', valueBytes: 100, json: true },
  '1kb': { title: '1 KB', valueBytes: 1000 },
  '100kb': { title: '100 KB', valueBytes: 100_000 },
  gzip: { title: '300 B gzip', valueBytes: 300, compression: 'gzip' },
  snappy: { title: '300 B snappy', valueBytes: 300, compression: 'snappy' },
  lz4: { title: '300 B LZ4', valueBytes: 300, compression: 'lz4' },
  zstd: { title: '300 B zstd', valueBytes: 300, compression: 'zstd' },
}
const OURS = ['odradek', 'odradek, no checksum']
const PEERS = ['@platformatic/kafka', 'kafka-ts', 'kafkajs']
const LOG_VALUE_BYTES = 8_000_000

const { values: flags } = parseArgs({
  options: {
    only: { type: 'string', default: [...Object.keys(SHAPES), 'crc'].join() },
    runs: { type: 'string', default: '3' },
    ms: { type: 'string', default: '500' },
  },
})
const only = flags.only.split(',').map((name) => name.trim())
const [runs, ms] = [Number(flags.runs), Number(flags.ms)]
if (!(runs >= 1 && ms > 0) || only.some((name) => name !== 'crc' && !Object.hasOwn(SHAPES, name))) {
  console.error(`--runs and --ms take positive numbers, and --only takes some of ${Object.keys(SHAPES).join()},crc`)
  process.exit(2)
}

const rate = ({ count, wallMs }: Run): number => (count / wallMs) * 1000
const medianOf = (results: Run[], figure: (run: Run) => number): number => median(results.map(figure))

/** A fresh process for each run. The contenders take turns, so that a slow spell of the machine hits them all. */
async function race(script: string, inputs: object[]): Promise<Run[][]> {
  const results = inputs.map((): Run[] => [])
  for (let run = 0; run < runs; run++) {
    for (const [i, input] of inputs.entries()) {
      results[i]!.push(await runChild<Run>(join(import.meta.dirname, script), { ...input, ms }))
    }
  }
  return results
}

async function decodeRows(shape: Shape, folder: string, classpath: string): Promise<string[][]> {
  const { title, valueBytes, compression = 'none', headers = 0, batchBytes = 16_384, json = false } = shape
  if (compression === 'zstd' && !('zstdDecompressSync' in zlib)) return [[title, 'needs Node 22.15 or later']]
  const file = join(folder, 'log')
  const args = [file, compression, valueBytes, headers, batchBytes, LOG_VALUE_BYTES].map(String)
  const written = await resultOf<{ records: number; checksum: number; jsonChecksum: number }>(
    spawn('java', ['-cp', classpath, 'Segment', ...args]),
  )
  const checksum = json ? written.jsonChecksum : written.checksum
  // kafkajs has no codec of its own but gzip.
  const peers = PEERS.filter(
    (peer) => !tooOldFor(peer) && (peer !== 'kafkajs' || ['none', 'gzip'].includes(compression)),
  )
  const decoders = [...OURS, ...peers]
  const results = await race(
    'decode.mjs',
    decoders.map((decoder) => ({ decoder, file, json, records: written.records, checksum })),
  )
  const bestPeer = Math.max(...results.slice(OURS.length).map((result) => medianOf(result, rate)))
  return results.map((result, i) => [
    i === 0 ? title : '',
    decoders[i]!,
    compact(medianOf(result, rate)),
    plusMinus(spread(result.map(rate))),
    `${(medianOf(result, rate) / bestPeer).toFixed(2)}x`,
    compact(medianOf(result, ({ cpuMs, count }) => (cpuMs / count) * 1e6)),
    (medianOf(result, ({ peakRssBytes }) => peakRssBytes) / 1e6).toFixed(0),
  ])
}

async function decodeTable(shapes: Shape[]): Promise<string> {
  installPeers()
  const jars = await kafkaClasspath()
  const folder = mkdtempSync(join(tmpdir(), 'odradek-decode-'))
  try {
    const sources = ['Segment.java', '../java/Fill.java'].map((name) => join(import.meta.dirname, name))
    execFileSync('javac', ['-proc:none', '-cp', jars, '-d', folder, ...sources])
    const rows: string[][] = []
    for (const shape of shapes) {
      console.error(`Measuring ${shape.title}`)
      rows.push(...(await decodeRows(shape, folder, `${folder}${delimiter}${jars}`)))
    }
    return table(['Records', 'Decoder', 'Records/s', 'Spread', 'To best peer', 'CPU ns/record', 'Peak RSS MB'], rows, 2)
  } finally {
    rmSync(folder, { recursive: true })
  }
}

async function checksumTable(): Promise<string> {
  const rows: string[][] = []
  for (const pieceBytes of [160, 1024, 16_384, 131_072]) {
    const results = await race(
      'checksum.mjs',
      ['odradek', 'crc-32'].map((library) => ({ library, pieceBytes })),
    )
    const [ours = 0, theirs = 0] = results.map((result) => medianOf(result, rate) / 1e9)
    rows.push([`${pieceBytes} B`, ours.toFixed(2), theirs.toFixed(2), `${(ours / theirs).toFixed(2)}x`])
  }
  return table(['CRC-32C of', 'odradek GB/s', 'crc-32 GB/s', 'Ratio'], rows)
}

console.log(`Node ${process.version} on ${cpus().length} x ${cpus()[0]?.model}. Medians of ${runs} runs of ${ms} ms.`)
console.log('Batches are built by the Java producer’s code. Only Odradek verifies their checksums.')
for (const reason of PEERS.map((peer) => tooOldFor(peer))) if (reason) console.log(`Left out: ${reason}.`)
const shapes = only.flatMap((name) => SHAPES[name] ?? [])
if (shapes.length > 0) console.log(`\n${await decodeTable(shapes)}`)
if (only.includes('crc')) console.log(`\n${await checksumTable()}`)
