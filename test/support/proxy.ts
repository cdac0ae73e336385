import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { Duplex } from 'node:stream'

interface Address {
  host: string
  port: number
}

export interface ProxiedRequest {
  /** host:port of the broker it was meant for. */
  broker: string
  apiKey: number
  version: number
  /** Without the size prefix. */
  frame: Buffer
}

export interface Hold {
  /** How many frames this hold has caught. */
  readonly count: number
  release(): void
}

export interface Proxy extends Address {
  /** host:port. A real broker advertises its own address, so clients leave this one after bootstrap: use `socketFactory`. */
  address: string
  /** Routes a connection to any broker through this proxy. Plaintext only. */
  socketFactory(address: Address): Duplex
  /** Every request that clients have sent, in order. */
  requests: ProxiedRequest[]
  readonly connections: number
  /** Delays replies (all, or those of one API) from now on. 0 ends it. */
  delay(ms: number, apiKey?: number): void
  /** Keeps replies (all, or those of one API) back until released. Later ones on the same connection queue behind. */
  hold(apiKey?: number): Hold
  /** The same for requests: the broker does not see them until released. */
  holdRequests(apiKey?: number): Hold
  /** Drops every open connection. New ones still work. */
  cut(): void
  /** Open and new connections go silent for good, and neither side learns of a close. */
  blackhole(): void
  /** Ends holds, delays and the blackhole. Connections that went silent stay so. */
  restore(): void
  close(): Promise<void>
}

type Direction = 'request' | 'reply'

interface Gate {
  direction: Direction
  apiKey: number | undefined
  wait(): Promise<void>
  open(): void
}

interface Link {
  silent: boolean
  timers: Set<NodeJS.Timeout>
  destroy(): void
}

/** Calls back with each whole frame, size prefix included. */
function onFrames(stream: Duplex, callback: (frame: Buffer) => void): void {
  let chunks: Buffer[] = []
  let length = 0
  let needed = 4
  stream.on('data', (chunk: Buffer) => {
    chunks.push(chunk)
    length += chunk.length
    if (length < needed) return
    let bytes = Buffer.concat(chunks)
    for (;;) {
      needed = bytes.length < 4 ? 4 : 4 + bytes.readUInt32BE(0)
      if (bytes.length < needed) break
      callback(bytes.subarray(0, needed))
      bytes = bytes.subarray(needed)
    }
    chunks = [bytes]
    length = bytes.length
  })
}

/** Two streams joined back to back, each closing with the other. */
function streamPair(): [Duplex, Duplex] {
  const end = (peer: () => Duplex) =>
    new Duplex({
      read() {},
      write(chunk, _encoding, done) {
        peer().push(Buffer.from(chunk))
        done()
      },
      final(done) {
        peer().push(null)
        done()
      },
      destroy(error, done) {
        peer().push(null)
        done(error)
      },
      allowHalfOpen: false,
    })
  const near: Duplex = end(() => far)
  const far: Duplex = end(() => near)
  return [near, far]
}

/** A proxy for Kafka's plaintext protocol that injects network faults. `target` is where its own port leads. */
export async function startProxy(target: string | Address): Promise<Proxy> {
  const url = typeof target === 'string' ? new URL(`kafka://${target.split(',')[0]}`) : undefined
  const home = url ? { host: url.hostname, port: Number(url.port) } : (target as Address)
  const links = new Set<Link>()
  const gates = new Set<Gate>()
  const delays = new Map<number | undefined, number>()
  const requests: ProxiedRequest[] = []
  let blackholed = false
  let closed = false

  function join(client: Duplex, { host, port }: Address): void {
    const broker: Socket = connect({ host, port, noDelay: true })
    const apiKeys = new Map<number, number>()
    const link: Link = {
      silent: blackholed,
      timers: new Set(),
      destroy() {
        links.delete(link)
        for (const timer of link.timers) clearTimeout(timer)
        client.destroy()
        broker.destroy()
      },
    }
    links.add(link)

    function relay(from: Duplex, to: Duplex, direction: Direction, apiKeyOf: (frame: Buffer) => number | undefined) {
      let queue: Promise<unknown> = Promise.resolve()
      onFrames(from, (frame) => {
        const apiKey = apiKeyOf(frame)
        const waits = [...gates]
          .filter((gate) => gate.direction === direction && (gate.apiKey === undefined || gate.apiKey === apiKey))
          .map((gate) => gate.wait())
        const delayMs = direction === 'reply' && (delays.get(apiKey) ?? delays.get(undefined))
        if (delayMs && links.has(link))
          waits.push(new Promise((resolve) => link.timers.add(setTimeout(resolve, delayMs))))
        queue = Promise.all([queue, ...waits]).then(() => link.silent || !to.writable || to.write(frame))
      })
      from.on('error', () => {})
      from.on('close', () => {
        queue = queue.then(() => link.silent || to.end(link.destroy))
      })
    }

    relay(client, broker, 'request', (frame) => {
      if (frame.length < 12) return undefined
      const apiKey = frame.readInt16BE(4)
      apiKeys.set(frame.readInt32BE(8), apiKey)
      requests.push({ broker: `${host}:${port}`, apiKey, version: frame.readInt16BE(6), frame: frame.subarray(4) })
      return apiKey
    })
    relay(broker, client, 'reply', (frame) => (frame.length < 8 ? undefined : apiKeys.get(frame.readInt32BE(4))))
    if (closed) link.destroy()
  }

  function hold(direction: Direction, apiKey: number | undefined): Hold {
    const waiting: (() => void)[] = []
    const gate: Gate = {
      direction,
      apiKey,
      wait: () => new Promise((resolve) => waiting.push(resolve)),
      open() {
        gates.delete(gate)
        for (const resolve of waiting) resolve()
      },
    }
    gates.add(gate)
    return {
      get count() {
        return waiting.length
      },
      release: gate.open,
    }
  }

  function cut(): void {
    for (const link of links) link.destroy()
  }

  const server = createServer({ noDelay: true }, (socket) => join(socket, home)).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address() as AddressInfo
  return {
    host: '127.0.0.1',
    port,
    address: `127.0.0.1:${port}`,
    requests,
    get connections() {
      return links.size
    },
    socketFactory(address) {
      const [near, far] = streamPair()
      join(far, address.port === port ? home : address)
      return near
    },
    delay(ms, apiKey) {
      if (ms > 0) delays.set(apiKey, ms)
      else delays.delete(apiKey)
    },
    hold: (apiKey) => hold('reply', apiKey),
    holdRequests: (apiKey) => hold('request', apiKey),
    cut,
    blackhole() {
      blackholed = true
      for (const link of links) link.silent = true
    },
    restore() {
      blackholed = false
      delays.clear()
      for (const gate of gates) gate.open()
    },
    async close() {
      closed = true
      cut()
      await new Promise((resolve) => server.close(resolve))
    },
  }
}
