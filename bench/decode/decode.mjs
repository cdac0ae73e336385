// One measured run: decodes a log file over and over, in pieces the size of a fetch, and checks every pass.
import { readFileSync } from 'node:fs'
import { finish, input, startClock } from '../shared/measure.mjs'
import { decoders } from './decoders.mjs'

const FETCH_BYTES = 512 * 1024

const log = readFileSync(input.file)
const responses = []
for (let start = 0, end = 0; start < log.length; start = end) {
  while (end < log.length && end - start < FETCH_BYTES) end += 12 + log.readInt32BE(end + 8)
  responses.push(log.subarray(start, end))
}

const seen = { records: 0, checksum: 0 }
const byteAt = (data, index) => (typeof data === 'string' ? data.charCodeAt(index) : data[index])

/** The same sums as in Segment.java. */
function take(key, value, headerBytes) {
  const probe = input.json ? value.id : value.length + byteAt(value, 11) + byteAt(value, value.length - 3)
  seen.records++
  seen.checksum = (seen.checksum + key.length + byteAt(key, 9) + probe + headerBytes) & 0xfffffff
}

const decode = await decoders[input.decoder](input, take)

async function decodeFor(ms) {
  let records = 0
  for (const until = performance.now() + ms; performance.now() < until; records += seen.records) {
    seen.records = seen.checksum = 0
    for (const response of responses) await decode(response)
    if (seen.records !== input.records || seen.checksum !== input.checksum) {
      throw new Error(`${input.decoder} read ${JSON.stringify(seen)}, not what was written`)
    }
  }
  return records
}

await decodeFor(input.ms / 2)
const read = startClock()
finish({ count: await decodeFor(input.ms), ...read() })
