import { Duplex } from 'node:stream'
import { setImmediate } from 'node:timers/promises'
import { expect, test, vi } from 'vitest'
import { SocketTransport } from '../../src/cluster/transport.ts'

test('requests wait in order while the socket is backed up, and their parts are not copied', async () => {
  const taken: Buffer[] = []
  const pending: (() => void)[] = []
  const socket = new Duplex({
    highWaterMark: 100,
    read() {},
    write(chunk, _, done) {
      taken.push(chunk)
      pending.push(done)
    },
  })
  const listener = { accept: vi.fn(), frame: vi.fn(), reached: vi.fn(), lost: vi.fn() }
  const transport = new SocketTransport({ host: 'broker', port: 1, tls: undefined }, listener, () => socket)
  const requests = [0, 1, 2].map((n) => [Buffer.of(n), Buffer.alloc(200, n)])
  const written: number[] = []
  requests.forEach((parts, n) => transport.write(parts, () => written.push(n)))
  while (pending.length > 0) {
    expect(socket.writableLength).toBeLessThanOrEqual(201)
    pending.shift()()
    await setImmediate()
  }
  expect(written).toEqual([0, 1, 2])
  expect(taken.map((part, index) => part === requests.flat()[index])).toEqual(Array(6).fill(true))
  transport.close()
})
