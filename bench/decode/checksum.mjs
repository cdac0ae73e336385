// One measured run of a CRC-32C function, over pieces of one size.
import { randomBytes } from 'node:crypto'
import oracle from 'crc-32/crc32c.js'
import { crc32c } from '../../dist/protocol/records/index.js'
import { finish, input, startClock } from '../shared/measure.mjs'

const { library, pieceBytes, ms } = input
const checksum = library === 'odradek' ? crc32c : (bytes) => oracle.buf(bytes) >>> 0
const bytes = randomBytes(1024 * 1024)
const pieces = Array.from({ length: Math.floor(bytes.length / pieceBytes) }, (_, i) =>
  bytes.subarray(i * pieceBytes, (i + 1) * pieceBytes),
)
const expected = pieces.map((piece) => oracle.buf(piece) >>> 0)

function checksumFor(ms) {
  let count = 0
  for (const until = performance.now() + ms; performance.now() < until; count += pieces.length * pieceBytes) {
    if (!pieces.every((piece, i) => checksum(piece) === expected[i]))
      throw new Error(`${library} gave a wrong checksum`)
  }
  return count
}

checksumFor(ms / 2)
const read = startClock()
finish({ count: checksumFor(ms), ...read() })
