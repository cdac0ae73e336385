import { range } from './harness.ts'

const TIME = 1_700_000_000_000
const text = (value: string) => Buffer.from(value)
const kinds = [null, text(''), text('naïve')]
const everyByte = Buffer.from(range(0, 256))

/** The first nine pair each kind of key with each kind of value. Timestamps jump both ways. */
export const awkwardRecords = [
  ...kinds.flatMap((key) => kinds.map((value) => ({ key, value }))),
  {
    headers: [
      { key: 'a', value: text('1') },
      { key: '__proto__', value: text('p') },
      { key: 'a', value: text('3') },
      { key: '', value: text('no name') },
      { key: 'null', value: null },
      { key: 'empty', value: text('') },
      { key: 'ключ🔑', value: everyByte },
    ],
  },
  { key: everyByte, value: Buffer.from([0xff, 0xfe, 0, 0xc3]) },
  // Past the block sizes of snappy and LZ4.
  { value: Buffer.from(range(0, 30_000).join()) },
  { value: Buffer.alloc(200_000) },
  ...range(0, 20).map((n) => ({
    key: text(`key-${n}`),
    value: text('ab'.repeat(n * n)),
    headers: [{ key: `h${n % 3}`, value: text(`${n}`) }],
  })),
].map((record, n) => ({
  key: null,
  value: null,
  headers: [],
  timestamp: n === 5 ? 0 : TIME + (n % 2 ? -n : n) * 86_400_000,
  ...record,
})) as {
  key: Buffer | null
  value: Buffer | null
  headers: { key: string; value: Buffer | null }[]
  timestamp: number
}[]

/** Every field, with bytes as text: comparing large buffers one element at a time is slow. */
export function comparable(records) {
  const hex = (bytes: Buffer | null) => bytes && bytes.toString('hex')
  return records.map(({ key, value, headers, ...rest }) => ({
    ...rest,
    key: hex(key),
    value: hex(value),
    headers: headers.map((each) => ({ ...each, value: hex(each.value) })),
  }))
}
