import { once } from 'node:events'
import { type AddressInfo, connect, createServer } from 'node:net'
import { describe, expect, onTestFinished, test } from 'vitest'
import { waitFor } from './index.ts'
import { startProxy } from './proxy.ts'

const [FETCH, METADATA] = [1, 3]
const int32s = (...values) => Buffer.from(Int32Array.from(values).buffer).swap32()

describe.each(['port', 'socketFactory'])('the proxy, through its %s', (route) => {
  /** The server answers each 12-byte request with its correlation id. */
  async function setUp() {
    const served: number[] = []
    const server = createServer((socket) => {
      socket.on('error', () => {})
      socket.on('readable', () => {
        for (let request = socket.read(12); request; request = socket.read(12)) {
          served.push(request.readInt32BE(8))
          socket.write(int32s(4, request.readInt32BE(8)))
        }
      })
    }).listen(0, '127.0.0.1')
    await once(server, 'listening')
    const target = { host: '127.0.0.1', port: (server.address() as AddressInfo).port }
    const proxy = await startProxy(`${target.host}:${target.port}`)
    onTestFinished(() => proxy.close().then(() => void server.close()))
    function open() {
      const stream = route === 'port' ? connect(proxy.port, proxy.host) : proxy.socketFactory(target)
      const replies: number[] = []
      stream.on('error', () => {})
      stream.on('data', (bytes) => {
        for (let at = 4; at < bytes.length; at += 8) replies.push(bytes.readInt32BE(at))
      })
      return { stream, replies, send: (apiKey, id) => stream.write(int32s(8, apiKey << 16, id)) }
    }
    async function roundTrip() {
      const { send, replies } = open()
      send(METADATA, 99)
      await waitFor(() => replies.length > 0)
    }
    return { proxy, served, open, roundTrip }
  }

  test('holds the replies of one API and keeps their order', async () => {
    const { proxy, open, roundTrip } = await setUp()
    const hold = proxy.hold(FETCH)
    const { send, replies } = open()
    send(METADATA, 1)
    send(FETCH, 2)
    send(METADATA, 3)
    await waitFor(() => hold.count === 1)
    await roundTrip()
    expect(replies).toEqual([1])
    hold.release()
    await expect.poll(() => replies).toEqual([1, 2, 3])
  })

  test('holds requests, delays replies and cuts', async () => {
    const { proxy, served, open, roundTrip } = await setUp()
    const hold = proxy.holdRequests(FETCH)
    proxy.delay(3_600_000, FETCH)
    const { stream, send, replies } = open()
    send(FETCH, 1)
    await waitFor(() => hold.count === 1)
    await roundTrip()
    expect(served).toEqual([99])
    hold.release()
    await waitFor(() => served.includes(1))
    await roundTrip()
    proxy.cut()
    await waitFor(() => stream.destroyed)
    expect(replies).toEqual([])
  })

  test('swallows everything in a blackhole', async () => {
    const { proxy, served, open, roundTrip } = await setUp()
    proxy.blackhole()
    const { stream, send } = open()
    send(FETCH, 1)
    await waitFor(() => proxy.requests.length === 1)
    proxy.restore()
    await roundTrip()
    expect(served).toEqual([99])
    expect(stream.destroyed).toBe(false)
  })

  test('hangs up on the broker when the client does', async () => {
    const { proxy, open } = await setUp()
    const { stream, send, replies } = open()
    send(FETCH, 1)
    await waitFor(() => replies.length > 0)
    stream.destroy()
    await expect.poll(() => proxy.connections).toBe(0)
  })
})
