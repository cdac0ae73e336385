// What Odradek stores in a commit's metadata. This is a stored format: docs/checkpoints.md describes it.
import { crc32c } from '../protocol/records/index.ts'

/** The broker's default for `offset.metadata.max.bytes`. */
const MAX_CHARS = 4096
const MAX_PATTERNS = 40
/** Far past the most records that are ever in hand. It bounds a bitmap. */
const MAX_SPAN = 2 ** 40

/** The records from offset `from` up to `to` that were written under this leader epoch. */
export interface DoneRange {
  readonly from: bigint
  readonly to: bigint
  readonly leaderEpoch: number
}

export interface Subscribed {
  /** How many partitions the topic had when the group first subscribed to it. */
  readonly partitions?: number | undefined
  /** When the group first used each pattern, in milliseconds, by `patternHash`. */
  readonly patterns?: ReadonlyMap<string, number> | undefined
}

export interface Checkpoint extends Subscribed {
  /** Records past the commit that are done, in order. An offset and a leader epoch name a record only within a topic id. */
  readonly done?: { readonly topicId: string; readonly ranges: readonly DoneRange[] } | undefined
}

export function patternHash(pattern: RegExp | string): string {
  return checksum(String(pattern))
}

/** Null if there is nothing to store. A done list that is too long loses its end, whose records are then repeated. */
export function encodeCheckpoint(offset: bigint, { partitions, patterns, done }: Checkpoint): string | null {
  const fields: string[] = []
  if (partitions !== undefined) fields.push(`partitions=${partitions}`)
  const uses = [...(patterns ?? [])].sort(([a], [b]) => (a < b ? -1 : 1)).slice(0, MAX_PATTERNS)
  if (uses.length > 0) fields.push(`patterns=${uses.map((use) => use.join('@')).join(',')}`)
  let ranges = done?.ranges.filter(({ from, to }) => from >= offset && to - offset < MAX_SPAN) ?? []
  for (; ; ranges = ranges.slice(0, Math.floor(ranges.length * 0.75))) {
    const list = ranges.length > 0 ? [`done=${done?.topicId},${encodeRanges(offset, ranges)}`] : []
    if (fields.length + list.length === 0) return null
    const text = ['odradek/1', `offset=${offset}`, ...fields, ...list].join(' ')
    const whole = `${text} crc=${checksum(text)}`
    if (whole.length <= MAX_CHARS) return whole
  }
}

/** Undefined if the metadata is not a whole checkpoint of this very offset. */
export function decodeCheckpoint(offset: bigint, metadata: string | null): Checkpoint | undefined {
  const [, text, crc] = /^(odradek\/1 .*) crc=([\da-f]{8})$/.exec(metadata ?? '') ?? []
  if (text === undefined || checksum(text) !== crc) return undefined
  const fields = new Map(text.split(' ').map((field) => field.split('=') as [string, string]))
  if (fields.get('offset') !== String(offset)) return undefined
  const count = fields.get('partitions') ?? ''
  const uses = (fields.get('patterns') ?? '').matchAll(/([\da-f]{8})@(\d{1,15})/g)
  const [topicId, ...parts] = fields.get('done')?.split(',') ?? []
  const ranges = parts.flatMap((part) => decodeRanges(offset, part))
  const inOrder = ranges.every(({ from }, index) => from >= (ranges[index - 1]?.to ?? offset))
  return {
    partitions: /^\d{1,10}$/.test(count) ? Number(count) : undefined,
    patterns: new Map(Array.from(uses, ([, hash = '', time]) => [hash, Number(time)])),
    done: topicId && ranges.length > 0 && inOrder ? { topicId, ranges } : undefined,
  }
}

/** What the application stored with a commit. A checkpoint of any version is not its own. */
export function applicationMetadata(metadata: string | null): string | null {
  return /^odradek\/\d+ offset=/.test(metadata ?? '') ? '' : metadata
}

/** The metadata for a commit that is moved by hand: the subscription stays, and the done list goes. */
export function movedCheckpoint(oldMetadata: string | null, oldOffset: bigint, newOffset: bigint): string | null {
  return encodeCheckpoint(newOffset, { ...decodeCheckpoint(oldOffset, oldMetadata), done: undefined })
}

function checksum(text: string): string {
  const bytes = Buffer.from(text)
  return (crc32c(bytes, 0, bytes.length) >>> 0).toString(16).padStart(8, '0')
}

/** One part for each leader epoch, as run lengths or as a bitmap, whichever is shorter. */
function encodeRanges(offset: bigint, ranges: readonly DoneRange[]): string {
  const parts: { leaderEpoch: number; edges: number[] }[] = []
  for (const { from, to, leaderEpoch } of ranges) {
    if (parts.at(-1)?.leaderEpoch !== leaderEpoch) parts.push({ leaderEpoch, edges: [] })
    parts.at(-1)?.edges.push(Number(from - offset), Number(to - offset))
  }
  const encoded = parts.map(({ leaderEpoch, edges }) => {
    const runs = edges.map((edge, index) => edge - (edges[index - 1] ?? 0)).join('.')
    const first = edges[0] as number
    const span = (edges.at(-1) as number) - first
    if (runs.length <= span / 6 + 8) return `${leaderEpoch}r${runs}`
    const bitmap = Buffer.alloc(Math.ceil(span / 8))
    for (let at = 0; at < edges.length; at += 2) {
      for (let bit = (edges[at] as number) - first; bit < (edges[at + 1] as number) - first; bit++) {
        bitmap[bit >> 3] = (bitmap[bit >> 3] as number) | (1 << (bit & 7))
      }
    }
    return `${leaderEpoch}b${first}.${bitmap.toString('base64url')}`
  })
  return encoded.join(',')
}

function decodeRanges(offset: bigint, part: string): DoneRange[] {
  const [, epoch, runs, first, bits] = /^(\d{1,10})(?:r(\d+(?:\.\d+)*)|b(\d+)\.([\w-]*))$/.exec(part) ?? []
  const edges: bigint[] = []
  for (const run of runs?.split('.') ?? []) edges.push((edges.at(-1) ?? offset) + BigInt(run))
  const bitmap = Buffer.from(bits ?? '', 'base64url')
  for (let bit = 0; first !== undefined && bit <= bitmap.length * 8; bit++) {
    const set = ((bitmap[bit >> 3] ?? 0) >> (bit & 7)) & 1
    if (set !== edges.length % 2) edges.push(offset + BigInt(first) + BigInt(bit))
  }
  return edges.flatMap((to, index) =>
    index % 2 ? { from: edges[index - 1] as bigint, to, leaderEpoch: Number(epoch) } : [],
  )
}
