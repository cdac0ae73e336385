// JSON whose integers stay exact. Ordinary values pay only for a look at every sixteenth byte.
import { jsonSlicer, type Slicer, utf8Slicer } from '../protocol/records/index.ts'

/** What an integer outside the safe range becomes. As a number it loses digits. */
export type BigIntegers = 'bigint' | 'string' | 'number'

/** The fewest that an unsafe integer has. */
const DIGITS = 16
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g
const [ZERO, NINE, QUOTE, DOT] = [0x30, 0x39, 0x22, 0x2e]

export function jsonReader(bigIntegers: BigIntegers): Slicer {
  const exact = bigIntegers !== 'number'
  const read: Slicer = (bytes, start, end, batch) => {
    let value: unknown
    try {
      value = jsonSlicer(bytes, start, end, batch)
    } catch (error) {
      const hasByteOrderMark = end - start > 3 && bytes.readUIntBE(start, 3) === 0xefbbbf && bytes[start + 3] !== 0xef
      if (hasByteOrderMark) return read(bytes, start + 3, end)
      throw named(error, bytes, start, end)
    }
    if (!exact || !mayHaveBigInteger(bytes, start, end)) return value
    const quoted: unknown = JSON.parse(utf8Slicer(bytes, start, end).replace(STRING_OR_NUMBER, quoteIfBig))
    return bigIntegers === 'string' ? quoted : withBigints(value, quoted)
  }
  return read
}

function named(error: unknown, bytes: Buffer, start: number, end: number): unknown {
  if (start === end) return new SyntaxError('It is empty, which is not JSON. A tombstone is null, and not empty')
  if (bytes[start] !== 0 || end - start < 5) return error
  const id = bytes.readUInt32BE(start + 1)
  return new SyntaxError(
    `It begins with the Schema Registry's prefix (schema id ${id}), so it needs a deserializer for that registry`,
  )
}

/** Any run of `DIGITS` digits covers one of the bytes that are looked at. */
function mayHaveBigInteger(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start + DIGITS - 1; at < end; at += DIGITS) {
    if (!isDigit(bytes[at])) continue
    let from = at
    while (from > start && isDigit(bytes[from - 1])) from--
    while (++at < end && isDigit(bytes[at]));
    const long = at - from > DIGITS || (at - from === DIGITS && bytes[from] === NINE)
    // Ids in strings and long fractions are common, and need no second parse.
    if (long && (from === start || (bytes[from - 1] !== QUOTE && bytes[from - 1] !== DOT))) return true
  }
  return false
}

function isDigit(byte = 0): boolean {
  return byte >= ZERO && byte <= NINE
}

function quoteIfBig(token: string): string {
  return token.length >= DIGITS && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token
}

/** The two have one shape. Where `plain` has a number and `quoted` a string, the string is a big integer. */
function withBigints(plain: unknown, quoted: unknown): unknown {
  type Node = Record<string, unknown>
  const root: Node = { value: quoted }
  const pairs: [Node, Node][] = [[{ value: plain }, root]]
  for (const [from, into] of pairs) {
    for (const key of Object.keys(into)) {
      const each = into[key]
      if (typeof each === 'string' && typeof from[key] === 'number') into[key] = BigInt(each)
      else if (typeof each === 'object' && each !== null) pairs.push([from[key] as Node, each as Node])
    }
  }
  return root.value
}
