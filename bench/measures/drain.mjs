import { timeWindow } from './window.mjs'

// kafka-ts gives strings where the others give Buffers. The data is ASCII, so both probe alike.
const byteAt = (data, index) => (typeof data === 'string' ? data.charCodeAt(index) : data[index])

/** Reads a backlog, folding a probe of each record (the one in Fill.java) into a checksum for its partition. */
export function measure(job, report) {
  const { json, partitions, topics } = job
  const firstLanes = topics.length > 1 ? new Map(topics.map((topic, index) => [topic, index * partitions])) : undefined
  const counts = new Int32Array(topics.length * partitions)
  const sums = new Int32Array(counts.length)
  const progress = timeWindow(job, (result) => report({ ...result, counts: [...counts], sums: [...sums] }))
  const stride = Math.ceil(50_000 / job.valueBytes)
  let seen = 0
  let next = 1

  return (topic, partition, key, value, headerBytes) => {
    let probe = headerBytes + (key?.length ? key.length + byteAt(key, key.length - 1) : 0)
    if (json) probe += value.id
    else probe += value.length + 256 * byteAt(value, 11) + 65_536 * byteAt(value, value.length - 3)
    const lane = firstLanes ? firstLanes.get(topic) + partition : partition
    sums[lane] = Math.imul(sums[lane], 31) + probe
    counts[lane]++
    if (++seen < next) return
    next = Math.min(seen + stride, job.stopRecords)
    progress(seen)
  }
}
