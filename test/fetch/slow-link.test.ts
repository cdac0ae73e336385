import { connect } from 'node:net'
import { Duplex } from 'node:stream'
import { expect } from 'vitest'
import { KiB, numbered, range, test } from './harness.ts'

/** A link that brings 12 kB a second. */
function slowSocket({ host, port }): Duplex {
  const socket = connect({ host, port })
  let waiting = Buffer.alloc(0)
  const timer = setInterval(() => {
    if (waiting.length > 0) link.push(waiting.subarray(0, 120))
    waiting = waiting.subarray(120)
  }, 10)
  const link = new Duplex({
    read() {},
    write: (chunk, _, done) => void socket.write(chunk, done),
    destroy(error, done) {
      clearInterval(timer)
      socket.destroy()
      done(error)
    },
  })
  socket.on('data', (chunk) => (waiting = Buffer.concat([waiting, chunk]))).on('error', (error) => link.destroy(error))
  return link
}

test.concurrent.for([
  ['small batches', 1],
  ['one batch that takes longer than the timeout', 24],
] as const)('a slow link brings %s', async ([, batchRecords], { scope }) => {
  const cluster = await scope.cluster()
  cluster.produce('t', numbered(0, 120, { bytes: KiB }), { batchRecords })
  const reading = await scope.read(cluster, { socketFactory: slowSocket, requestTimeoutMs: 1000 }).received(12)
  expect(reading.numbers().slice(0, 12)).toEqual(range(0, 12))
  if (batchRecords === 1) expect(reading.records.length).toBeLessThan(60)
})
